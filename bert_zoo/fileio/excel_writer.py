"""Writes an .xlsx workbook with openpyxl, a row at a time. No cell is a formula, whatever its text."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import spreadsheet
from bert_zoo.fileio.sheet import Sheet, as_text

# Excel's own limits.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
_LARGEST_EXACT_NUMBER = 10**15 - 1

_CUT_CHARACTERS = 4_000  # these fit in a cell even if every one is escaped
# What XML cannot hold or would change, and text that looks like an escape. Excel spells them as _x000D_ and so on.
_ESCAPED = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_REMEDY = "Write .csv, .parquet or .jsonl instead."


def write(path: Path, sheet: Sheet) -> None:
    import openpyxl  # only those who write workbooks wait for the import

    workbook = openpyxl.Workbook(write_only=True)
    with contextlib.closing(workbook.create_sheet("Sheet1")) as worksheet:
        for values in _stored_rows(sheet, path.name):
            worksheet.append([_text_cell(worksheet, value) if isinstance(value, str) else value for value in values])
    workbook.save(path)


def check(sheet: Sheet, name: str) -> None:
    """Refuses a sheet that Excel cannot hold. `name` is that of the file."""
    for _ in _stored_rows(sheet, name):
        pass


def cut_to_fit(text: str) -> str:
    """The text; or only its start, if no cell can hold it."""
    return text if _fits(_stored(text)) else f"{text[:_CUT_CHARACTERS]}…"


def _stored_rows(sheet: Sheet, name: str) -> Iterator[list[Any]]:
    """The header and the rows, as the workbook stores them."""
    if sheet.row_count >= MAX_ROWS:
        raise UserError(f"{name}: Excel holds {MAX_ROWS - 1:,} rows, but there are {sheet.row_count:,}. {_REMEDY}")
    if len(sheet.names) > MAX_COLUMNS:
        raise UserError(f"{name}: Excel holds {MAX_COLUMNS:,} columns, but there are {len(sheet.names):,}. {_REMEDY}")
    for number, row in enumerate(itertools.chain([sheet.names], sheet.rows), 1):
        values = list(map(_stored, row))
        for column, value in zip(sheet.names, values, strict=True):
            if isinstance(value, str) and not _fits(value):
                raise UserError(
                    f"{name}, row {number}: '{shorten(column)}' has over the {MAX_CELL_CHARACTERS:,} characters that "
                    f"a cell of Excel holds. {_REMEDY}"
                )
        yield values


def _stored(value: Any) -> Any:
    """A number that Excel would round, such as a long id, is stored as text. So are lists and dicts."""
    if value is None or (isinstance(value, int | float) and abs(value) <= _LARGEST_EXACT_NUMBER):
        return value
    return _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", as_text(value))


def _fits(text: str) -> bool:
    """Excel counts an emoji as two characters."""
    return len(text.encode("utf-16-le")) <= 2 * MAX_CELL_CHARACTERS


def _text_cell(worksheet: Any, text: str) -> Any:
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(worksheet, text)
    cell.data_type = "s"  # openpyxl takes =1+1 for a formula, and #REF! for an error
    if spreadsheet.guard(text) or text[:1].isdigit():
        cell.quotePrefix = True  # Excel's unseen apostrophe, with which it stays text when it is edited
    return cell
