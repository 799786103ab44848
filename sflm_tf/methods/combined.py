"""`--method=combined`: a prompt and a sentence encoder label the pool together, and a new prompt learns from them.

The two make different mistakes, so together they are more often right than either alone. Only the new prompt's model
is kept, so serving costs one encoder.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inputs.examples import Example
from bert_zoo.store import model_folder
from bert_zoo.training import acceleration
from bert_zoo.training import run as training_run
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import job
from sflm_tf.data import Data, PseudoLabelled
from sflm_tf.linear_head import class_priors, discriminant, vectors
from sflm_tf.methods import embedding
from sflm_tf.prompts import quick_prompt
from sflm_tf.settings import TrainSettings
from sflm_tf.start import RunStart, open_start

_MOST_POOL_ROWS = 1000
_EPOCHS = 2


def train(settings: TrainSettings, data: Data, start: RunStart, strategy: tf.distribute.Strategy) -> None:
    """Trains the prompt's model, or resumes its run, and writes it to `settings.output`."""
    if not data.pool:
        raise UserError("--method=combined needs a pool: give --unlabeled, or use --method=lmbff.")
    assert settings.sentence_model is not None
    sentence_settings = dataclasses.replace(
        settings, method="embedding", model=settings.sentence_model, set=None, lower_case=None, overwrite=True
    )
    sentence_start = open_start(sentence_settings, data, start.follows_tokens)
    output = job.claim(settings, data, start, sentence_model_sha256=sentence_start.identity["model_sha256"])
    if output.resuming and settings.steps is None and (output.path / model_folder.CARD).is_file():
        log.info("%s has already been trained; nothing is left to do.", settings.output)
        return
    known_priors = class_priors.known(settings, data)
    settings = acceleration.settle(settings, start.start.card, strategy, output.notes)
    pool = data.pool_sample(_MOST_POOL_ROWS)

    encoder, formatter = embedding.build(sentence_start.start, settings)
    problem = dataclasses.replace(vectors.of_sentences(encoder.backbone, formatter, data, pool), priors=known_priors)
    del encoder
    classes = discriminant.joint_pool_classes(problem, _first_prompt_logits(settings, data, start.start, pool))
    training_run.free_memory()

    taught = [PseudoLabelled(row.texts, label) for row, label in zip(pool, classes.tolist(), strict=True)]
    taught_data = dataclasses.replace(data, pool=(), pseudo_labelled=taught)
    if settings.steps is None:
        settings = dataclasses.replace(settings, steps=job.default_steps(settings, taught_data, _EPOCHS))
    job.Job(settings, taught_data, start, strategy, output).train(
        calibrate=True, partner=discriminant.fit(problem).left_out
    )


def _first_prompt_logits(
    settings: TrainSettings, data: Data, start: StartingPoint, pool: Sequence[Example]
) -> np.ndarray:
    """What a prompt that has learned from the labelled rows alone makes of `pool`, [rows, classes]."""
    assert start.card.max_length is not None
    answer = quick_prompt.train("A first prompt", settings, data, start, quick_prompt.steps_for(data))
    formatter = kinds.of(start.card).formatter(start.card.max_length)
    return answer(batching.encode(formatter, pool, "The pool"), BATCH_SIZE)
