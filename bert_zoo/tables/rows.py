"""`Table`, the one form that every format is read into."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from bert_zoo.errors import UserError

T = TypeVar("T")

MAX_COLUMNS = 20_000
MAX_NESTING = 100  # of lists and dicts inside one row

# The delimiter, the header and the columns are worked out from a file's first rows.
SAMPLE_ROWS = 2000
SAMPLE_CHARACTERS = 50_000_000
MOST_TITLE_ROWS = 10  # above a header

Format = Literal[
    "delimited", "lines", "json_lines", "json_array", "fasttext", "conll", "parquet", "arrow", "excel", "folder",
    "memory", "rewritten",
]  # fmt: skip
_UNITS = {"parquet": "row", "arrow": "row", "excel": "row", "memory": "row", "folder": "file"}


class Spelled(str):
    """A number or a boolean as JSON spells it. It is read as any other text is, and `typed` gives its value back."""

    __slots__ = ()


class Shown(str):
    """A number as a spreadsheet shows it, such as 00007. `stored` is the number alone."""

    stored: str


class Unreadable(str):
    """A cell whose value cannot be known. That is an error, with this `cause`, only if its column is used."""

    cause: str


def unreadable(text: str, cause: str) -> Unreadable:
    cell = Unreadable(text)
    cell.cause = cause
    return cell


class Row(NamedTuple):
    """One row of a table. A cell is a string, None, or a list or dict of such values."""

    line: int  # the line that it starts on; in a format without lines, its number
    cells: list[Any]


@dataclasses.dataclass(frozen=True)
class Table:
    """An opened file, folder or DataFrame.

    Attributes:
        path: Its name in messages.
        format: What it was found to be.
        rows: Starts a new pass over every row, blank rows and any header included.
        keys: The columns' names, in formats that store them apart from the rows. Otherwise a row may be a header.
        delimiter: The character between the columns of a delimited file.
        quoted: Whether a delimited file uses quotes as CSV does.
        encoding: The encoding of a text file.
        delimiter_in_doubt: Whether the delimiter was a guess, and might be the punctuation of one column.
        class_names: For each column that holds the numbers of classes, the names that the file gives them.
        counted_in: What `Row.line` counts, where the format does not tell.
    """

    path: str
    format: Format
    rows: Callable[[], Iterator[Row]]
    keys: list[str] | None = None
    delimiter: str | None = None
    quoted: bool = False
    encoding: str | None = None
    delimiter_in_doubt: bool = False
    class_names: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    counted_in: str | None = None

    @property
    def unit(self) -> str:
        """What `Row.line` counts."""
        return self.counted_in or _UNITS.get(self.format, "line")

    def place(self, line: int) -> str:
        """Where a row is, for messages: "train.csv, line 3"."""
        return f"{self.path}, {self.unit} {line}"

    def rewritten(self) -> "Table":
        """This table, marked as one whose rows a layout changes, so that no command copies them from the file.

        The items of a JSON array may all stand on one line, so they get their numbers instead.
        """
        if self.format != "json_array":
            return dataclasses.replace(self, format="rewritten", counted_in=self.unit)

        def numbered_rows() -> Iterator[Row]:
            return (Row(number, row.cells) for number, row in enumerate(self.rows(), 1))

        return dataclasses.replace(self, format="rewritten", counted_in="item", rows=numbered_rows)

    def below(self, header: Row) -> "Table":
        """The rows below `header`, with its cells as the keys. Each row is as wide as it."""
        keys = [cell.strip() for cell in header.cells]

        def rows() -> Iterator[Row]:
            for line, cells in self.rows():
                if line <= header.line:
                    continue
                is_short = len(cells) < len(keys) and not is_blank(cells)
                if is_short or not is_blank(cells[len(keys) :]):
                    raise UserError(f"{self.place(line)}: {len(cells)} column(s), where the header has {len(keys)}.")
                yield Row(line, [*cells, *[""] * len(keys)][: len(keys)])

        return dataclasses.replace(self, rows=rows, keys=keys)


def typed(cell: Any) -> Any:
    """A cell as JSON has it: a number or a boolean is one again, also inside a list or a dict."""
    if isinstance(cell, list):
        return [typed(item) for item in cell]
    if isinstance(cell, dict):
        return {key: typed(item) for key, item in cell.items()}
    if not isinstance(cell, Spelled):
        return str(cell) if isinstance(cell, str) else cell
    try:
        value = json.loads(cell)
    except ValueError:  # an infinity, or a number with thousands of digits
        return str(cell)
    return str(cell) if isinstance(value, float) and math.isinf(value) else value


def is_blank(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)


def take_sample(items: Iterable[T], size_of: Callable[[T], int]) -> list[T]:
    """The first `SAMPLE_ROWS` items, or fewer if they hold `SAMPLE_CHARACTERS` by then."""
    sample = []
    size = 0
    for item in items:
        sample.append(item)
        size += size_of(item)
        if len(sample) == SAMPLE_ROWS or size >= SAMPLE_CHARACTERS:
            break
    return sample


def collect_keys(records: Iterable[Iterable[Any]], name: str) -> list[Any]:
    """Every key that any of the dicts has, in the order of first use."""
    keys: dict[Any, None] = {}
    for record in records:
        keys.update(dict.fromkeys(record))
        check_width(len(keys), name)
    return list(keys)


def check_width(width: int, name: str) -> None:
    if width > MAX_COLUMNS:
        raise UserError(f"{name}: it has over {MAX_COLUMNS:,} columns. Each example must be a row of its own.")
