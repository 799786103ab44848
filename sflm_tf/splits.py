"""Seeded, class-balanced samples, drawn as LM-BFF draws them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bert_zoo.errors import UserError
from bert_zoo.inputs.duplicates import KeysOf
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled

UNLABELED = "unlabeled.csv"  # the pool's file in a folder that `sflm split` wrote
HALVES = ("low", "high")  # they stand in for classes where rows carry scores


class Split(NamedTuple):
    """A few-shot split. `train`, `dev` and `pool` each hold one class after another."""

    train: list[Example]
    dev: list[Example]
    pool: list[Example]
    rest: list[Example]  # all that train and dev leave, the pool included, in shuffled order


def draw(
    data: Labelled,
    score_range: Sequence[float],
    shots: int,
    mu: int,
    seed: int,
    with_dev: bool = True,
    keys_of: KeysOf | None = None,
) -> Split:
    """Shuffles the rows, and deals those of each class to train, then to dev, and then to the pool.

    Args:
        data: All the labelled rows.
        score_range: For regression, the lowest and highest score. Each half of the range counts as a class.
        shots: Rows of each class for train, and as many again for dev.
        mu: Rows of the pool for each row of train.
        seed: Fixes the shuffle.
        with_dev: Whether to draw dev rows.
        keys_of: Finds the duplicates of training rows, which are kept out of dev. The published splits keep them.
    """
    # NumPy promises that this legacy generator never changes, and the published splits depend on it.
    shuffled = np.random.RandomState(seed).permutation(len(data.examples)).tolist()
    dev_end = 2 * shots if with_dev else shots
    pool_end = dev_end + shots * mu
    train, dev, pool = [], [], []
    by_class = _by_class(data, score_range, shuffled)
    if keys_of:
        by_class = _with_duplicates_last(by_class, shots, keys_of, data.path)
    for name, examples in by_class.items():
        if len(examples) < pool_end:
            parts = f" ({shots} to train on, {shots} for dev and {shots * mu} unlabeled)" if with_dev else ""
            remedy = "Lower --shots or --mu." if mu else "Lower --shots."
            raise UserError(
                f"{data.path}: the class '{name}' has too few rows: {len(examples)}, where {pool_end} are "
                f"needed{parts}. {remedy}"
            )
        train += examples[:shots]
        dev += examples[shots:dev_end]
        pool += examples[dev_end:pool_end]
    taken = {*train, *dev}
    rest = [data.examples[row] for row in shuffled if data.examples[row] not in taken]
    return Split(train, dev, pool, rest)


def _with_duplicates_last(
    by_class: dict[str, list[Example]], shots: int, keys_of: KeysOf, path: str
) -> dict[str, list[Example]]:
    """Moves the rows that repeat a training row, of any class, to the end of their class. The pool may have those."""
    trained_on = set(keys_of([example for examples in by_class.values() for example in examples[:shots]]))
    reordered = {}
    for name, examples in by_class.items():
        is_duplicate = dict(zip(examples, (key in trained_on for key in keys_of(examples)), strict=True))
        others = sorted(examples[shots:], key=is_duplicate.__getitem__)
        if any(is_duplicate[example] for example in others[:shots]):
            raise UserError(
                f"{path}: the class '{name}' has too few different texts for {shots} dev rows. Lower --shots."
            )
        reordered[name] = examples[:shots] + others
    return reordered


def class_sizes(data: Labelled, score_range: Sequence[float]) -> dict[str, int]:
    """How many rows each class has, or each half of the range of scores."""
    groups = _by_class(data, score_range, range(len(data.examples)))
    return {name: len(examples) for name, examples in groups.items()}


def _by_class(data: Labelled, score_range: Sequence[float], rows: Iterable[int]) -> dict[str, list[Example]]:
    """Groups the rows, keeping their order. Classes come as they first appear, and those with no row come last."""
    groups: dict[str, list[Example]] = {}
    for row in rows:
        if score_range:
            low, high = HALVES
            name = high if data.targets[row] >= sum(score_range) / 2 else low
        else:
            name = data.labels[data.targets[row]]
        groups.setdefault(name, []).append(data.examples[row])
    for name in data.labels or HALVES:
        groups.setdefault(name, [])
    return groups
