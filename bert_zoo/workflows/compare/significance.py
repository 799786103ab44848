"""Intervals and paired tests that allow for two sources of chance: the seeds, and the sample of dev rows.

The dev rows are dealt into groups. A run gives its score, and its score with each group left out in turn; that
jackknife serves any metric. The variance is split into a part from the seeds and a part from the rows as by
Obuchowski and Rockette. The two are joined as by Banerjee, since Satterthwaite's degrees of freedom claim too much
from a few seeds.

Arrays may have leading axes, written `...`, which hold independent problems.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special

GROUPS = 20
LEVEL = 0.05

_SMALLEST_P_EXPONENT = -12.0
_BISECTIONS = 20


def left_out(score: Callable[[np.ndarray], float], rows: int) -> list[float]:
    """A run's score with each group of rows left out in turn. `score` is given the numbers of the rows that stay."""
    group_of_row = np.random.RandomState(0).permutation(rows) % GROUPS
    return [score(np.flatnonzero(group_of_row != group)) for group in range(min(GROUPS, rows))]


class Estimate(NamedTuple):
    """A mean score or a mean difference, with its variance from each source."""

    mean: np.ndarray
    seed_variance: np.ndarray
    row_variance: np.ndarray
    seeds: int
    groups: int

    def margin(self, level: float | np.ndarray = LEVEL) -> np.ndarray:
        """Half the width of the two-sided confidence interval."""
        seed_quantile = scipy.special.stdtrit(max(1, self.seeds - 1), level / 2)
        row_quantile = scipy.special.stdtrit(max(1, self.groups - 1), level / 2)
        return np.sqrt(seed_quantile**2 * self.seed_variance + row_quantile**2 * self.row_variance)

    def p_value(self) -> np.ndarray:
        """The level at which the interval just reaches 0. It is found by bisecting its exponent, from 1e-12 to 1."""
        low = np.full(np.shape(self.mean), _SMALLEST_P_EXPONENT)
        high = np.zeros(np.shape(self.mean))
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            excludes_zero = self.margin(10**middle) < np.abs(self.mean)
            low = np.where(excludes_zero, low, middle)
            high = np.where(excludes_zero, middle, high)
        return 10**high


def estimate(scores: np.ndarray, jackknife: np.ndarray) -> Estimate:
    """Estimates one encoder's score, or from the differences of two encoders' arrays, the gap between them.

    With one seed, only the rows are allowed for.

    Args:
        scores: Each seed's score, [..., seeds].
        jackknife: Each seed's scores from `left_out`, [..., seeds, groups].
    """
    seeds, groups = jackknife.shape[-2:]
    centred = jackknife - jackknife.mean(axis=-1, keepdims=True)
    row_variance = (groups - 1) * np.mean(centred.mean(axis=-2) ** 2, axis=-1)
    if seeds == 1:
        return Estimate(scores[..., 0], np.zeros_like(row_variance), row_variance, seeds, groups)
    seed_variance = scores.var(axis=-1, ddof=1) / seeds
    # What differs from seed to seed on the same rows is in both variances, and must count once.
    counted_twice = (groups - 1) * centred.var(axis=-2, ddof=1).mean(axis=-1) / seeds
    return Estimate(scores.mean(axis=-1), seed_variance, np.maximum(0, row_variance - counted_twice), seeds, groups)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrects p-values [..., comparisons], so that the chance of any false claim is at most the level."""
    comparisons = p_values.shape[-1]
    order = np.argsort(p_values, axis=-1)
    ascending = np.take_along_axis(p_values, order, axis=-1)
    multiplied = ascending * np.arange(comparisons, 0, -1)
    corrected = np.minimum(np.maximum.accumulate(multiplied, axis=-1), 1)
    return np.take_along_axis(corrected, np.argsort(order, axis=-1), axis=-1)
