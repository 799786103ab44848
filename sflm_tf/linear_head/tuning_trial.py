"""With few classes, tuning a sentence encoder can gain much or lose some. So it is first tried on part of the rows.

In the shapes below, C is the number of classes.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bert_zoo.console import log
from bert_zoo.inputs.examples import Example
from sflm_tf import cross_validation
from sflm_tf.cross_validation import LeftOut
from sflm_tf.data import Data
from sflm_tf.defaults import FEWEST_POOL_ROWS
from sflm_tf.linear_head import contrastive, discriminant, vectors
from sflm_tf.linear_head.discriminant import Fit, Head, Problem
from sflm_tf.settings import TrainSettings

_FOLDS = 2  # each tunes the encoder, so they are few
_CLEAR_WIN = 1  # standard errors; an encoder that is left as it is gains more from the pool, which the folds lack
_UNSEEN_POOL_ROWS = slice(None, None, 5)


class Learned(NamedTuple):
    """A head, with the vectors that the encoder now gives."""

    problem: Problem
    fitted: Fit
    is_tuned: bool


def learn(
    encoder: vectors.Encoder, settings: TrainSettings, data: Data, pool: Sequence[Example], priors: np.ndarray | None
) -> Learned:
    """Tunes `encoder` in place if the settings and the left-out rows call for that, and fits a head on it.

    Args:
        encoder: The sentence encoder.
        settings: Give the steps, and say whether they are taken only if they help.
        data: The labelled rows, of which each class has at least one.
        pool: The unlabeled rows to learn from.
        priors: Each class's share of the pool [C], if known.
    """
    left_out = _tune_if_wanted(encoder, settings, data) if settings.contrastive_steps else None
    problem = dataclasses.replace(vectors.of_sentences(encoder, data, pool), priors=priors)
    if left_out is None:
        return Learned(problem, discriminant.fit(problem), is_tuned=False)
    return Learned(problem, Fit(_calibrated_head(problem, left_out), left_out), is_tuned=True)


def _calibrated_head(problem: Problem, left_out: LeftOut) -> Head:
    """The folds give the temperature of a head like theirs, which has no pool. One with a pool is made as sure.

    That one is surer of the pool's rows than of new ones, so the two are compared on rows that it learns without.
    """
    alone = _in_own_margins(problem).scaled(left_out.calibrating_factor())
    if len(problem.pool) < FEWEST_POOL_ROWS:
        return alone
    unseen, rest = problem.pool[_UNSEEN_POOL_ROWS], np.delete(problem.pool, _UNSEEN_POOL_ROWS, axis=0)
    pool_of_same_size = np.resize(rest, problem.pool.shape)
    logits = discriminant.self_trained(dataclasses.replace(problem, pool=pool_of_same_size)).logits(unseen)
    factor = cross_validation.factor_for_confidence(logits, cross_validation.mean_confidence(alone.logits(unseen)))
    return discriminant.self_trained(problem).scaled(factor)


def _tune_if_wanted(encoder: vectors.Encoder, settings: TrainSettings, data: Data) -> LeftOut | None:
    """The answers of the folds' tuned encoders, or None if there are no folds or `encoder` is left as it is."""
    assert settings.contrastive_steps
    steps = settings.contrastive_steps
    frozen = vectors.of_sentences(encoder, data, ())
    tuner = contrastive.Tuner(encoder, data, frozen, settings)

    def tuned_answers(rows: np.ndarray) -> np.ndarray:
        with tuner.undone():
            tuner.tune(f"Tuning the encoder without {len(rows)} rows", max(1, steps // _FOLDS), without=rows)
            return _answers(vectors.of_sentences(encoder, data, ()), rows)

    tuned = cross_validation.left_out(frozen.classes, frozen.row_groups, _FOLDS, tuned_answers)
    untuned = cross_validation.left_out(frozen.classes, frozen.row_groups, _FOLDS, lambda rows: _answers(frozen, rows))
    if settings.tries_tuning and not (tuned and untuned and _is_better(tuned, untuned)):
        return None
    tuner.tune("Tuning the encoder", steps)
    return tuned


def _answers(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """The logits [rows, C] of the labelled `rows`, from a head that has learned from the others."""
    return _in_own_margins(problem.without(rows)).logits(problem.labelled[rows])


def _in_own_margins(problem: Problem) -> Head:
    """The head of the labelled rows alone, scaled to a median margin of 1 on them. So all folds have one scale."""
    head = discriminant.supervised(problem)
    return head.scaled(1 / cross_validation.median_margin(head.logits(problem.labelled)))


def _is_better(tuned: LeftOut, untuned: LeftOut) -> bool:
    is_better = tuned.beats(untuned, _CLEAR_WIN)
    log.info(
        "%s: left-out rows have a loss of %.2f with it, and of %.2f without.",
        "Tuning the encoder helps" if is_better else "Tuning the encoder does not clearly help, so it is left out",
        tuned.losses().mean(),
        untuned.losses().mean(),
    )
    return is_better
