"""Which rows of a pool are most worth labelling: those that stand for many doubtful rows which no label covers yet.

This is greedy facility location, weighted by doubt. With few labels nearly every row is doubtful, so typical rows come
first. Later the borders between classes do.
"""

import heapq

import numpy as np
import scipy.special

from sflm_tf import cross_validation


def doubts(logits: np.ndarray) -> np.ndarray:
    """From 0 to 1, how close each row's two likeliest classes are, [U], for the pool's `logits` [U, C].

    The logits are scaled first, since a model with very few labels knows little of how sure it may be.
    """
    scaled = logits * cross_validation.USUAL_MARGIN / cross_validation.median_margin(logits)
    ranked = np.sort(scipy.special.softmax(scaled, axis=1), axis=1)
    return 1 - (ranked[:, -1] - ranked[:, -2])


def choose(pool: np.ndarray, weights: np.ndarray, labelled: np.ndarray, count: int) -> list[int]:
    """The numbers of `count` rows of the pool, the most useful first.

    Args:
        pool: The vectors of the rows to choose from, [U, D].
        weights: How much it is worth to cover each of them, [U].
        labelled: The vectors of the rows that have a label or are about to get one, [rows, D].
        count: At most U.
    """
    import sklearn.preprocessing  # slow to import

    directions = sklearn.preprocessing.normalize(np.concatenate([pool, labelled]) - pool.mean(axis=0))
    similarities = directions @ directions[: len(pool)].T
    covered = similarities[len(pool) :].max(axis=0, initial=0)

    def gain(row: int) -> float:
        return float(np.maximum(similarities[row] - covered, 0) @ weights)

    # A gain can only fall as more is covered, so a row needs a second look only when it comes to the top.
    queue = [(-gain(row), row) for row in range(len(pool))]
    heapq.heapify(queue)
    chosen: list[int] = []
    while len(chosen) < count:
        _, row = heapq.heappop(queue)
        if queue and gain(row) < -queue[0][0]:
            heapq.heappush(queue, (-gain(row), row))
        else:
            chosen.append(row)
            covered = np.maximum(covered, similarities[row])
    return chosen
