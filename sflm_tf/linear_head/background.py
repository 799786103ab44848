"""The logit of "none of these classes", which lowers a head's confidence for a text that is far from every class.

A discriminant's logit says how much likelier a vector is under a class than under the rows as a whole. Among many
classes, a text whose best logit is lower than nearly all texts' belongs to none. Among few, it only lies between them.
"""

import numpy as np
import scipy.special

from sflm_tf import cross_validation
from sflm_tf.cross_validation import LeftOut
from sflm_tf.defaults import FEW_CLASSES, FEWEST_POOL_ROWS
from sflm_tf.linear_head.discriminant import Head, Problem

_MOST_SHARE_BELOW = 0.05  # of ordinary texts, whose best logit is below the background's
_FACTORS = np.geomspace(1, 4, 29)  # on the logits


def added(problem: Problem, left_out: LeftOut | None, head: Head) -> tuple[Head, float | None]:
    """The head to keep, and its background logit if it is to have one.

    Args:
        problem: The vectors that `head` was trained on.
        left_out: The answers of cross-validation, from before any tuning of the encoder. Tuning raises the logits of
            the rows that it learned from, but hardly moves the lowest ones of unseen rows.
        head: The calibrated head.
    """
    if problem.class_count <= FEW_CLASSES:
        return head, None
    if left_out is not None and len(left_out.rows) >= FEWEST_POOL_ROWS:
        factor, logit = _fitted_to(left_out.logits * left_out.calibrating_factor())
    elif len(problem.pool) >= FEWEST_POOL_ROWS:  # second best, as the head has learned from these rows too
        factor, logit = _fitted_to(head.logits(problem.pool))
    else:
        return head, None
    return head.scaled(factor), logit


def _fitted_to(logits: np.ndarray) -> tuple[float, float]:
    """A factor on the calibrated `logits` [rows, C] of ordinary texts, and the background logit that goes with it.

    Together they leave the mean confidence as it is, but move up to half of the doubt to the texts that lie furthest.
    """
    confidence = cross_validation.mean_confidence(logits)
    level = float(np.quantile(logits.max(axis=1), min(_MOST_SHARE_BELOW, (1 - confidence) / 2)))
    with_background = np.column_stack([logits, np.full(len(logits), level)])

    def gap(factor: float) -> float:
        probabilities = scipy.special.softmax(with_background * factor, axis=1)
        return abs(probabilities[:, :-1].max(axis=1).mean() - confidence)

    factor = float(min(_FACTORS, key=gap))
    return factor, factor * level
