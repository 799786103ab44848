"""A user's table as a stream of examples."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, shorten, suggest
from bert_zoo.fileio.memory_table import MemoryTable, TableSource
from bert_zoo.inputs import layouts, understood
from bert_zoo.inputs.layouts.base import Wanted
from bert_zoo.settings.commands import FileSettings, TrainingSettings
from bert_zoo.tables.column_names import TEXT_NAMES
from bert_zoo.tables.columns import find_columns
from bert_zoo.tables.rows import Row, Shown, Table, Unreadable, is_blank, typed
from bert_zoo.tables.table import open_table

LISTED = "\x00"  # ends each of a row's labels, where the file itself keeps them apart

_YES = ("1", "1.0", "true", "yes")
_NO = ("0", "0.0", "false", "no", "")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Example(NamedTuple):
    """One text or a pair of texts, with its label as the file spells it."""

    texts: tuple[str, ...]
    label: str | None = None
    line: int = 0  # where its row starts; see `Row.line`


class ExampleFile:
    """Iterates over a table's examples in order, any number of times.

    A text that is read to be answered keeps its own line ends, so that offsets fit it. Rows to learn from are cleaned.

    Args:
        source: A path, rows in memory, or a table that is open already.
        settings: The flags that describe it.
        labelled: Whether each row must have a label.
        texts: How many texts each row must give, or None if either one or two will do.
        hints: The names of the columns that a model was trained with: its texts, and then its label.
        several: Whether a row has any number of labels. They stand in one cell, or as a 0 or 1 in each of the
            columns that `--label_column` lists.
        is_corpus: Whether the rows are documents. A missing text then counts as empty, and nothing is logged.

    Attributes:
        path: The table's name in messages.
        columns: Where the texts and the label are.
        used: The indices of the text columns, and then of the label column.
        names: The names of those columns, if the table has names. A model stores them.
        indicators: The names of the columns of 0 and 1, if the labels are written that way.
        classes: All classes in order, if each row has a 0 or 1 for every one.
    """

    def __init__(
        self,
        source: TableSource | Table,
        settings: FileSettings,
        labelled: bool,
        texts: int | None = None,
        hints: Sequence[str] = (),
        several: bool = False,
        is_corpus: bool = False,
    ) -> None:
        if not isinstance(source, Table):
            source = open_table(source, settings.encoding, settings.delimiter, labelled, sheet=settings.sheet)
        self._is_literal = bool(settings.literal_labels)
        wanted = Wanted("classes" if labelled else None, settings.label_column, self._is_literal)
        self.table = layouts.with_plain_rows(source, wanted)
        self.path = source.path
        self.several = several
        self._is_corpus = is_corpus
        self._should_report = not is_corpus
        self._is_for_training = isinstance(settings, TrainingSettings)
        is_answered = not (labelled or is_corpus or self._is_for_training)
        self._drops_carriage_returns = not is_answered and source.format in ("delimited", "excel", "folder")

        label_names = settings.label_column or (hints[-1] if hints else "")
        self.indicators: list[str] = []
        if several and "," in label_names:
            self.indicators = [name.strip() for name in label_names.split(",")]
            settings = dataclasses.replace(settings, label_column=self.indicators[0])
        self.columns = find_columns(self.table, settings, labelled, texts, hints)
        self._indicator_columns = [self._column_named(name) for name in self.indicators]

        self.used = list(self.columns.texts)
        if self.columns.label is not None:
            self.used.append(self.columns.label)
        self.names = [self.columns.names[index] for index in self.used] if self.columns.names else []
        if self.indicators:
            self.names[-1] = label_names
        self._least_width = 1 + max(self.used + self._indicator_columns)

        self.classes = list(self.indicators)
        self._stored_table = self.table
        if self.columns.label is not None and not self.indicators and not self._is_literal:
            self.table, layout = layouts.with_plain_labels(self.table, self.columns.label, self.columns.first_line)
            if layout and not layout.only_renames:
                self._stored_table, self.classes = self.table, list(layout.classes)

    def with_stored_labels(self) -> "ExampleFile":
        """The same rows with each class as the file stores it, such as by its number in place of its name."""
        stored = copy.copy(self)
        stored.table, stored._is_literal = self._stored_table, True
        return stored

    def __iter__(self) -> Iterator[Example]:
        return (example for example, _ in self.with_cells())

    def with_cells(self) -> Iterator[tuple[Example, list[Any]]]:
        """Each example beside all the cells of its row."""
        first = None
        example_count = 0
        skipped_count = 0
        blank_run = 0  # blank rows at the end of a file are not worth a mention
        for row in self.table.rows():
            if row.line < self.columns.first_line:
                continue
            if self._is_blank_row(row):
                blank_run += 1
                continue
            example_count += 1
            skipped_count += blank_run
            blank_run = 0
            example = self.example_of(row)
            first = first or example
            yield example, row.cells
        if self._should_report:
            self._should_report = False
            self._report(first, example_count, skipped_count)

    def records(self) -> Iterator[dict[str, Any]]:
        """Each example's whole row, by column name. Columns with no names are named for their roles.

        Numbers, booleans, lists and objects have their own types, in formats that have types.
        """
        keys = self._record_keys()
        for _, cells in self.with_cells():
            yield dict(zip(keys, map(typed, cells), strict=False))

    @property
    def label_key(self) -> str:
        """The label's key in `records`."""
        return self._record_keys()[self.used[-1]]

    def _record_keys(self) -> list[str]:
        roles = dict(zip(self.columns.texts, TEXT_NAMES, strict=False))
        if self.columns.label is not None:
            roles[self.columns.label] = "label"
        names = self.columns.names or [roles.get(index, "") for index in range(self.columns.width)]
        keys: list[str] = []
        for index, name in enumerate(names):
            keys.append(name if name and name not in keys else f"column_{index}")
        return keys

    def _column_named(self, name: str) -> int:
        names = self.columns.names or []
        if name not in names:
            raise UserError(f"{self.path}: it has no label column '{name}'. {suggest(name, names)}")
        return names.index(name)

    def _is_blank_row(self, row: Row) -> bool:
        if self.table.keys is not None:  # an object or a DataFrame's row is an example even if it is empty
            return False
        # A lone pair of quotes in a CSV file is an empty text, where an empty line has no cells at all.
        is_empty_text = row.cells == [""] and self.table.delimiter == ","
        return is_blank(row.cells) and not is_empty_text

    def _report(self, first: Example | None, example_count: int, skipped_count: int) -> None:
        roles = ("text", "pair", "label") if len(self.columns.texts) == 2 else ("text", "label")
        places = [f"{role} in {self.columns.describe(index)}" for role, index in zip(roles, self.used, strict=False)]
        log.info("%s: %s rows; %s.", self.path, f"{example_count:,}", ", ".join(places))
        if (title_lines := self.columns.first_line - 2) > 0:
            log.info("%s: skipped %d line(s) above the header.", self.path, title_lines)
        if skipped_count:
            message = "%s: skipped %d blank row(s). Remove them if results must line up with the file's rows."
            log.warning(message, self.path, skipped_count)
        if first and self._is_for_training and self.columns.label is None:  # `Labelled` logs a row with its label
            understood.log_row(self.table.place(first.line), first.texts)

    def example_of(self, row: Row) -> Example:
        """The example in one of the table's rows."""
        self._check_width(row)
        texts = tuple(self._text(row, index) for index in self.columns.texts)
        if self.columns.label is None:
            return Example(texts, None, row.line)
        if self.several:
            return Example(texts, self._several_labels(row, self.columns.label), row.line)
        label = self._one_label(row, self.columns.label)
        if self.names and label == self.names[-1] and [text.strip() for text in texts] == self.names[:-1]:
            raise self._error(row, "the header comes again. Remove that line.")
        return Example(texts, label, row.line)

    def _check_width(self, row: Row) -> None:
        width = self.columns.width
        if len(row.cells) >= self._least_width and is_blank(row.cells[width:]):
            return
        advice = f"Quote any cell that holds {self.table.delimiter!r}"
        if not self._is_corpus:
            advice += ", or pass --delimiter=none" if width == 1 else ", or name the right --delimiter"
        raise self._error(row, f"{len(row.cells)} column(s), where the first row has {width}. {advice}.")

    def _text(self, row: Row, index: int) -> str:
        value = row.cells[index]
        if value is None and self._is_corpus:
            return ""
        text = self._string(value, row, index)
        return re.sub(r"(?<!\r)\r+\n", "\n", text) if self._drops_carriage_returns and "\r" in text else text

    def _one_label(self, row: Row, index: int) -> str:
        value = row.cells[index]
        if isinstance(value, list):  # labelling tools export a list even if a row can have only one label
            if len(value) > 1:
                cause = "holds several values, but must hold one, unless `finetune` is given --multi_label."
                raise self._error(row, f"{self.columns.describe(index)} {cause}")
            value = value[0] if value else ""
        label = self._string(value, row, index).strip()
        if not label:
            raise self._error(row, "the label is empty. Give the row one, or remove it.")
        return label

    def _several_labels(self, row: Row, index: int) -> str:
        """The label cell as it stands, or the labels each followed by `LISTED` if the table keeps them apart."""
        if self.indicators:
            columns = zip(self.indicators, self._indicator_columns, strict=True)
            labels = [name for name, column in columns if self._is_marked(row, name, column)]
        elif isinstance(row.cells[index], list):
            labels = [self._string(label, row, index) for label in row.cells[index]]
        else:
            return self._optional_string(row, index)
        return "".join(label + LISTED for label in labels)

    def _is_marked(self, row: Row, name: str, index: int) -> bool:
        mark = self._optional_string(row, index).lower()
        if mark not in _YES + _NO:
            raise self._error(row, f"'{name}' must be 0 or 1, but is '{shorten(mark)}'.")
        return mark in _YES

    def _optional_string(self, row: Row, index: int) -> str:
        """pandas turns an empty cell into a missing value. In JSON, a missing key is more likely a mistake."""
        if row.cells[index] is None and not self.table.format.startswith("json"):
            return ""
        return self._string(row.cells[index], row, index).strip()

    def _string(self, value: Any, row: Row, index: int) -> str:
        if isinstance(value, bool):  # inside a JSON list
            return "true" if value else "false"
        if isinstance(value, Shown) and self._is_literal and index == self.columns.label:
            return value.stored
        if isinstance(value, str) and not isinstance(value, Unreadable):
            return whole_characters(str(value))
        column = self.columns.describe(index)
        if isinstance(value, Unreadable):
            raise self._error(row, f"{column} {value.cause}")
        if value is None:
            raise self._error(row, f"{column} is missing or null. Fill it in, or remove the row.")
        raise self._error(row, f"{column} holds several values, but must hold one text. Each row is one example.")

    def _error(self, row: Row, cause: str) -> UserError:
        return UserError(f"{self.table.place(row.line)}: {cause}")


def from_memory(
    rows: Any,
    text_count: int | None,
    hints: Sequence[str] = (),
    text_column: str | int | None = None,
    pair_column: str | int | None = None,
) -> list[Example]:
    """An example for every row of a DataFrame or a list of dicts, in order, and with nothing logged.

    Args:
        rows: What was passed as `texts`.
        text_count: How many texts each row must give, or None if either one or two will do.
        hints: The names of the columns that the model was trained with.
        text_column: The name or number of the text's column. If None, it is detected.
        pair_column: The same for the second text.
    """
    if len(rows) == 0:
        return []
    settings = FileSettings(
        text_column=None if text_column is None else str(text_column),
        pair_column=None if pair_column is None else str(pair_column),
    )
    file = ExampleFile(MemoryTable(rows, "texts"), settings, labelled=False, texts=text_count, hints=hints)
    return [file.example_of(row) for row in file.table.rows()]


def whole_characters(text: str) -> str:
    """Replaces half of an emoji, which JSON and Python can spell but UTF-8 cannot, by U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
