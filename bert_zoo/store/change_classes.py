"""Fits a stored head of classes, or of tags, to another list of them."""

import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np

from bert_zoo.store.stored_model import StoredModel

_NO_AND_YES = (("0", "1"), ("false", "true"), ("no", "yes"))


def columns_for(stored_labels: Sequence[str], labels: Sequence[str], is_foreign: bool) -> list[int | None]:
    """For each of `labels`, the output of the stored head that stands for it, or None if there is none.

    Names match whatever their case and punctuation. Another library's data sets number their classes in the order of
    its heads' outputs, so if the head `is_foreign`, labels that only count the outputs match by position.
    """
    exact = {label: column for column, label in enumerate(stored_labels)}
    folded = {_folded(label): column for label, column in exact.items() if label not in labels}
    columns = [exact.get(label, folded.get(_folded(label))) for label in labels]
    numbers = [str(number) for number in range(len(stored_labels))]
    if is_foreign and all(column is None for column in columns) and list(labels) == numbers:
        return list(range(len(labels)))
    return columns


def _folded(label: str) -> str:
    return re.sub(r"(?<=\w)[ _-](?=\w)", " ", label).casefold()


def with_classes(stored: StoredModel, head: str, columns: Sequence[int | None]) -> StoredModel:
    """The model with one output for each of `columns`, which `columns_for` gave.

    A class that it has keeps its weights. A new class starts from the mean of the old ones, so at first it is never
    the likeliest.

    Args:
        stored: The model.
        head: The name of its head, such as "classifier".
        columns: For each output, the stored one that it copies.
    """
    names = (f"{head}/kernel", f"{head}/bias")  # [N, classes] and [classes]
    if stored.output_count(head) != len(stored.card.labels) or not all(name in stored.tensors for name in names):
        return stored  # it is damaged, which loading it will report

    def rearranged(name: str) -> np.ndarray:
        old = stored.tensors[name]()
        return np.stack([old.mean(axis=-1) if column is None else old[..., column] for column in columns], axis=-1)

    tensors = {name: functools.partial(rearranged, name) for name in names}
    return dataclasses.replace(stored, tensors={**stored.tensors, **tensors})


def means_no_and_yes(labels: Sequence[str]) -> bool:
    return tuple(label.casefold() for label in labels) in _NO_AND_YES


def score_as_two_classes(stored: StoredModel) -> StoredModel:
    """A model with one score, such as a reranker, as a classifier whose logit of "yes" is that score above "no"'s."""

    def doubled(name: str) -> np.ndarray:
        old = stored.tensors[name]()
        return np.concatenate([-old / 2, old / 2], axis=-1)

    names = [name for name in stored.tensors if name.startswith("classifier/")]
    tensors = {name: functools.partial(doubled, name) for name in names}
    return dataclasses.replace(stored, tensors={**stored.tensors, **tensors})
