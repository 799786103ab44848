"""Keeps a user's dev rows apart from the training rows, so that their score is one on texts that were never seen."""

import collections
import dataclasses
import itertools
import random
from collections.abc import Hashable
from typing import Any

from bert_zoo.console import log
from bert_zoo.inputs.duplicates import KeysOf
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.inputs.questions import Questions


def hold_out(data: Any, fraction: float, seed: int, keys_of: KeysOf) -> tuple[Any, Any]:
    """The rows to train on, and about `fraction` of each class to score, or None if that is no rows at all.

    The rows that `keys_of` finds to be duplicates stay on one side, and every class keeps some rows to train on.
    The questions about one passage stay on one side too.
    """
    keys = _passage_keys(data, keys_of) if isinstance(data, Questions) else keys_of(data.examples)
    first_label: dict[Hashable, str | None] = {}
    for key, example in zip(keys, data.examples, strict=True):
        first_label.setdefault(key, example.label if _has_one_class_a_row(data) else None)
    distinct_keys = list(first_label)
    random.Random(seed).shuffle(distinct_keys)

    keys_by_class = collections.defaultdict(list)
    for key in distinct_keys:
        keys_by_class[first_label[key]].append(key)
    held_keys = set()
    for class_keys in keys_by_class.values():
        count = min(round(fraction * len(class_keys)), len(class_keys) - 1)
        held_keys.update(class_keys[:count])
    if not held_keys:
        return data, None

    train_rows = [example for key, example in zip(keys, data.examples, strict=True) if key not in held_keys]
    dev_rows = [example for key, example in zip(keys, data.examples, strict=True) if key in held_keys]
    train = dataclasses.replace(data, examples=train_rows)
    dev = dataclasses.replace(data, examples=dev_rows, path=f"{data.path} (held out)")
    return train, dev


def _passage_keys(data: Questions, keys_of: KeysOf) -> list[Hashable]:
    passages = list(dict.fromkeys(question.texts[1] for question in data.examples))
    key_of = dict(zip(passages, keys_of([Example((passage,)) for passage in passages]), strict=True))
    return [key_of[question.texts[1]] for question in data.examples]


def stands_for(dev: Labelled, train: Labelled) -> bool:
    """Whether most of the training rows are of classes that have dev rows. Small classes can spare none."""
    if not _has_one_class_a_row(train):
        return True
    scored_classes = set(dev.targets)
    return 2 * sum(target in scored_classes for target in train.targets) > len(train.targets)


def unseen(dev: Any, train: Any, keys_of: KeysOf) -> Any:
    """A dev file without the rows that have a duplicate among the training rows. None if it has no others."""
    trained_on = set(keys_of(train.examples))
    is_unseen = [key not in trained_on for key in keys_of(dev.examples)]
    if all(is_unseen):
        return dev
    first_seen = dev.examples[is_unseen.index(False)]
    log.warning(
        "%s and %s overlap: %d of the %d dev rows, the first %s, have the text of a training row. %s",
        dev.path,
        train.path,
        is_unseen.count(False),
        len(is_unseen),
        f"with the id {first_seen.id}" if isinstance(dev, Questions) else f"on line {first_seen.line}",
        "They are not scored." if any(is_unseen) else "The run goes on as if there were no --dev.",
    )
    if not any(is_unseen):
        return None
    return dataclasses.replace(dev, examples=list(itertools.compress(dev.examples, is_unseen)))


def _has_one_class_a_row(data: Labelled) -> bool:
    return isinstance(data, Labelled) and bool(data.labels) and not data.separator
