"""`--method=combined`: a teacher made of two untrained models labels the pool, and the prompt learns from it.

The teacher is a linear head on a sentence encoder's vector and the prompt's state at its mask, side by side. It is
more often right than either alone. Only the prompt's model is kept, so serving costs one encoder.
"""

import dataclasses

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.inputs.examples import Example
from bert_zoo.models.mask_filler import MaskFiller
from bert_zoo.store import model_folder
from bert_zoo.training import run as training_run
from sflm_tf import embedding, job, linear, shares, vectors
from sflm_tf.data import Data, PseudoLabelled
from sflm_tf.settings import TrainSettings
from sflm_tf.start import RunStart, open_start

_MOST_POOL_ROWS = 1000


def train(settings: TrainSettings, data: Data, start: RunStart, strategy: tf.distribute.Strategy) -> None:
    """Trains the prompt's model, or resumes its run, and writes it to `settings.output`."""
    if not data.pool:
        raise UserError("--method=combined needs a pool: give --unlabeled, or use --method=lmbff.")
    assert settings.sentence_model is not None
    teacher_settings = dataclasses.replace(
        settings, method="embedding", model=settings.sentence_model, set=None, lower_case=None, overwrite=True
    )
    teacher_start = open_start(teacher_settings, data)
    output = job.claim(settings, data, start, sentence_model_sha256=teacher_start.identity["model_sha256"])
    if output.resuming and settings.steps is None and (output.path / model_folder.CARD).is_file():
        log.info("%s has already been trained; nothing is left to do.", settings.output)
        return
    known_shares = shares.known(settings, data)
    pool = data.pool_sample(_MOST_POOL_ROWS)
    problem = vectors.side_by_side(
        _sentence_vectors(teacher_settings, data, teacher_start, pool), _mask_states(settings, data, start, pool)
    )
    training_run.free_memory()
    classes = teachers_classes(dataclasses.replace(problem, shares=known_shares))
    taught = [PseudoLabelled(pool[row].texts, label) for row, label in classes.items()]
    taught_data = dataclasses.replace(data, pool=(), pseudo_labelled=taught)
    job.Job(settings, taught_data, start, strategy, output).train(calibrate=True)


def teachers_classes(problem: linear.Problem) -> dict[int, int]:
    """The class of each pool row that the prompt is to learn from, by the row's number.

    In an uneven pool, self-training lets a common class swallow a rare one, and the prompt would learn to ignore the
    rare one. So there the teacher learns from the labelled rows alone, and no class gets over an even share of rows.
    """
    if problem.shares is not None or not linear.is_clearly_uneven(problem):
        teacher = linear.fit(problem)
        embedding.log_estimate("The teacher", teacher)
        return dict(enumerate(linear.pool_probabilities(teacher.head, problem).argmax(axis=1).tolist()))

    log.info("The pool's classes are uneven, so only some rows of the common ones are used.")
    teacher = linear.fit(dataclasses.replace(problem, pool=problem.pool[:0]))
    embedding.log_estimate("The teacher", teacher)
    classes = teacher.head.logits(problem.pool).argmax(axis=1)
    even_share = len(classes) // problem.class_count
    return {
        row: label
        for label in range(problem.class_count)
        for row in np.flatnonzero(classes == label)[:even_share].tolist()
    }


def _sentence_vectors(settings: TrainSettings, data: Data, start: RunStart, pool: list[Example]) -> linear.Problem:
    model, formatter = embedding.build(start.start, settings)
    return vectors.of_sentences(model.backbone, formatter, data, pool)


def _mask_states(settings: TrainSettings, data: Data, start: RunStart, pool: list[Example]) -> linear.Problem:
    card = start.start.card
    assert card.max_length is not None
    model = start.start.build(MaskFiller, settings, tf.distribute.get_strategy())
    model.backbone.check_length(card.max_length, "--max_length")
    return vectors.at_mask(model.backbone, kinds.of(card).formatter(card.max_length), data, pool)
