"""How the docs' tables write scores."""

from collections.abc import Iterable
from statistics import mean
from typing import Any


def mean_and_each(shares: Iterable[float]) -> list[str]:
    """Two cells, in percent."""
    percents = [100 * share for share in shares]
    return [f"{mean(percents):.1f}", ", ".join(f"{percent:.1f}" for percent in percents)]


def first_score(replayed_run: dict[str, Any]) -> tuple[str, float]:
    """The name and the value of the first metric, on the first split that a replayed run was scored on."""
    first_split = next(iter(replayed_run["scores"].values()))
    return next(iter(first_split.items()))
