"""How near the top a search puts the relevant passages. The scores are defined as in NIST's trec_eval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

METRICS = ("ndcg_at_10", "mrr_at_10", "recall_at_10", "map")

_DEPTH = 10


class Found(NamedTuple):
    """Where one query's relevant passages stand in its results. Each field is [relevant passages]."""

    ranks: np.ndarray  # from 1
    grades: np.ndarray  # of relevance, all above 0


def ranks_of(places: Sequence[int], scores: np.ndarray, name_order: np.ndarray) -> np.ndarray:
    """The ranks of some passages among all, with no sorting.

    Args:
        places: Which of the passages to rank.
        scores: Each passage's score for the query, [passages].
        name_order: Each passage's place in the order of their names, [passages]. As in trec_eval, the later name
            wins a tie, so a file that lists its relevant passages first gains nothing by that.
    """
    ranks = []
    for place in places:
        tied_names = name_order[scores == scores[place]]
        ranks.append(1 + np.count_nonzero(scores > scores[place]) + np.count_nonzero(tied_names > name_order[place]))
    return np.array(ranks)


def name_order(names: Sequence[str]) -> np.ndarray:
    """Each name's place once they are sorted, [names]."""
    return np.argsort(sorted(range(len(names)), key=names.__getitem__))


def scores(results: Sequence[Found]) -> dict[str, float]:
    """The mean of each of `METRICS` over the queries."""
    return dict(zip(METRICS, np.mean([_of_one_query(*found) for found in results], axis=0).tolist(), strict=True))


def _of_one_query(ranks: np.ndarray, grades: np.ndarray) -> tuple[float, ...]:
    best_ranks = np.arange(1, len(ranks) + 1)
    ndcg = _discounted_gain(ranks, grades) / _discounted_gain(best_ranks, np.sort(grades)[::-1])
    reciprocal_rank = 1 / ranks.min() if ranks.min() <= _DEPTH else 0.0
    recall = np.mean(ranks <= _DEPTH)
    average_precision = np.mean(best_ranks / np.sort(ranks))
    return ndcg, reciprocal_rank, float(recall), float(average_precision)


def _discounted_gain(ranks: np.ndarray, grades: np.ndarray) -> float:
    return float(np.sum(grades / np.log2(ranks + 1), where=ranks <= _DEPTH))
