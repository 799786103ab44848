"""Refuses a label column that would train, but that does not hold what the command takes it for.

`--literal_labels` says that the labels are meant as they stand, and skips all of these checks.
"""

import math
import re
import statistics
import unicodedata
from collections.abc import Collection, Sequence
from typing import NoReturn

from bert_zoo import scripts
from bert_zoo.errors import UserError, shorten, some
from bert_zoo.inputs import label_parsing
from bert_zoo.inputs.examples import Example, ExampleFile
from bert_zoo.inputs.layouts import python_lists
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import column_names

_FEW_CLASSES = 20
_MOST_SINGLE_ROW_CLASSES = 1000
_TOTAL = re.compile(r"\W*((grand |sub)?totals?|sum|count|average|mean|summe|gesamt|合计|总计|合計)?\W*", re.IGNORECASE)


def _refuse(place: str, cause: str, otherwise: str, settings: FileSettings) -> NoReturn:
    raise UserError(f"{place}: {cause} If {otherwise}, pass --literal_labels.")


def check_classes(examples: Sequence[Example], file: ExampleFile, settings: FileSettings) -> None:
    """Checks the labels of a training file that has one class in each row."""
    first_lines = {str(example.label): example.line for example in reversed(examples)}
    labels = list(dict.fromkeys(str(example.label) for example in examples))
    if len(labels) > _FEW_CLASSES and 2 * len(labels) > len(examples) and not _name_classes(labels, examples, file):
        cause = (
            f"{len(labels):,} different labels in {len(examples):,} rows ({some(map(shorten, labels), 3)}) do not "
            "look like classes. Check --label_column, or give `finetune` --regression or --multi_label."
        )
        _refuse(file.path, cause, "they are classes", settings)
    check_names(labels, file.path, settings)

    with_text = {example.label for example in examples if "".join(example.texts).strip()}
    for label in labels:
        place = file.table.place(first_lines[label])
        if _is_several(label, first_lines):
            cause = f"'{shorten(label)}' is several labels; a row can have only one, unless --multi_label is given."
            _refuse(place, cause, "it is one class", settings)
        if label not in with_text and len(with_text) > 1:
            cause = f"no row with the label '{shorten(label)}' has a text. If it is a total or a note, remove it."
            _refuse(place, cause, "it is a class", settings)


def _is_several(label: str, labels: Collection[str]) -> bool:
    parts = [part.strip() for part in re.split(f"[{label_parsing.SEPARATORS}#]", label)]
    if len(parts) > 1 and all(part in labels for part in parts):
        return True
    is_joined = re.search(r"\w[|;]\w|[^\W\d],\w|\w,[^\W\d]", label) is not None  # but not 1,000 or "Food, drink"
    return is_joined or isinstance(python_lists.parsed(label), list)


def _name_classes(labels: Sequence[str], examples: Sequence[Example], file: ExampleFile) -> bool:
    """Whether labels that hardly repeat are the classes of few-shot data, and not ids, scores or free text."""
    repeat = 10 * len(labels) < 9 * len(examples)
    is_named_label = bool(file.names) and not column_names.words(file.names[-1]).isdisjoint(column_names.CLASS_WORDS)
    if not repeat and len(labels) > _MOST_SINGLE_ROW_CLASSES:
        return False

    numbers = [label_parsing.number(label) for label in labels]
    if all(map(math.isfinite, numbers)):  # classes are numbered from 0 or 1, with few gaps
        is_count = all(map(float.is_integer, numbers)) and min(numbers) >= 0 and max(numbers) <= 1.25 * len(labels)
        return is_count and (repeat or is_named_label)

    # Ids, dates, links and addresses have many digits or such marks. A class may have a number, as `intent_12` has.
    id_pattern = r"(\d\D*){4}|://|@" if repeat or is_named_label else r"\d|://|@"
    if 2 * sum(re.search(id_pattern, label[:200]) is not None for label in labels) > len(labels):
        return False

    words = statistics.median(map(_word_count, labels))
    is_longer_than_text = words > statistics.median(_word_count(example.texts[0]) for example in examples)
    return words <= 3 or (words <= 8 and (repeat or is_named_label) and not is_longer_than_text)


def _word_count(text: str) -> int:
    """Thai, Japanese and Chinese leave no spaces, so there two characters count as a word."""
    return len(re.findall(rf"[{scripts.WITHOUT_SPACES}]{{1,2}}|[^\s{scripts.WITHOUT_SPACES}]+", text[:500]))


def check_names(labels: Collection[str], path: str, settings: FileSettings) -> None:
    """Checks the names of the classes, or of the types of entity, that a training file defines."""
    numbers = [label_parsing.number(label) for label in labels]
    if len(numbers) > 2 and all(map(math.isfinite, numbers)) and not all(map(float.is_integer, numbers)):
        cause = f"the labels are numbers with fractions ({some(labels, 3)}). For scores, use `finetune --regression`."
        _refuse(path, cause, "they are classes", settings)

    first_spellings: dict[str, str] = {}
    for label in labels:
        folded = " ".join(unicodedata.normalize("NFKC", label).casefold().replace("\u200b", "").split()).rstrip(".。")
        first = first_spellings.setdefault(folded, label)
        if first != label:
            cause = f"the labels {shorten(first)!r} and {shorten(label)!r} look alike. Spell each class in one way."
            _refuse(path, cause, "they are different classes", settings)


def refuse_a_total(examples: Sequence[Example], file: ExampleFile, settings: FileSettings) -> None:
    """Stops at a last row that sums up the others, as a spreadsheet's often does."""
    *others, last = [label_parsing.number(str(example.label)) for example in examples]
    if len(others) < 2 or not math.isfinite(last) or last in others:
        return
    is_sum = len(others) >= 5 and sum(map(bool, others)) > 2 and math.isclose(last, sum(others), rel_tol=1e-4)
    if is_sum or _TOTAL.fullmatch(" ".join(examples[-1].texts)[:100]):
        cause = f"this last row looks like a total, with the label {shorten(examples[-1].label)}. Remove it."
        _refuse(file.table.place(examples[-1].line), cause, "it is an example", settings)
