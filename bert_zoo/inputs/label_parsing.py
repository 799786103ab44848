"""Turns the label cells of a table into classes, sets of classes or scores."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

import numpy as np

from bert_zoo.errors import UserError, shorten, some
from bert_zoo.inputs import label_spellings
from bert_zoo.inputs.examples import LISTED, Example
from bert_zoo.inputs.layouts import python_lists

MAX_CLASSES = 10_000
SEPARATORS = "|;,，、"

Place = Callable[[int], str]  # from a row's line to its place in a message, such as "train.csv, line 3"


def check_class_count(count: int, path: str) -> None:
    if count > MAX_CLASSES:
        raise UserError(f"{path}: {count:,} different labels, but there may be {MAX_CLASSES:,}.")


def in_order(labels: Collection[str], path: str) -> list[str]:
    """The classes of a training file, in numeric order if they are whole numbers and else alphabetically."""
    if len(labels) < 2:
        raise UserError(f"{path}: every row has the label '{shorten(next(iter(labels), ''))}'; two or more are needed.")
    check_class_count(len(labels), path)
    if all(re.fullmatch("-?[0-9]{1,18}", label) for label in labels):
        return sorted(labels, key=lambda label: (int(label), label))
    return sorted(labels)


def label_ids(examples: Sequence[Example], labels: Sequence[str], place: Place) -> list[int]:
    """Each row's index into `labels`."""
    ids = {label: index for index, label in enumerate(labels)}
    return [_label_id(ids, str(example.label), example, place) for example in examples]


def _label_id(ids: dict[str, int], label: str, example: Example, place: Place) -> int:
    if label not in ids:
        known = some(map(shorten, ids), 20)
        raise UserError(f"{place(example.line)}: the label '{shorten(label)}' is not one of {known}.")
    return ids[label]


def separator_of(examples: Sequence[Example], literal: bool = False) -> str:
    """The first of `SEPARATORS` that stands between labels anywhere in the file.

    Unless `literal`, it may also be doccano's "#". That must join two words, so "C#" is one label.
    """
    cells = {str(example.label) for example in examples}
    joined = [cell for cell in cells if LISTED not in cell and not isinstance(python_lists.parsed(cell), list)]
    characters = set().union(*joined)
    has_hashes = not literal and any(re.search(r"\w#[^\W\d]", cell) for cell in joined)
    return next((separator for separator in SEPARATORS if separator in characters), "#" if has_hashes else "|")


def split(cell: str, separator: str | None) -> list[str]:
    """The labels in one cell. With no `separator`, a row has one label."""
    if separator is None:
        return [cell]
    if LISTED in cell:
        parts = cell.split(LISTED)
    elif isinstance(items := python_lists.parsed(cell), list):
        parts = [str(item) for item in items]
    else:
        parts = cell.split(separator)
    return [part.strip() for part in parts if part.strip()]


def labels_in(examples: Sequence[Example], separator: str | None) -> list[str]:
    """Every label of the rows, in the order of first use."""
    cells = dict.fromkeys(str(example.label) for example in examples)
    return list(dict.fromkeys(label for cell in cells for label in split(cell, separator)))


def label_sets(examples: Sequence[Example], labels: Sequence[str], separator: str, place: Place) -> np.ndarray:
    """[rows, classes], with 1 where the row has that label."""
    ids = {label: index for index, label in enumerate(labels)}
    labels_by_row = [split(str(example.label), separator) for example in examples]
    aliases = label_spellings.other_spellings(set().union(*labels_by_row), labels)
    sets = np.zeros((len(examples), len(labels)), np.int8)
    for row, example in enumerate(examples):
        for label in labels_by_row[row]:
            sets[row, _label_id(ids, aliases.get(label, label), example, place)] = 1
    return sets


def scores(examples: Sequence[Example], place: Place) -> list[float]:
    """Each row's label as a number."""
    values = []
    for example in examples:
        value = number(str(example.label))
        if math.isnan(value) or abs(value) >= 1e30:
            label = shorten(example.label)
            raise UserError(f"{place(example.line)}: the score '{label}' is not a number such as 1234.5.")
        values.append(value)
    return values


def number(label: str) -> float:
    """The number that `label` spells, or NaN."""
    spelled = unicodedata.normalize("NFKC", label).replace("−", "-")
    # A comma before exactly three digits could be a decimal one or part of 1,000, and is refused.
    spelled = re.sub(r"^([-+]?\d+),(\d{1,2}|\d{4,})$", r"\1.\2", spelled)
    try:
        return float(spelled)
    except ValueError:
        return math.nan
