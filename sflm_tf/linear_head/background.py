"""The logit of "none of these classes", which lowers a head's confidence for a text that is far from every class.

A discriminant's logit says how much likelier a vector is under a class than under the rows as a whole. Among many
classes, a text whose best logit is lower than nearly all texts' belongs to none. Among few, it only lies between them.
"""

import numpy as np

from sflm_tf.defaults import FEW_CLASSES, FEWEST_POOL_ROWS
from sflm_tf.linear_head.discriminant import Fit, Head, Problem

_SHARE_BELOW = 0.05  # of ordinary texts, whose confidence is then at least halved


def logit(before: Problem, fitted: Fit, after: Problem, head: Head) -> float | None:
    """The logit for `head`, or None if it is to have none.

    Args:
        before: The vectors from before any tuning of the encoder.
        fitted: The result of `discriminant.fit` on them.
        after: The vectors that `head` was trained on.
        head: The head that is kept.
    """
    if before.class_count <= FEW_CLASSES:
        return None
    if len(after.pool) >= FEWEST_POOL_ROWS:
        return _low(head.logits(after.pool))
    if fitted.left_out is None:
        return None
    # A head gives higher logits to the rows that it learned from, so those only carry the level from head to head.
    now, earlier = head.logits(after.labelled).max(axis=1), fitted.head.logits(before.labelled).max(axis=1)
    left_out = fitted.left_out.logits * fitted.left_out.calibrating_factor()
    return _low(left_out) * float(np.median(now) / np.median(earlier)) if np.median(earlier) > 0 else None


def _low(logits: np.ndarray) -> float:
    return float(np.quantile(logits.max(axis=1), _SHARE_BELOW))
