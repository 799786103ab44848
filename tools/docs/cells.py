"""How the docs' tables write scores."""

from collections.abc import Iterable
from statistics import mean


def mean_and_each(shares: Iterable[float]) -> list[str]:
    """Two cells, in percent."""
    percents = [100 * share for share in shares]
    return [f"{mean(percents):.1f}", ", ".join(f"{percent:.1f}" for percent in percents)]
