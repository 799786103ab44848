"""Labels that do not mean what they spell: marks for "no label", and one number written in two ways.

`--literal_labels` turns all of this off. A label that a model was trained with is always a class.
"""

import collections
import re
from collections.abc import Collection, Sequence

from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.inputs.examples import Example
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables.rows import Table

# What R, pandas, SQL and Excel write for a missing value.
_MISSING = {
    *("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N"),
    *("#N/A", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
}
# These are common names of classes too, so they count only where every other label is a number.
_MISSING_AMONG_NUMBERS = {"None", "none", "na", "?", "-", "."}

_WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.0+([eE]\+00?)?)?")  # also 1.0, and NumPy's 1.000e+00


def canonical(label: str) -> str:
    """One spelling for "1" and "1.0", and one for "True" and "TRUE". "007" and "1.10" stay as they are."""
    if number := _WHOLE_NUMBER.fullmatch(label):
        return number[1]
    return label.lower() if label.lower() in ("true", "false") else label


def _whole_numbers(labels: Collection[str]) -> list[int] | None:
    """The labels as numbers, or None unless they all are whole numbers."""
    if not labels or not all(map(_WHOLE_NUMBER.fullmatch, labels)):
        return None
    return [int(canonical(label)) for label in labels]


def _missing_marks(labels: Collection[str]) -> set[str]:
    marks = _MISSING.intersection(labels)
    if _whole_numbers(set(labels) - _MISSING - _MISSING_AMONG_NUMBERS):
        marks |= _MISSING_AMONG_NUMBERS.intersection(labels)
    return marks


def _minus_ones(labels: Collection[str]) -> set[str]:
    return {label for label in labels if canonical(label) == "-1"}


def _minus_one_marks_no_label(labels: Collection[str]) -> bool:
    """-1 beside 0, 1, 2 is Hugging Face's mark. Beside just 1, or 0 and 1, or -2, it is a point on a scale."""
    others = _whole_numbers(set(labels) - _minus_ones(labels))
    return others is not None and min(others) in (0, 1) and max(others) >= 2


def refuse_unlabelled_rows(
    examples: Sequence[Example], classes: Sequence[str] | None, table: Table, settings: FileSettings
) -> None:
    """Stops at a row whose label only marks it as having none, just as an empty label stops the reader.

    Args:
        examples: The table's rows.
        classes: The classes that are known from training, or None if these rows define them.
        table: Where the rows come from.
        settings: The command's settings.
    """
    labels = {str(example.label) for example in examples}
    if classes is None:
        marks = _missing_marks(labels)
        if _minus_one_marks_no_label(labels - marks):
            marks |= _minus_ones(labels)
    else:
        marks = _missing_marks(labels | set(classes)) - set(classes)
        if not _minus_ones(classes):
            marks |= _minus_ones(labels)
    marked = [example for example in examples if example.label in marks]
    if not marked:
        return

    first = marked[0]
    meaning = "marks a missing label"
    if canonical(str(first.label)) == "-1":
        others = sorted(labels - marks, key=lambda label: (len(label), label)) if classes is None else classes
        meaning = f"beside {some(others, 4)} marks unlabelled rows"
    if len(marked) == len(examples):
        remedy = "No row has a label, so this file can be given to `predict`, but not trained on or scored."
    else:
        remedy = f"Give such rows a label or remove them ({len(marked):,} of {len(examples):,})."
    if classes is None:
        remedy += " If it is a class, pass --literal_labels."
    raise UserError(f"{table.place(first.line)}: '{first.label}' {meaning}. {remedy}")


def blank_missing_marks(
    examples: list[Example], classes: Sequence[str] | None, table: Table, settings: FileSettings
) -> list[Example]:
    """For rows with any number of labels, where an empty cell is allowed: NA becomes an empty cell."""
    marks = _MISSING.difference(classes or ())
    marked = [example for example in examples if example.label in marks]
    if not marked:
        return examples
    log.info(
        "%s: '%s' is read as no labels, in %d row(s). If it is a class, pass --literal_labels.",
        table.place(marked[0].line),
        marked[0].label,
        len(marked),
    )
    return [example._replace(label="") if example.label in marks else example for example in examples]


def merge_spellings(examples: list[Example], table: Table, settings: FileSettings) -> list[Example]:
    """Gives each class of a training file one spelling: the commonest of "1" and "1.0"."""
    counts = collections.Counter(str(example.label) for example in examples)
    spellings = collections.defaultdict(list)
    for label, _ in counts.most_common():
        spellings[canonical(label)].append(label)
    merged = [" and ".join(alike) for alike in spellings.values() if len(alike) > 1]
    if not merged:
        return examples
    log.info(
        "%s: the labels %s are read as one class. To keep them apart, pass --literal_labels.",
        table.path,
        some(merged, 3),
    )
    return respell(examples, [alike[0] for alike in spellings.values()])


def respell(examples: list[Example], classes: Sequence[str]) -> list[Example]:
    """Spells each label as its class is spelled, so that "0" in a test file is the "0.0" of training."""
    aliases = other_spellings({str(example.label) for example in examples}, classes)
    return [
        example._replace(label=aliases[example.label]) if example.label in aliases else example for example in examples
    ]


def other_spellings(labels: Collection[str], classes: Collection[str]) -> dict[str | None, str]:
    """For each label that is no class, but is another spelling of exactly one: that class."""
    classes_by_spelling = collections.defaultdict(list)
    for name in classes:
        classes_by_spelling[canonical(name)].append(name)
    aliases: dict[str | None, str] = {}
    for label in set(labels) - set(classes):
        alike = classes_by_spelling.get(canonical(label), [])
        if len(alike) == 1:
            aliases[label] = alike[0]
    return aliases


def refuse_scoring_marks(examples: Sequence[Example], classes: Sequence[str], table: Table) -> None:
    """A model may have learned -1 as a class. Its score on a file of nothing but -1 then means nothing."""
    labels = {str(example.label) for example in examples}
    if labels == _minus_ones(classes) and _minus_one_marks_no_label(classes):
        raise UserError(
            f"{table.path}: every label is -1, which marks unlabelled rows, so give the file to `predict`. "
            "If the model's class -1 is meant, pass --literal_labels."
        )
