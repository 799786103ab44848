"""Writes CSV and TSV files that are safe to open in a spreadsheet."""

import csv
import re
from typing import Any, TextIO

from bert_zoo.fileio.sheet import Sheet, as_text

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def guard(text: str) -> str:
    """What goes before a text: an apostrophe if a spreadsheet would run it as a formula, and otherwise nothing."""
    return "'" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else ""


def unguarded(cell: str) -> str:
    """The text of a cell that may have been written with its `guard`."""
    return cell[1:] if cell.startswith("'") and guard(cell[1:]) else cell


def write(file: TextIO, sheet: Sheet, delimiter: str) -> None:
    writer = csv.writer(file, delimiter=delimiter)
    writer.writerow(map(_cell, sheet.names))
    writer.writerows(map(_cell, row) for row in sheet.rows)


def _cell(value: Any) -> str:
    text = as_text(value)
    return guard(text) + text
