"""What the labelled rows say of a model that had to learn without them: how accurate it is, and how sure it may be.

In the shapes below, C is the number of classes. A row's margin is the gap between its two highest logits.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats

from bert_zoo.console import log

# A few dozen rows alone give a poor temperature, so it also has a prior: a calibrated few-shot model's median margin
# is about this, give or take a factor of e to the spread. docs/ablations.md has the evidence.
USUAL_MARGIN = 2.5
_PRIOR = scipy.stats.t(df=3, loc=np.log(USUAL_MARGIN), scale=0.5)  # its heavy tails give way to clear evidence
_LOG_MARGINS = np.linspace(np.log(0.01), np.log(50), 171)  # those that are tried
_TINY = 1e-9


def folds(classes: np.ndarray, groups: np.ndarray, count: int, needs_each_class: bool = True) -> Iterator[np.ndarray]:
    """Yields the numbers of the rows that each fold leaves out. Classes are spread evenly, and groups stay whole.

    Args:
        classes: The class of each labelled row, [rows].
        groups: Each row's number from `duplicates.groups`, [rows].
        count: The most folds.
        needs_each_class: Whether a class must keep a row to learn from. If each has one group, there are then no folds.
    """
    _, first_rows = np.unique(groups, return_index=True)
    group_classes = classes[first_rows]
    by_class = np.argsort(group_classes, kind="stable")
    can_be_left_out = by_class
    if needs_each_class:
        can_be_left_out = by_class[np.bincount(group_classes)[group_classes[by_class]] > 1]
    for fold in range(count):
        is_left_out = np.isin(groups, can_be_left_out[fold::count])
        if needs_each_class:
            is_of_lost_class = ~np.isin(classes, classes[~is_left_out])  # duplicates may have different labels
            is_left_out &= ~np.isin(groups, groups[is_of_lost_class])
        if is_left_out.any():
            yield np.flatnonzero(is_left_out)


def median_margin(logits: np.ndarray) -> float:
    """The margin of the typical row of `logits` [rows, C]. It is never 0."""
    ranked = np.sort(logits, axis=1)
    return max(_TINY, float(np.median(ranked[:, -1] - ranked[:, -2])))


def mean_confidence(logits: np.ndarray) -> float:
    """The mean probability of the label that is given, over `logits` [rows, C]."""
    return float(scipy.special.softmax(logits.astype(np.float64), axis=1).max(axis=1).mean())


def factor_for_confidence(logits: np.ndarray, confidence: float) -> float:
    """The factor on `logits` [rows, C] that brings their mean confidence nearest to `confidence`."""
    factors = np.exp(_LOG_MARGINS) / median_margin(logits)
    return float(min(factors, key=lambda factor: abs(mean_confidence(logits * factor) - confidence)))


def temperature_for(factor: float) -> float:
    """What a card stores for this factor on the logits."""
    return float(f"{1 / factor:.4g}")


class Estimate(NamedTuple):
    """A finished model's accuracy, and its 95% interval."""

    accuracy: float
    low: float
    high: float


