"""A user's file as a stream of examples, and the checks on their labels."""

import collections
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.inputs.columns import find_columns
from bert_zoo.inputs.table import Table, is_blank, open_table
from bert_zoo.settings import FileSettings

MAX_CLASSES = 10_000

_SURROGATE = re.compile("[\ud800-\udfff]")


class Example(NamedTuple):
    texts: tuple[str, ...]
    label: str | None = None
    line: int = 0


class ExampleFile:
    """Iterates over a file's examples in order. A row is never dropped or merged without a word.

    `texts` is how many texts each row must give, if that is fixed. `hints` are the column names that the model
    was trained with, texts first.
    """

    def __init__(
        self,
        source: str | Table,
        settings: FileSettings,
        labelled: bool,
        texts: int | None = None,
        hints: Sequence[str] = (),
    ) -> None:
        if isinstance(source, str):
            source = open_table(source, settings.encoding, settings.delimiter, need_columns=labelled)
        self.table, self.path = source, source.path
        self.columns = find_columns(self.table, settings, labelled, texts, hints)
        self.used = [*self.columns.texts, *([] if self.columns.label is None else [self.columns.label])]
        self.names = [self.columns.names[index] for index in self.used] if self.columns.names else []
        self._reported = False

    def __iter__(self) -> Iterator[Example]:
        count = blank = pending = 0
        for line, cells in self.table.rows():
            if line < self.columns.first_line:
                continue
            # A lone pair of quotes in a CSV file is an empty text, where an empty line has no cells at all.
            if is_blank(cells) and not (self.table.keys or (cells == [""] and self.table.delimiter == ",")):
                pending += 1  # blank lines at the end of a file are not worth a word
                continue
            count, blank, pending = count + 1, blank + pending, 0
            yield self._example(line, cells)
        if not self._reported:
            self._report(count, blank)

    def _report(self, count: int, blank: int) -> None:
        self._reported = True
        roles = ("text", "pair", "label") if len(self.columns.texts) == 2 else ("text", "label")
        where = ", ".join(f"{r} in {self.columns.describe(i)}" for r, i in zip(roles, self.used, strict=False))
        above = f", from line {self.columns.first_line}" if self.columns.first_line > 2 else ""
        log.info("%s: %s rows%s; %s.", self.path, f"{count:,}", above, where)
        if blank:
            log.warning("%s: skipped %d blank row(s).", self.path, blank)

    def _example(self, line: int, cells: list[Any]) -> Example:
        width, place = self.columns.width, f"{self.path}, line {line}"
        if len(cells) <= max(self.used) or not is_blank(cells[width:]):
            raise UserError(
                f"{place}: {len(cells)} column(s), where the first row has {width}. Quote any cell that holds "
                f"{self.table.delimiter!r}, or name the right --delimiter."
            )
        values = [self._cell(cells[index], index, place) for index in self.used]
        if self.columns.label is None:
            return Example(tuple(values), None, line)
        if not values[-1].strip():
            raise UserError(f"{place}: the label is empty. Give the row one, or remove it.")
        if self.names and [value.strip() for value in values] == self.names:
            raise UserError(f"{place}: the header comes again. Remove that line.")
        return Example(tuple(values[:-1]), values[-1].strip(), line)

    def _cell(self, value: Any, index: int, place: str) -> str:
        if not isinstance(value, str):
            cause = "is missing or null" if value is None else "holds several values, but must hold one"
            raise UserError(f"{place}: {self.columns.describe(index)} {cause}.")
        return whole_characters(value)


def whole_characters(text: str) -> str:
    """Replaces half of an emoji, which JSON and Python can spell but UTF-8 cannot, by U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)


def class_labels(examples: Sequence[Example], path: str) -> list[str]:
    """The labels of a training file, in numeric order if they are whole numbers and else alphabetically."""
    counts = collections.Counter(str(example.label) for example in examples)
    if len(counts) < 2:
        raise UserError(f"{path}: every row has the label '{next(iter(counts))}'; two or more are needed.")
    if len(counts) > MAX_CLASSES or (len(counts) > 20 and 2 * len(counts) > len(examples)):
        raise UserError(
            f"{path}: {len(counts):,} different labels in {len(examples):,} rows ({some(counts, 3)}) do not "
            f"look like classes, of which there may be {MAX_CLASSES:,}. Check --label_column."
        )
    for label in counts:
        parts = [part.strip() for part in re.split("[,;|]", label)]
        if len(parts) > 1 and all(part in counts for part in parts):
            line = next(example.line for example in examples if example.label == label)
            raise UserError(f"{path}, line {line}: '{label}' is several labels; a row can have only one.")
    spellings = collections.defaultdict(list)
    for label in counts:
        spellings[unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".。")].append(label)
    for alike in (alike for alike in spellings.values() if len(alike) > 1):
        log.warning("%s: the labels %s look alike, but count as different classes.", path, some(alike))
    numeric = all(re.fullmatch("-?[0-9]{1,18}", label) for label in counts)
    return sorted(counts, key=lambda label: (int(label) if numeric else 0, label))


def label_ids(examples: Sequence[Example], labels: Sequence[str], path: str) -> list[int]:
    ids = {label: index for index, label in enumerate(labels)}
    for example in examples:
        if example.label not in ids:
            raise UserError(
                f"{path}, line {example.line}: the label '{example.label}' is not one of {some(labels, 20)}."
            )
    return [ids[str(example.label)] for example in examples]


def scores(examples: Sequence[Example], path: str) -> list[float]:
    found = []
    for example in examples:
        try:
            found.append(float(str(example.label)))
        except ValueError:
            found.append(math.nan)
        if not math.isfinite(found[-1]):
            raise UserError(f"{path}, line {example.line}: the score '{example.label}' is not a number.")
    return found
