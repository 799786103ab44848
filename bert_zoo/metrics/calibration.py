"""Whether a classifier's confidence matches how often it is right, and the temperature that makes it so.

A row's confidence is the probability of the label that it is given.
"""

from typing import NamedTuple

import numpy as np

_BINS = 10
_FACTOR_BOUNDS = (0.01, 10)


class Bin(NamedTuple):
    """Some rows of similar confidence."""

    rows: int
    confidence: float  # their mean
    accuracy: float


class Coverage(NamedTuple):
    """What happens at each threshold that makes a difference, from the highest down. Each field is [thresholds]."""

    thresholds: np.ndarray
    answered: np.ndarray  # the share of the rows whose confidence reaches the threshold
    accuracy: np.ndarray  # on those rows

    def lowest_for(self, accuracy: float) -> int | None:
        """The index of the lowest threshold that gives this accuracy, if any does."""
        reached = np.flatnonzero(self.accuracy >= accuracy)
        return int(reached[-1]) if reached.size else None


def bins(confidences: np.ndarray, is_right: np.ndarray) -> list[Bin]:
    """Sorts rows by their confidences [B], and cuts them into ten bins of equal count."""
    parts = np.array_split(np.argsort(confidences, kind="stable"), min(_BINS, len(confidences)))
    return [Bin(len(rows), float(confidences[rows].mean()), float(is_right[rows].mean())) for rows in parts]


def error(confidences: np.ndarray, is_right: np.ndarray) -> float:
    """The expected calibration error: the gap between a bin's confidence and its accuracy, averaged over rows."""
    gaps = [each.rows * abs(each.confidence - each.accuracy) for each in bins(confidences, is_right)]
    return sum(gaps) / len(confidences)


def coverage(confidences: np.ndarray, is_right: np.ndarray) -> Coverage:
    """How accuracy falls as a lower threshold lets more rows be answered."""
    order = np.argsort(-confidences, kind="stable")
    ranked, counts = confidences[order], np.arange(1, len(order) + 1)
    is_last_of_tie = np.append(ranked[1:] < ranked[:-1], True)
    accuracies = np.cumsum(is_right[order]) / counts
    return Coverage(ranked[is_last_of_tie], counts[is_last_of_tie] / len(order), accuracies[is_last_of_tie])


def best_factor(logits: np.ndarray, classes: np.ndarray) -> float:
    """The factor on `logits` [B, C] whose confidences best tell which rows are given their `classes` [B].

    It is one over the temperature. The likelihood of the classes themselves would be ruled by how low a wrong answer
    ranks the true class, which among many classes leaves a model too doubtful.

    The targets are smoothed as if one row had been a guess, since a few right answers do not prove that all will be.
    """
    import scipy.optimize  # slow to import
    import scipy.special

    rows, class_count = logits.shape
    is_right = (rows * (logits.argmax(axis=1) == classes) + 1 / class_count) / (rows + 1)
    ranked = np.sort(logits.astype(np.float64), axis=1)

    def loss(log_factor: float) -> float:
        scaled = ranked * np.exp(log_factor)
        log_odds = scaled[:, -1] - scipy.special.logsumexp(scaled[:, :-1], axis=1)  # of the label that is given
        return float((np.logaddexp(0, log_odds) - is_right * log_odds).sum())

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=np.log(_FACTOR_BOUNDS)).x))
