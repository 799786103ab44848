"""Ranks passages for queries: all of a corpus by their vectors, or each query's own by any score."""

from collections.abc import Iterable, Sequence

import numpy as np

from bert_zoo.errors import UserError
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.search.judged import Judged, Query
from bert_zoo.metrics import ranking

_SCORES_IN_A_BLOCK = 2**24  # 64 MB


def as_matrix(vectors: Iterable[np.ndarray], count: int, width: int) -> np.ndarray:
    """A stream of vectors as a matrix [count, width], with no second copy."""
    matrix = np.empty((count, width), np.float32)
    for row, vector in zip(matrix, vectors, strict=True):
        row[:] = vector
    return matrix


def comparable(matrix: np.ndarray, similarity: str) -> np.ndarray:
    """Scales the vectors [count, N] in place, so that their dot products are their `similarity`."""
    if similarity == "cosine":
        lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
        matrix /= np.maximum(lengths, np.finfo(np.float32).tiny)[:, None]
    return matrix


def retrieval_scores(
    queries: Sequence[Query], query_vectors: np.ndarray, names: Sequence[str], passage_vectors: np.ndarray
) -> dict[str, float]:
    """The scores of an exact search of all passages. It takes a block of queries at a time.

    Args:
        queries: The queries, with their judgements.
        query_vectors: [queries, N], from `comparable`.
        names: The name of each passage.
        passage_vectors: [passages, N], likewise.
    """
    wanted = {name for query in queries for name in query.relevant}
    places = {name: place for place, name in enumerate(names) if name in wanted}
    name_order = ranking.name_order(names)
    block_size = max(1, _SCORES_IN_A_BLOCK // len(names))
    results = []
    for start in range(0, len(queries), block_size):
        block = _finite(query_vectors[start : start + block_size] @ passage_vectors.T)
        for query, scores in zip(queries[start : start + block_size], block, strict=True):
            results.append(_found(query, [places[name] for name in query.relevant], scores, name_order))
    return ranking.scores(results)


def pairs(data: Judged) -> list[Example]:
    """Each query beside each passage that was judged for it."""
    return [Example((*query.texts, data.passages[name])) for query in data.examples for name in query.grades]


def ranking_scores(queries: Sequence[Query], pair_scores: np.ndarray) -> dict[str, float]:
    """The scores of ordering each query's own passages by `pair_scores`, which has a number for each of `pairs`."""
    ends = np.cumsum([len(query.grades) for query in queries])
    results = []
    for query, scores in zip(queries, np.split(_finite(pair_scores), ends[:-1]), strict=True):
        places = [place for place, grade in enumerate(query.grades.values()) if grade > 0]
        results.append(_found(query, places, scores, ranking.name_order(list(query.grades))))
    return ranking.scores(results)


def _found(query: Query, places: list[int], scores: np.ndarray, name_order: np.ndarray) -> ranking.Found:
    grades = np.array([query.grades[name] for name in query.relevant])
    return ranking.Found(ranking.ranks_of(places, scores, name_order), grades)


def _finite(scores: np.ndarray) -> np.ndarray:
    """Nothing compares as greater than NaN, so such a score would count as the best."""
    if not np.isfinite(scores).all():
        raise UserError("The model gives scores that are not finite. Try --precision=float32.")
    return scores
