"""`--method=combined`: a prompt and a sentence encoder label the pool together, and a new prompt learns from them.

A larger teacher may join them. Only the new prompt's model is kept, so serving costs one encoder.
"""

import collections
import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from bert_zoo import console
from bert_zoo.errors import UserError
from bert_zoo.settings.defaults import ENGLISH, Models
from bert_zoo.settings.resumable import Default
from bert_zoo.training import run as training_run
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import defaults, job
from sflm_tf.data import Data, PseudoLabelled
from sflm_tf.linear_head import class_priors, tuning_trial, vectors, voting
from sflm_tf.methods import embedding, joint_labels
from sflm_tf.methods.prompt import LmBff
from sflm_tf.prompts import choose, teacher
from sflm_tf.settings import TrainSettings


class Combined(LmBff):
    name = "combined"
    needs_pool = True
    can_be_zero_shot = False
    is_only_a_job = False
    own_flags = ("sentence_model", "teacher", "contrastive_steps")

    def uses_pool(self, settings: TrainSettings) -> bool:
        return True

    def for_language(self, settings: TrainSettings, data: Data, models: Models) -> TrainSettings:
        return settings.with_defaults(sentence_model=Default(models.sentences[0], f"the texts are {models.language}"))

    def check(self, settings: TrainSettings, data: Data) -> None:
        if not data.pool:
            raise UserError("--method=combined needs a pool: give --unlabeled, or use --method=lmbff.")
        embedding.Embedding().check(settings, data)

    def resolve(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> TrainSettings:
        """Whoever names a model of their own may not want a large teacher to be downloaded."""
        has_usual_models = (settings.model, settings.sentence_model) == (ENGLISH.prompt, ENGLISH.sentences[0])
        if has_usual_models and settings.is_open("teacher"):
            settings = settings.with_defaults(teacher=usual_teacher(settings, data))
        steps = defaults.contrastive_steps_beside_a_prompt(len(data.labels), len(data.labelled_rows), settings.row_cost)
        return super().resolve(embedding.with_tuning_steps(settings, data, steps), data, start, strategy)

    def _with_steps(self, settings: TrainSettings, data: Data) -> TrainSettings:
        rows = len(data.classes()) + len(joint_labels.pool(settings, data))
        epochs = joint_labels.passes(settings)
        return settings.with_defaults(steps=defaults.steps(rows, settings.batch_size, epochs, settings.row_cost))

    def train(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        sentence_start = open_sentence_encoder(settings, data)
        teacher_start = _open_teacher(settings, data) if settings.teacher else None
        output = job.claim(
            settings,
            data,
            start,
            sentence_model_sha256=sentence_start.fingerprints["model_sha256"],
            teacher_sha256=teacher_start.fingerprints["model_sha256"] if teacher_start else None,
        )
        if "steps" not in settings.given and job.is_finished(output):
            return
        priors = class_priors.known(settings, data)
        pool = joint_labels.pool(settings, data)

        encoder, formatter = embedding.build(sentence_start, settings)
        sentences = tuning_trial.learn(vectors.Encoder(encoder.backbone, formatter), settings, data, pool, priors)
        del encoder
        training_run.free_memory()
        prompt_logits = joint_labels.first_prompt_logits(settings, data, start, pool)
        if teacher_start:
            prompt_logits = voting.joint_logits([prompt_logits, *teacher.votes(settings, data, teacher_start, pool)])
        classes = joint_labels.classes(sentences, prompt_logits)
        training_run.free_memory()

        taught = [PseudoLabelled(row.texts, label) for row, label in zip(pool, classes.tolist(), strict=True)]
        if settings.evens_classes and priors is None:
            taught += _repeats_to_even_out(data, taught)
        taught_data = dataclasses.replace(data, pool=(), pseudo_labelled=taught)
        self.job_class(settings, taught_data, start, strategy).train(output, partner=sentences.fitted.left_out)


def _repeats_to_even_out(data: Data, taught: Sequence[PseudoLabelled]) -> list[PseudoLabelled]:
    """Whole copies of each rarer class's rows, as many as leave it no larger than the commonest class.

    Without them, the new prompt would learn to give every unclear text to the class that fills the pool.
    """
    labelled = (PseudoLabelled(row.texts, label) for row, label in zip(data.labelled_rows, data.classes(), strict=True))
    rows = [*labelled, *taught]
    sizes = collections.Counter(row.label for row in rows)
    largest = max(sizes.values())
    return [row for row in rows for _ in range(largest // sizes[row.label] - 1)]


def usual_teacher(settings: TrainSettings, data: Data) -> Default:
    """The teacher for English rows, if a head on the usual sentence encoder shows that their classes are hard."""
    if len(data.labels) <= 2:  # even a guess gets half right
        return Default(None)
    choose.check_classes(data)
    with console.muted():
        left_out = embedding.Embedding().left_out(settings.for_helper(ENGLISH.sentences[0]), data)
    training_run.free_memory()
    return defaults.teacher(left_out.estimate().accuracy if left_out else None)


def open_sentence_encoder(settings: TrainSettings, data: Data) -> StartingPoint:
    return joint_labels.open_helper(embedding.Embedding(), str(settings.sentence_model), settings, data)


def _open_teacher(settings: TrainSettings, data: Data) -> StartingPoint:
    """It gets the run's template and label words, but no demonstrations."""
    plain = dataclasses.replace(settings, demonstrations=False, draws=None, similarity_filter=None)
    with console.muted():  # the prompt has been logged already
        return joint_labels.open_helper(LmBff(), str(settings.teacher), plain, data)
