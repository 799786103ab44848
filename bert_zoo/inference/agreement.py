"""How alike two models answer the same rows, such as a teacher and its student, or a model and its int8 export."""

from typing import NamedTuple

import numpy as np


class Agreement(NamedTuple):
    """The likeness of two lists of answers.

    Attributes:
        figure: The share of equal answers; the correlation of scores; or the mean cosine of embeddings.
        sentence: The same for a reader, with counts.
    """

    figure: float
    sentence: str


def measure(output: str, first: np.ndarray, second: np.ndarray) -> Agreement:
    """Compares two models' values [rows, ...] of the output called `output`, such as "label" or "score"."""
    rows = len(first)
    if first.dtype.kind != "f":
        changed = int(np.sum(first != second))
        share = 1 - changed / rows
        return Agreement(share, f"{changed:,} of {rows:,} answers differ, so {share:.1%} agree")
    if output == "embedding":
        cosines = _cosines(first, second)
        mean, least = float(cosines.mean()), float(cosines.min())
        return Agreement(mean, f"{rows:,} embeddings have cosines of {mean:.4f} on average and {least:.4f} at worst")
    correlation = float(_cosines((first - first.mean()).ravel(), (second - second.mean()).ravel()))
    gaps = np.abs(first - second)
    return Agreement(
        correlation,
        f"the scores of {rows:,} rows differ by {gaps.mean():.3g} on average and by {gaps.max():.3g} at most, "
        f"and their correlation is {correlation:.4f}",
    )


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine along the last axis, which is 0 for a vector of zeros."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.sum(first * second, axis=-1) / np.maximum(lengths, np.finfo(np.float32).tiny)
