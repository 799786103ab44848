"""Joins the answers of several models, where no label says which of them is best."""

import itertools
from collections.abc import Sequence

import numpy as np

from sflm_tf import cross_validation

_LEAST_AGREEMENT = 0.01  # so that voters who never agree still have an equal say


def joint_logits(votes: Sequence[np.ndarray]) -> np.ndarray:
    """The sum of two or more voters' logits, each [rows, classes], whatever their scales.

    Voters that make different mistakes agree mostly where they are right. So each one's say is the square of its mean
    agreement with the others, beyond what chance gives.
    """
    chance = 1 / votes[0].shape[1]
    agreements = np.zeros(len(votes))
    for first, second in itertools.combinations(range(len(votes)), 2):
        agreements[[first, second]] += np.mean(votes[first].argmax(axis=1) == votes[second].argmax(axis=1)) - chance
    says = np.maximum(agreements, _LEAST_AGREEMENT) ** 2
    scaled = [logits / cross_validation.median_margin(logits) for logits in votes]
    return np.average(scaled, axis=0, weights=says)
