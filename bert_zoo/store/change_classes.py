"""Fits a stored classifier's head to another list of classes."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from bert_zoo.store.stored_model import StoredModel

_HEAD = ("classifier/kernel", "classifier/bias")  # [N, classes] and [classes]


def with_classes(stored: StoredModel, labels: Sequence[str]) -> StoredModel:
    """The model with one output for each of `labels`.

    A class that it has keeps its weights. A new class starts from the mean of the old ones, so at first it is never
    the likeliest.
    """
    column_of = {label: column for column, label in enumerate(stored.card.labels)}
    if stored.output_count("classifier") != len(column_of) or not all(name in stored.tensors for name in _HEAD):
        return stored  # it is damaged, which loading it will report

    def rearranged(name: str) -> np.ndarray:
        old = stored.tensors[name]()
        columns = [old[..., column_of[label]] if label in column_of else old.mean(axis=-1) for label in labels]
        return np.stack(columns, axis=-1)

    head = {name: functools.partial(rearranged, name) for name in _HEAD}
    return dataclasses.replace(stored, tensors={**stored.tensors, **head})
