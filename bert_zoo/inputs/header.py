"""Finds the header of a table whose format does not say whether it has one."""

import re
from typing import NamedTuple

from bert_zoo.errors import UserError, shorten, some
from bert_zoo.inputs.column_names import is_number, plain
from bert_zoo.inputs.rows import Row, Table

_MOST_TITLE_ROWS = 10


class UnclearHeader(UserError):
    """The first row could be a header or an example."""


class Header(NamedTuple):
    row_count: int  # how many rows of the sample are a title or the header
    names: list[str] | None  # None if there is no header, or if it only numbers the columns


class _Column(NamedTuple):
    top: str  # the cell that may be its name
    values: list[str]  # the cells below that


def find_header(table: Table, sample: list[Row], known_names: set[str], has_header: bool | None) -> Header:
    """Finds the header, and any title above it. Asks the user where that cannot be told.

    Args:
        table: The table.
        sample: Its first rows that are not blank.
        known_names: Names that a column is likely to have.
        has_header: The value of `--header`.
    """
    if has_header is False:
        return Header(0, None)
    if has_header is None and table.format != "lines" and _is_numbered_header(sample):
        return Header(1, None)
    title_rows = _count_title_rows(table, sample, known_names, has_header)
    if has_header or _starts_with_header(table, sample[title_rows:], known_names):
        return Header(title_rows + 1, [cell.strip() for cell in sample[title_rows].cells])
    return Header(0, None)


def _columns(sample: list[Row]) -> list[_Column]:
    columns = []
    for index, top in enumerate(sample[0].cells):
        values = [cells[index].strip() for _, cells in sample[1:] if index < len(cells)]
        columns.append(_Column(top.strip(), values))
    return columns


def _is_numbered_header(sample: list[Row]) -> bool:
    """Whether the first row is the "0,1" or ",0,1" that pandas writes for columns with no names."""
    columns = _columns(sample)
    if columns[0].top == "":  # above the index
        columns = columns[1:]
    if {column.top for column in columns} != {str(number) for number in range(len(columns))}:
        return False
    return any(2 * sum(map(is_number, column.values)) < len(column.values) for column in columns)


def _count_title_rows(table: Table, sample: list[Row], known_names: set[str], has_header: bool | None) -> int:
    """Any rows above a header of known names are a title. Above another header, only rows of one cell are."""
    filled_rows = [[plain(cell) for cell in cells if cell.strip()] for _, cells in sample[:_MOST_TITLE_ROWS]]
    if known_names.intersection(filled_rows[0]):
        return 0
    wide_rows = [index for index, cells in enumerate(filled_rows) if len(cells) > 1]
    for index in wide_rows:
        if known_names.issuperset(filled_rows[index]):
            return index
    if not wide_rows or wide_rows[0] == 0:
        return 0
    if has_header or _starts_with_header(table, sample[wide_rows[0] :], known_names):
        return wide_rows[0]
    return 0


def _starts_with_header(table: Table, sample: list[Row], known_names: set[str]) -> bool:
    if table.format == "lines":  # in plain text, a line such as "review" is an example
        return False
    columns = _columns(sample)
    if any(plain(top) in known_names and top not in values for top, values in columns):
        return True

    if len(columns) == 1:
        # One name above sentences is a header or a very short example, and a wrong guess shifts every answer.
        top, values = columns[0]
        if _looks_like_name(top) and 5 * sum(map(_looks_like_name, values)) < len(values):
            raise _unclear(table, sample[0])
        return False

    if all(plain(top) in known_names for top, _ in columns):  # files that were joined repeat their header
        return True
    if any(top and top in values for top, values in columns):
        return False
    above_numbers = [top for top, values in columns if values and all(map(is_number, values))]
    if above_numbers:
        return not any(map(is_number, above_numbers))
    if any(len(top.split()) > 3 or len(top) > 30 for top, _ in columns):
        return False
    # The cells are short, and none comes again although some column keeps repeating itself.
    if any(0 < 4 * len(set(values)) <= len(values) for _, values in columns):
        return True
    raise _unclear(table, sample[0])


def _looks_like_name(cell: str) -> bool:
    """Whether the cell is one or two words with no punctuation. In Chinese, that is a few characters."""
    is_chinese_or_japanese = re.search(r"[\u3040-\u9fff]", cell) is not None
    most_characters = 6 if is_chinese_or_japanese else 30
    return len(cell) <= most_characters and re.fullmatch(r"[\w-]+( [\w-]+)?", cell) is not None


def _unclear(table: Table, row: Row) -> UnclearHeader:
    return UnclearHeader(
        f"{table.place(row.line)}: cannot tell whether '{shorten(some(row.cells))}' is a header or a row. "
        "Pass --header or --noheader."
    )
