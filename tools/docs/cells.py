"""How the docs' tables group runs and write scores."""

import collections
from collections.abc import Iterable
from statistics import mean
from typing import Any


def grouped(runs: Iterable[dict[str, Any]], *keys: str) -> dict[tuple[Any, ...], list[dict[str, Any]]]:
    groups = collections.defaultdict(list)
    for run in runs:
        groups[tuple(run[key] for key in keys)].append(run)
    return groups


def by_case(results: dict[str, Any]) -> dict[str, list[Any]]:
    return {case: runs for (case,), runs in grouped(results["runs"], "case").items()}


def mean_and_each(shares: Iterable[float]) -> list[str]:
    """Two cells, in percent."""
    percents = [100 * share for share in shares]
    return [f"{mean(percents):.1f}", ", ".join(f"{percent:.1f}" for percent in percents)]


def first_score(replayed_run: dict[str, Any]) -> tuple[str, float]:
    """The name and the value of the first metric, on the first split that a replayed run was scored on."""
    first_split = next(iter(replayed_run["scores"].values()))
    return next(iter(first_split.items()))
