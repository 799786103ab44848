"""A linear head for rows that have any number of labels: a ridge regression for each class, with its own cut-off.

In the shapes below, C is the number of classes, D the length of a vector and U the number of rows in the pool.
docs/ablations.md has the evidence for the constants.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize

from sflm_tf.defaults import FEWEST_POOL_ROWS
from sflm_tf.linear_head.discriminant import Head

_FOLDS = 10
_PENALTY = 0.2  # as a share of a typical vector's squared distance from the centre
_TARGET_OF_A_NAME = 1.5  # a class's name is more purely of that class than any row, whose target is 1
_POOL_ROW_WEIGHT = 0.1
_SLOPE_BOUNDS = (0.1, 100)


class Fit(NamedTuple):
    """A head whose logit is 0 at each class's cut-off, and its micro-F1 by cross-validation, if there is one."""

    head: Head
    micro_f1: float | None


def fit(labelled: np.ndarray, sets: np.ndarray, groups: np.ndarray, names: np.ndarray | None, pool: np.ndarray) -> Fit:
    """Learns from the labelled rows and the names, and then once more from the pool too, as it has labelled that.

    Args:
        labelled: The vectors of the labelled rows, [rows, D].
        sets: 1 where a row has a class, and otherwise 0, [rows, C].
        groups: Numbers the rows so that duplicates share a number, [rows].
        names: The vectors of the classes' names, [C, D], if they mean something.
        pool: The vectors of the unlabeled rows, [U, D].
    """
    vectors, targets = labelled, sets.astype(float)
    if names is not None:
        vectors = np.concatenate([labelled, names])
        targets = np.concatenate([targets, _TARGET_OF_A_NAME * np.eye(len(names))])
    weights = np.ones(len(vectors))
    rate, can_leave_out = float(sets.mean()), groups.max() > 0

    head = _ridge(vectors, targets, weights, sets)
    left_out = head.logits(labelled)
    for fold in np.unique(groups % _FOLDS) if can_leave_out else ():
        rows = np.flatnonzero(groups % _FOLDS == fold)
        rest = (np.delete(each, rows, axis=0) for each in (vectors, targets, weights, sets))
        left_out[rows] = _ridge(*rest).logits(labelled[rows])
    margins = left_out - _cut_offs(left_out, rate)

    unseen = left_out
    if len(pool) >= FEWEST_POOL_ROWS:
        scores = head.logits(pool)
        pseudo_labels = scores > _cut_offs(scores, rate)
        weights = np.concatenate([weights, np.full(len(pool), _POOL_ROW_WEIGHT)])
        head = _ridge(np.concatenate([vectors, pool]), np.concatenate([targets, pseudo_labels]), weights, sets)
        unseen = head.logits(pool)
    slope = _slope(margins, sets)
    micro_f1 = 2 * (sets * (margins > 0)).sum() / max(1, sets.sum() + (margins > 0).sum())
    shifted = Head(head.kernel, head.bias - _cut_offs(unseen, rate)).scaled(slope)
    return Fit(shifted, float(micro_f1) if can_leave_out else None)


def _ridge(vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, sets: np.ndarray) -> Head:
    """Fits `targets` [rows, C]. The first rows are the labelled ones, and their `sets` give a typical row's scores."""
    centre, usual = vectors[: len(sets)].mean(axis=0, dtype=np.float64), sets.mean(axis=0)
    centred = vectors - centre
    penalty = _PENALTY * np.square(centred).sum(axis=1).mean() + 1e-9
    weighted = centred.T * weights
    kernel = np.linalg.solve(weighted @ centred + penalty * np.eye(len(centre)), weighted @ (targets - usual))
    return Head(kernel, usual - centre @ kernel)


def _cut_offs(scores: np.ndarray, rate: float) -> np.ndarray:
    """The cut-offs [C] at which this `rate` of the `scores` [rows, C] gives a label, as among the labelled rows.

    A rare class has too few rows to fit a cut-off of its own, and the penalty shrinks its scores most. So all classes
    share one cut-off, to which each adds the spread of its own scores.
    """
    spreads = scores.std(axis=0)
    return spreads + np.quantile(scores - spreads, 1 - rate)


def _slope(margins: np.ndarray, sets: np.ndarray) -> float:
    """The factor that turns the `margins` [rows, C] above the cut-offs into the likeliest log-odds of the `sets`."""
    signed = np.where(sets, margins, -margins)

    def loss(slope: float) -> float:
        return float(np.logaddexp(0, -slope * signed).sum())

    return float(scipy.optimize.minimize_scalar(loss, bounds=_SLOPE_BOUNDS).x)