class LeftOut(NamedTuple):
    """The answers for labelled rows, each from a model that learned without that row and its duplicates.

    Attributes:
        rows: Their numbers among the labelled rows, [rows].
        logits: [rows, C].
        classes: Their true classes, [rows].
        groups: Their numbers from `duplicates.groups`, [rows].
        learned_share: The share of the labelled rows that each of those models learned from.
    """

    rows: np.ndarray
    logits: np.ndarray
    classes: np.ndarray
    groups: np.ndarray
    learned_share: float

    def joined_with(self, other: "LeftOut") -> "LeftOut":
        """The answers of two models that have an equal say, for the rows that both have answered."""
        rows, ours, theirs = np.intersect1d(self.rows, other.rows, return_indices=True)
        logits = self.logits[ours] / median_margin(self.logits) + other.logits[theirs] / median_margin(other.logits)
        share = min(self.learned_share, other.learned_share)
        return LeftOut(rows, logits, self.classes[ours], self.groups[ours], share)

    def only(self, rows: Sequence[int]) -> "LeftOut | None":
        """The answers for those of the labelled `rows` that have one, or None if none has."""
        kept = np.isin(self.rows, rows)
        parts = (self.rows[kept], self.logits[kept], self.classes[kept], self.groups[kept])
        return LeftOut(*parts, self.learned_share) if kept.any() else None

    def losses(self) -> np.ndarray:
        """Each row's cross-entropy once the logits are calibrated, [rows]. It is less noisy than accuracy."""
        log_probabilities = scipy.special.log_softmax(self.logits * self.calibrating_factor(), axis=1)
        return -log_probabilities[np.arange(len(self.rows)), self.classes]

    def beats(self, other: "LeftOut", standard_errors: float) -> bool:
        """Whether its mean loss is lower than that of `other`, on the same rows, by more than so many errors."""
        gains = other.losses() - self.losses()
        return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))

    def calibrating_factor(self) -> float:
        """The likeliest factor on the logits, given the true classes and the prior. It is one over a temperature."""
        unit_logits = self.logits.astype(np.float64) / median_margin(self.logits)
        weights = 1 / np.bincount(self.groups)[self.groups]  # duplicates are one piece of evidence

        def log_posterior(log_margin: float) -> float:
            log_probabilities = scipy.special.log_softmax(unit_logits * np.exp(log_margin), axis=1)
            return weights @ log_probabilities[np.arange(len(weights)), self.classes] + _PRIOR.logpdf(log_margin)

        return float(np.exp(max(_LOG_MARGINS, key=log_posterior))) / median_margin(self.logits)

    def finished_confidence(self) -> float:
        """How sure, on average, a model may be that has learned from all the rows.

        Its odds of a mistake are taken to fall with the root of the rows. Were its mistakes themselves to fall so,
        folds that only guess among ten classes would make it 36% sure.
        """
        confidence = mean_confidence(self.logits * self.calibrating_factor())
        return confidence / (confidence + (1 - confidence) * self.learned_share**0.5)

    def estimate(self, by_class: bool = True) -> Estimate:
        """The accuracy on these rows, with Clopper and Pearson's interval, whose upper end is raised.

        The finished model learns from all the rows. At best, its errors fall in proportion to the rows that it gains.

        Args:
            by_class: Whether each class counts the same, and not each row.
        """
        is_right = self.logits.argmax(axis=1) == self.classes
        recalls = [is_right[self.classes == label].mean() for label in np.unique(self.classes)]
        accuracy = float(np.mean(recalls if by_class else is_right))
        distinct_rows = len(np.unique(self.groups))
        interval = scipy.stats.binomtest(round(accuracy * distinct_rows), distinct_rows).proportion_ci()
        return Estimate(accuracy, interval.low, 1 - (1 - interval.high) * self.learned_share)


def left_out(
    classes: np.ndarray,
    groups: np.ndarray,
    count: int,
    answer: Callable[[np.ndarray], np.ndarray],
    needs_each_class: bool = True,
) -> LeftOut | None:
    """Answers each fold's rows, or gives None if there are no folds.

    `answer` takes their numbers, learns from the other rows, and gives their logits. The rest is as for `folds`.
    """
    parts = list(folds(classes, groups, count, needs_each_class))
    if not parts:
        return None
    rows, logits = np.concatenate(parts), np.concatenate([answer(part) for part in parts])
    return LeftOut(rows, logits, classes[rows], groups[rows], 1 - max(map(len, parts)) / len(classes))


def log_estimate(left_out: LeftOut | None, random_rows: Sequence[int] | None = None) -> None:
    """Logs the accuracy. Rows that `suggest` chose for being hard would understate it, so only `random_rows` count.

    Those have the pool's shares of the classes, and too few of each to count each class the same. None is all rows.
    """
    if left_out is not None and random_rows is not None:
        left_out = left_out.only(random_rows)
    if left_out is None:
        cause = "one text for each class" if random_rows is None else "no label on a randomly drawn row"
        log.info("With %s, there is nothing to estimate accuracy on.", cause)
        return
    log.info(
        "The model gets about %.0f%% right (%.0f%% to %.0f%%), by cross-validation on your %d %s rows.",
        *(100 * share for share in left_out.estimate(by_class=random_rows is None)),
        len(left_out.rows),
        "labelled" if random_rows is None else "randomly drawn",
    )
