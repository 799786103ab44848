"""Holds some of a training file's rows out as dev rows."""

import collections
import dataclasses
import random

from bert_zoo.inputs.labelled import Labelled


def hold_out(data: Labelled, fraction: float, seed: int) -> tuple[Labelled, Labelled | None]:
    """The rows to train on, and about `fraction` of each class to score, or None if that is no rows at all.

    Rows with the same text stay on one side, and every class keeps some rows to train on.
    """
    first_label: dict[tuple[str, ...], str | None] = {}
    for example in data.examples:
        first_label.setdefault(example.texts, example.label)
    distinct_texts = list(first_label)
    random.Random(seed).shuffle(distinct_texts)

    has_one_class_a_row = bool(data.labels) and not data.separator
    texts_by_class = collections.defaultdict(list)
    for texts in distinct_texts:
        texts_by_class[first_label[texts] if has_one_class_a_row else None].append(texts)
    held_texts = set()
    for class_texts in texts_by_class.values():
        count = min(round(fraction * len(class_texts)), len(class_texts) - 1)
        held_texts.update(class_texts[:count])
    if not held_texts:
        return data, None

    train_rows = [example for example in data.examples if example.texts not in held_texts]
    dev_rows = [example for example in data.examples if example.texts in held_texts]
    train = dataclasses.replace(data, examples=train_rows)
    dev = dataclasses.replace(data, examples=dev_rows, path=f"{data.path} (held out)")
    return train, dev
