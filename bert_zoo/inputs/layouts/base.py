"""What a layout is given, and what it gives back."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from bert_zoo.tables.column_names import plain
from bert_zoo.tables.rows import MOST_TITLE_ROWS, Table, is_blank

Record = dict[str, Any]  # a row's cells by their columns' names
Convert = Callable[[Record], Record]

_FIRST = 100
_USUAL_NAMES = {"text", "label", "annotation_id"}


class LeftOut(Exception):
    """Raised for a row that is no example. The message follows a count, as in "3 rejected rows"."""


class Wanted(NamedTuple):
    """What a command needs of each row.

    Attributes:
        labels: The kind of label, or None if it needs only the texts.
        label_column: The value of `--label_column`.
        literal: The value of `--literal_labels`.
    """

    labels: Literal["classes", "entities"] | None
    label_column: str | None = None
    literal: bool = False


class Records:
    """Iterates over a table's lines and records, any number of times.

    Attributes:
        table: The table. If it stores no names for its columns, those of a usual header are taken, in lower case.
        first: Its first records, by which a layout is recognised. There are none if the columns have no names.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        rows = (row for row in table.rows() if not is_blank(row.cells))
        if table.keys is None:
            top_rows = itertools.islice(rows, MOST_TITLE_ROWS)
            header = next((row for row in top_rows if not _USUAL_NAMES.isdisjoint(map(plain, row.cells))), None)
            if header:
                self.table = table.below(header._replace(cells=[plain(cell) for cell in header.cells]))
        keys = self.table.keys
        self.first = (
            [dict(zip(keys, row.cells, strict=False)) for row in itertools.islice(rows, _FIRST)] if keys else []
        )

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        for line, cells in self.table.rows():
            if not is_blank(cells):
                yield line, dict(zip(self.table.keys or (), cells, strict=True))


class LabelCells(NamedTuple):
    """The first cells of a label column that are not empty, and any names that the file has for its numbers."""

    first: list[Any]
    class_names: Sequence[str] | None


class LabelLayout(NamedTuple):
    """How to read a label column.

    Attributes:
        convert: Gives a cell's label, or the list of its labels.
        only_renames: Whether the cells as they stand name the same classes, so that a model may know them by those.
        classes: All classes in order, if the layout fixes them.
    """

    convert: Callable[[Any], Any]
    only_renames: bool = True
    classes: Sequence[str] = ()


class Sentence(NamedTuple):
    """Words that are split already.

    Attributes:
        words: The words.
        tags: A tag for each word, or none if no labels are read.
        lines: The line that each word stands on. There is one even if there is no word.
        id: The file's name for the sentence, or None.
    """

    words: list[str]
    tags: list[str]
    lines: list[int]
    id: Any = None


class Glued(str):
    """A word that no space follows."""

    __slots__ = ()
