"""Turns the label cells of a table into classes, sets of classes or scores."""

import ast
import collections
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

import numpy as np

from bert_zoo.console import log
from bert_zoo.errors import UserError, shorten, some
from bert_zoo.inputs import label_spellings
from bert_zoo.inputs.examples import LISTED, Example

MAX_CLASSES = 10_000
SEPARATORS = "|;,，、"

Place = Callable[[int], str]  # from a row's line to its place in a message, such as "train.csv, line 3"

_MAX_LIST_CHARACTERS = 100_000


def class_labels(examples: Sequence[Example], path: str, place: Place) -> list[str]:
    """The classes of a training file, in numeric order if they are whole numbers and else alphabetically."""
    labels = dict.fromkeys(str(example.label) for example in examples)
    for label in labels:
        parts = [part.strip() for part in re.split(f"[{SEPARATORS}]", label)]
        if len(parts) > 1 and all(part in labels for part in parts):
            line = next(example.line for example in examples if example.label == label)
            raise UserError(
                f"{place(line)}: '{shorten(label)}' is several labels; a row can have only one, "
                "unless `finetune` is given --multi_label."
            )
    shown = some(map(shorten, labels), 3)
    if len(labels) > 20 and 2 * len(labels) > len(examples):
        raise UserError(
            f"{path}: {len(labels):,} different labels in {len(examples):,} rows ({shown}) do not "
            "look like classes. Check --label_column, or give `finetune` --regression or --multi_label."
        )

    joined = [label for label in labels if re.search(r"\w[|;,]\w", label) or _literal_list(label)]
    if _look_like_scores(labels):
        message = (
            "%s: the labels are numbers (%s), read as %d classes. If they are scores, use `finetune --regression`."
        )
        log.warning(message, path, shown, len(labels))
    elif joined:
        message = "%s: '%s' counts as one class. `finetune --multi_label` would split it."
        log.warning(message, path, shorten(joined[0]))
    return _checked_and_ordered(labels, path)


def _look_like_scores(labels: Collection[str]) -> bool:
    """Whether there are several labels, all numbers, and some with a fraction."""
    numbers = [_number(label) for label in labels]
    return len(numbers) > 2 and all(map(math.isfinite, numbers)) and not all(map(float.is_integer, numbers))


def _checked_and_ordered(labels: Collection[str], path: str) -> list[str]:
    if len(labels) < 2:
        raise UserError(f"{path}: every row has the label '{shorten(next(iter(labels), ''))}'; two or more are needed.")
    if len(labels) > MAX_CLASSES:
        raise UserError(f"{path}: {len(labels):,} different labels, but there may be {MAX_CLASSES:,}.")

    spellings = collections.defaultdict(list)
    for label in labels:
        folded = unicodedata.normalize("NFKC", label).casefold().rstrip(".。")
        spellings[folded].append(label)
    look_alikes = [some(map(shorten, alike)) for alike in spellings.values() if len(alike) > 1]
    for alike in look_alikes[:3]:
        message = "%s: the labels %s look alike, but count as different classes. If they are one, spell them the same."
        log.warning(message, path, alike)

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


def separator_of(examples: Sequence[Example]) -> str:
    """The first of `SEPARATORS` that stands between labels anywhere in the file."""
    characters: set[str] = set()
    for cell in {str(example.label) for example in examples}:
        if LISTED not in cell and _literal_list(cell) is None:
            characters.update(cell)
    return next((separator for separator in SEPARATORS if separator in characters), SEPARATORS[0])


def _split(cell: str, separator: str) -> list[str]:
    """The labels in one cell."""
    if LISTED in cell:
        parts = cell.split(LISTED)
    elif (items := _literal_list(cell)) is not None:
        parts = [str(item) for item in items]
    else:
        parts = cell.split(separator)
    return [part.strip() for part in parts if part.strip()]


def _literal_list(cell: str) -> list[object] | None:
    """The items of a list as pandas writes it into a CSV cell, or None if the cell is no such list."""
    if not (cell.startswith("[") and cell.endswith("]")) or len(cell) > _MAX_LIST_CHARACTERS:
        return None
    try:
        return list(ast.literal_eval(cell))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def set_labels(examples: Sequence[Example], separator: str, path: str) -> list[str]:
    """The classes of a training file whose rows have any number of labels."""
    labels = {label for example in examples for label in _split(str(example.label), separator)}
    return _checked_and_ordered(labels, path)


def label_sets(examples: Sequence[Example], labels: Sequence[str], separator: str, place: Place) -> np.ndarray:
    """[rows, classes], with 1 where the row has that label."""
    ids = {label: index for index, label in enumerate(labels)}
    labels_by_row = [_split(str(example.label), separator) for example in examples]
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
        value = _number(str(example.label))
        if math.isnan(value) or abs(value) >= 1e30:
            label = shorten(example.label)
            raise UserError(f"{place(example.line)}: the score '{label}' is not a number such as 1234.5.")
        values.append(value)
    if len(values) > 5 and values[-1] != 0 and math.isclose(values[-1], sum(values[:-1]), rel_tol=1e-4):
        message = "%s: the last score is the sum of the others. If that row is a total, remove it."
        log.warning(message, place(examples[-1].line))
    return values


def _number(label: str) -> float:
    """The number that `label` spells, or NaN."""
    spelled = unicodedata.normalize("NFKC", label).replace("−", "-")
    # A comma before exactly three digits could be a decimal one or part of 1,000, and is refused.
    spelled = re.sub(r"^([-+]?\d+),(\d{1,2}|\d{4,})$", r"\1.\2", spelled)
    try:
        return float(spelled)
    except ValueError:
        return math.nan
