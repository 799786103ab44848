"""Reads CSV and TSV files. Python's `csv` module parses them; this module works out their dialect."""

import collections
import csv
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from bert_zoo.errors import UserError
from bert_zoo.fileio.text_file import MAX_LINE_CHARACTERS, TextFile
from bert_zoo.tables.rows import Row, Table, is_blank

EXCEL_HINT = re.compile(r"sep=(.)\n")  # a first line that names the delimiter

_DELIMITERS = (",", "\t", ";", "|")
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')


def open_delimited(file: TextFile, name: str, delimiter: str, in_doubt: bool = False) -> Table:
    quoted = delimiter != "\t" or _tsv_uses_quotes(file)
    rows = functools.partial(_quoted_rows if quoted else split_rows, file, delimiter)
    return Table(
        name, "delimited", rows, delimiter=delimiter, quoted=quoted, encoding=file.encoding, delimiter_in_doubt=in_doubt
    )


def guess_delimiter(sample: list[str], usual: str, need_columns: bool) -> str:
    """The delimiter that cuts the most rows into the same number of columns.

    Args:
        sample: The file's first lines.
        usual: The delimiter that the file's name suggests. It wins ties, and is the answer for one column.
        need_columns: Whether there must be several columns, as in a file with labels.
    """
    scores = {delimiter: _agreement(sample, delimiter, csv.QUOTE_MINIMAL) for delimiter in (usual, *_DELIMITERS)}
    scores["\t"] = max(scores["\t"], _agreement(sample, "\t", csv.QUOTE_NONE))  # TSV is written both ways
    if scores["\t"] == 1:  # sentences hold commas, but hardly ever tabs
        return "\t"
    if usual == "\t" and not need_columns:
        return usual
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return best if scores[best] > 0.5 else usual


def _agreement(sample: list[str], delimiter: str, quoting: int) -> float:
    """The share of rows that have the commonest number of columns, counting only two or more."""
    lines = (line.replace("\r", " ") for line in sample)
    rows_by_width: collections.Counter[int] = collections.Counter()
    try:
        for cells in _reader(lines, delimiter=delimiter, quoting=quoting):
            rows_by_width[len(cells)] += 1
    except csv.Error:  # a quote that is never closed has made a cell too long
        rows_by_width[1] += 1
    commonest = max((count for width, count in rows_by_width.items() if width > 1), default=0)
    return commonest / rows_by_width.total()


def may_be_punctuation(sample: list[str], delimiter: str) -> bool:
    """Whether a space always follows a bar or semicolon, as in "Oil climbs | Reuters". Programs write none."""
    return delimiter in "|;" and all(line.count(delimiter) == line.count(delimiter + " ") for line in sample)


def _tsv_uses_quotes(file: TextFile) -> bool:
    """Whether a TSV file was written with quoting, as spreadsheets do, or merely holds stray quotes."""
    widths: set[int] = set()
    has_stray_quotes = False
    for _, cells in split_rows(file, "\t"):
        if is_blank(cells):
            continue
        is_title = not widths and len(cells) == 1 and '"' not in cells[0]
        if not is_title:
            widths.add(len(cells))
        if any('"' in cell and not _QUOTED_CELL.fullmatch(cell) for cell in cells):
            has_stray_quotes = True
    if not has_stray_quotes:
        return True
    if len(widths) <= 1:
        return False
    # The rows are uneven. Line breaks inside quotes are the cause if reading the quotes evens them out.
    try:
        quoted_widths = (len(cells) for _, cells in _quoted_rows(file, "\t") if not is_blank(cells))
        below_title = itertools.dropwhile(lambda width: width == 1, quoted_widths)
        return len(set(below_title)) == 1
    except UserError:
        return False


def _reader(lines: Iterable[str], **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    return csv.reader(lines, **dialect)


def split_rows(file: TextFile, delimiter: str) -> Iterator[Row]:
    """The rows of a file in which quotes are ordinary characters."""
    for number, line in enumerate(file.lines(), 1):
        yield Row(number, line.removesuffix("\n").split(delimiter))


def _quoted_rows(file: TextFile, delimiter: str) -> Iterator[Row]:
    first_line = next(filter(str.strip, file.lines()))
    # A space after every delimiter, as in `text, label`, is layout, and must not hide an opening quote.
    is_spaced = delimiter != "\t" and 0 < first_line.count(delimiter) == first_line.count(delimiter + " ")
    reader = _reader(file.lines(keep_crlf=True), delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    start = 1
    try:
        for cells in reader:
            is_hint = start == 1 and EXCEL_HINT.fullmatch(first_line)
            if not is_hint:
                yield Row(start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{file.path}, line {start}: broken quoting ({error}). "
            'A cell that holds a quote must be written like "she said ""no""".'
        ) from None
