"""Says what the labels so far have gained over the classes' names alone."""

from collections.abc import Sequence

import numpy as np

from bert_zoo.console import log
from sflm_tf import cross_validation
from sflm_tf.linear_head import discriminant


def report(problem: discriminant.Problem, fitted: discriminant.Fit, random_rows: Sequence[int] | None) -> None:
    """Logs the estimate of the accuracy, and for classes that have come from a list, the gain.

    Rows that were chosen for being hard would understate the accuracy and overstate the gain, so they are not counted.

    Args:
        problem: The vectors.
        fitted: The head that has learned from them.
        random_rows: The numbers of the other labelled rows. None is all.
    """
    if not len(problem.classes):
        return
    cross_validation.log_estimate(fitted.left_out, random_rows)
    if not problem.from_names:
        return

    left_out = fitted.left_out
    if left_out is not None and random_rows is not None:
        left_out = left_out.only(random_rows)
    names_alone = discriminant.fit(problem.without(np.arange(len(problem.classes)))).head
    if left_out is not None:
        was_right = names_alone.logits(problem.labelled[left_out.rows]).argmax(axis=1) == left_out.classes
        is_right = left_out.logits.argmax(axis=1) == left_out.classes
        message = "The names alone get %d of those rows right. The labels have mended %d of them, and spoiled %d."
        log.info(message, was_right.sum(), (is_right & ~was_right).sum(), (was_right & ~is_right).sum())
    if len(problem.pool):
        before, now = (head.logits(problem.pool).argmax(axis=1) for head in (names_alone, fitted.head))
        log.info("The labels have changed the answer for %.0f%% of the pool.", 100 * np.mean(before != now))
