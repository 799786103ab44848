"""Finds the header of a table whose format does not say whether it has one."""

import collections
import re
from typing import NamedTuple

from bert_zoo import scripts
from bert_zoo.errors import UserError, shorten, some
from bert_zoo.tables import column_names
from bert_zoo.tables.column_names import is_number, plain
from bert_zoo.tables.line_formats import FASTTEXT_LABEL
from bert_zoo.tables.rows import MOST_TITLE_ROWS, Row, Table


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
    filled_rows = [[plain(cell) for cell in cells if cell.strip()] for _, cells in sample[:MOST_TITLE_ROWS]]
    if known_names.intersection(filled_rows[0]):
        return 0
    wide_rows = [index for index, cells in enumerate(filled_rows) if len(cells) > 1]
    for index in wide_rows:
        if known_names.issuperset(filled_rows[index]):
            if not has_header:
                _refuse_examples_above(table, sample, index)
            return index
    if not wide_rows or wide_rows[0] == 0:
        return 0
    below = sample[wide_rows[0] + 1 :]
    if 2 * sum(len(row.cells) > 1 for row in below) < len(below):  # one column, in which a text has a comma
        return 0
    if has_header or _starts_with_header(table, sample[wide_rows[0] :], known_names):
        return wide_rows[0]
    return 0


def _refuse_examples_above(table: Table, sample: list[Row], header: int) -> None:
    """Sorting a sheet can move its header down. A row above it then has a label or an id as those below do."""
    columns = _columns(sample[header:])
    has_ids = bool(columns[0].values) and all(map(is_number, columns[0].values))
    for line, cells in sample[:header]:
        filled = [(cell.strip(), column) for cell, column in zip(cells, columns, strict=False) if cell.strip()]
        repeats = any(cell in column.values for cell, column in filled)
        if len(filled) > 1 and (repeats or (has_ids and is_number(cells[0]))):
            raise UnclearHeader(
                f"{table.place(line)}: this looks like an example, but the header is below it, in {table.unit} "
                f"{sample[header].line}. Move the header to the top. To skip all that is above it, pass --header."
            )


def _starts_with_header(table: Table, sample: list[Row], known_names: set[str]) -> bool:
    if table.format == "lines":  # in plain text, a line such as "review" is an example
        return False
    columns = _columns(sample)
    if any(plain(top) in known_names and top not in values for top, values in columns):
        return True

    if len(columns) == 1:
        # One name above sentences is a header or a very short example, and a wrong guess shifts every answer.
        top, values = columns[0]
        name_words = len(column_names.words(top) & known_names) if _looks_like_name(top, most_words=4) else 0
        if name_words > 1 and top not in values:  # "Customer review text"
            return True
        is_lone_name = _looks_like_name(top) and 5 * sum(map(_looks_like_name, values)) < len(values)
        if is_lone_name or _is_survey_question(columns[0]) or (name_words and _is_shortest(columns[0])):
            raise _unclear(table, sample[0])
        return False

    if all(plain(top) in known_names for top, _ in columns):  # files that were joined repeat their header
        return True
    if any(top and (top in values or FASTTEXT_LABEL.match(top)) for top, values in columns):
        return False
    above_numbers = [top for top, values in columns if values and all(map(is_number, values))]
    if above_numbers:
        return not any(map(is_number, above_numbers))
    if any(len(top.split()) > 3 or len(top) > 30 for top, _ in columns):
        return _is_long_header(table, sample[0], columns)
    # The cells are short, and none comes again although some column keeps repeating itself.
    if any(0 < 4 * len(set(values)) <= len(values) for _, values in columns):
        return True
    raise _unclear(table, sample[0])


def _is_long_header(table: Table, row: Row, columns: list[_Column]) -> bool:
    """Whether a first row with a sentence in it is a header, as a survey's is. None of its cells comes again below."""
    is_in_doubt = any(map(_is_survey_question, columns))
    for top, values in columns:
        counts = collections.Counter(filter(None, values))
        if not top or not counts or 2 * len(counts) > len(values):
            continue
        # The column holds classes, so its top is either their name or a class that has only this row.
        all_repeat = min(counts.values()) > 1
        is_unlike = _shape(top) not in set(map(_shape, counts))
        if is_unlike and (all_repeat or is_in_doubt):
            return True
        is_in_doubt = is_in_doubt or all_repeat or is_unlike
    if is_in_doubt:
        raise _unclear(table, row)
    return False


def _shape(cell: str) -> tuple[bool, bool]:
    """Whether the cell starts with a capital, and whether it has several words."""
    return cell[0].isupper(), " " in cell


def _is_survey_question(column: _Column) -> bool:
    """Whether the top ends in a question mark or a colon, as hardly any cell below it does."""
    top, *below = (cell.endswith(("?", ":", "？", "：")) for cell in (column.top, *column.values))
    return top and 10 * sum(below) < len(below)


def _is_shortest(column: _Column) -> bool:
    return 5 * sum(len(value) <= len(column.top) for value in column.values) < len(column.values)


def _looks_like_name(cell: str, most_words: int = 2) -> bool:
    """Whether the cell is a few words with no punctuation. In Chinese, that is a few characters."""
    is_chinese_or_japanese = re.search(f"[{scripts.CHINESE_OR_JAPANESE}]", cell) is not None
    most_characters = most_words * (3 if is_chinese_or_japanese else 15)
    is_words = len(cell) <= most_characters and re.fullmatch(r"[\w-]+( [\w-]+)*", cell) is not None
    return is_words and cell.count(" ") < most_words


def _unclear(table: Table, row: Row) -> UnclearHeader:
    return UnclearHeader(
        f"{table.place(row.line)}: cannot tell whether '{shorten(some(row.cells))}' is a header or a row. "
        "Pass --header or --noheader."
    )
