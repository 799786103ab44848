"""`--method=cotraining`: a prompt and a sentence encoder label the pool together, and the encoder learns from them.

Only the encoder is kept, as an ordinary classifier. `combined` labels the pool in the same way, but keeps a prompt.
"""

import dataclasses
import functools

import numpy as np
import tensorflow as tf

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.settings.defaults import ENGLISH, Models
from bert_zoo.settings.resumable import Default
from bert_zoo.training import acceleration
from bert_zoo.training import run as training_run
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import cross_validation, defaults, job
from sflm_tf.data import Data
from sflm_tf.linear_head import class_priors, contrastive, discriminant, tuning_trial, vectors
from sflm_tf.methods import embedding, joint_labels
from sflm_tf.methods.prompt import LmBff
from sflm_tf.settings import SELF_TRAINING, TrainSettings

_UNSEEN_POOL_ROWS = slice(None, None, 10)  # they show how sure the finished model is of new rows
_POOL_ROWS_TO_TELL_THE_SHARES = 300
_LARGEST_SHARE = 0.75  # of one class in the pool; the rows of the others are then few, and often wrongly labelled


class CoTraining(embedding.Embedding):
    name = "cotraining"
    needs_pool = True
    own_flags = ("prompt_model", "contrastive_steps")
    idle_flags = (*SELF_TRAINING, "mu", "steps", "batch_size")

    def for_language(self, settings: TrainSettings, data: Data, models: Models) -> TrainSettings:
        return settings.with_defaults(prompt_model=Default(models.prompt, f"the texts are {models.language}"))

    def check(self, settings: TrainSettings, data: Data) -> None:
        if len(data.pool) < defaults.FEWEST_POOL_ROWS:
            raise UserError(
                f"--method=cotraining needs a pool of {defaults.FEWEST_POOL_ROWS} rows or more: "
                "give one with --unlabeled, or use --method=embedding."
            )
        super().check(settings, data)

    def resolve(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> TrainSettings:
        prompts_rate = defaults.learning_rate(self_trains=False, class_count=len(data.labels), trains_whole_model=False)
        settings = acceleration.resolve(
            settings.with_defaults(learning_rate=Default(prompts_rate.value)), start, strategy
        )
        return super().resolve(settings, data, start, strategy)

    def train(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        prompt_start = joint_labels.open_helper(LmBff(), str(settings.prompt_model), settings, data)
        output = job.claim(
            settings,
            data,
            start,
            prompt_model_sha256=prompt_start.fingerprints["model_sha256"],
            **job.prompt_fingerprints(prompt_start.card),
        )
        if not job.is_finished(output):
            learn = functools.partial(_learn, settings, data, prompt_start, class_priors.known(settings, data))
            embedding.write_classifier(settings, data, start, strategy, output, learn)


def has_lopsided_pool(settings: TrainSettings, data: Data) -> bool:
    """Whether one class fills too much of an English pool, by a head on the usual sentence encoder."""
    method = CoTraining()
    method.check(settings, data)
    with console.muted():
        problem = method.untuned_problem(settings.for_helper(ENGLISH.sentences[0]), data, _POOL_ROWS_TO_TELL_THE_SHARES)
    training_run.free_memory()
    return _is_lopsided(discriminant.self_trained(problem).logits(problem.pool).argmax(axis=1))


def _is_lopsided(classes: np.ndarray) -> bool:
    return bool(np.bincount(classes).max() > _LARGEST_SHARE * len(classes))


def _learn(
    settings: TrainSettings,
    data: Data,
    prompt_start: StartingPoint,
    priors: np.ndarray | None,
    encoder: vectors.Encoder,
) -> embedding.Taught:
    """Tunes `encoder` on the labelled rows and then on the pool, whose shares of the classes may be `priors` [C]."""
    pool = joint_labels.pool(settings, data)
    prompt_logits = joint_labels.first_prompt_logits(settings, data, prompt_start, pool)
    training_run.free_memory()
    first = tuning_trial.learn(encoder, settings, data, pool, priors)
    cross_validation.log_estimate(first.fitted.left_out, data.random_rows)
    classes = joint_labels.classes(first, prompt_logits)
    if _is_lopsided(classes):
        log.info("The encoder is not tuned on the pool, as that seems to be mostly of one class.")
        return embedding.Taught(first.fitted.head)

    is_seen = np.ones(len(pool), bool)
    is_seen[_UNSEEN_POOL_ROWS] = False
    seen = np.flatnonzero(is_seen)
    with_pool = first.problem.with_pool_labelled(seen, classes[seen])
    tuner = contrastive.Tuner(encoder, data, with_pool, settings, [pool[number] for number in seen.tolist()])
    tuner.tune("Tuning the encoder on the pool", tuner.steps_for(joint_labels.passes(settings)))

    problem = dataclasses.replace(vectors.of_sentences(encoder, data, pool), priors=priors)
    head = discriminant.self_trained(problem)
    confidence = cross_validation.mean_confidence(first.fitted.head.logits(first.problem.pool[~is_seen]))
    factor = cross_validation.factor_for_confidence(head.logits(problem.pool[~is_seen]), confidence)
    return embedding.Taught(head.scaled(factor))
