"""Reads a sheet of an .xlsx workbook, with openpyxl."""

import contextlib
import datetime
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.inputs.rows import Row, Table, check_width

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000
MAX_ROWS = 1_048_576  # Excel's own limit


def open_excel(path: Path, name: str) -> Table:
    """The first visible sheet that holds anything. Its rows are held in memory, and keep Excel's numbers."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of styles and other things that hold no text
        try:
            _check_archive(file, name)
            rows = _read_workbook(file, name)
        except UserError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
            cause = str(error).partition("\n")[0][:200].rstrip(".")
            raise UserError(f"{name}: the Excel or zip file is damaged ({cause}). Save it again.") from None

    width = max(len(row.cells) for row in rows)

    def padded_rows() -> Iterator[Row]:
        for line, cells in rows:
            yield Row(line, cells + [""] * (width - len(cells)))

    return Table(name, "excel", padded_rows)


def _check_archive(file: BinaryIO, name: str) -> None:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
    if not any(member.filename.startswith("xl/") and member.filename.endswith(".xml") for member in members):
        raise UserError(f"{name}: this zip file is not an Excel workbook. Unpack it, or save it as .xlsx or CSV.")
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise UserError(f"{name}: the workbook unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Save the sheet as CSV.")


def _read_workbook(file: BinaryIO, name: str) -> list[Row]:
    import openpyxl  # only those who read workbooks wait for the import

    # One view gives the results that Excel stored for formulas, and the other gives what was typed.
    with (
        contextlib.closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as results,
        contextlib.closing(openpyxl.load_workbook(file, read_only=True)) as typed,
    ):
        titles = [sheet.title for sheet in typed.worksheets if sheet.sheet_state == "visible"]
        titles = [title for title in titles if _holds_anything(typed[title], name)]
        if not titles:
            raise UserError(f"{name}: the workbook is empty.")
        if len(titles) > 1:
            message = "%s: reading the sheet '%s', and not %s. To read another, move it to the front."
            log.warning(message, name, titles[0], some(titles[1:], 3))
        return _read_sheet(results[titles[0]], typed[titles[0]], name)


def _sheet_rows(sheet: Any, name: str) -> Iterator[tuple[Any, ...]]:
    """Each row's cells, up to the limits. Gaps in a sheet count, since openpyxl fills them in."""
    sheet.reset_dimensions()  # some programs store a wrong size, which would hide rows
    cell_count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        check_width(len(cells), name)
        cell_count += len(cells)
        if number > MAX_ROWS or cell_count > MAX_CELLS:
            raise UserError(f"{name}: the sheet has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Save it as CSV.")
        yield cells


def _holds_anything(sheet: Any, name: str) -> bool:
    return any(cell.value is not None for cells in _sheet_rows(sheet, name) for cell in cells)


def _read_sheet(results: Any, typed: Any, name: str) -> list[Row]:
    rows = []
    uncalculated = []
    both_views = zip(_sheet_rows(results, name), _sheet_rows(typed, name), strict=True)
    for number, (result_cells, typed_cells) in enumerate(both_views, 1):
        cells = []
        for result, entry in zip(result_cells, typed_cells, strict=True):
            # pandas stores a text that starts with "=" as a formula with no result. A result of "" has a text's type.
            if result.value is None and result.data_type == "n" and isinstance(entry.value, str):
                uncalculated.append(entry.coordinate)
                cells.append(_as_text(entry.value))
            else:
                cells.append(_as_text(result.value))
        while cells and not cells[-1]:
            cells.pop()
        rows.append(Row(number, cells))
    if uncalculated:
        message = "%s: formulas with no stored result are read as text (%s). To use results, save the file in Excel."
        log.warning(message, name, some(uncalculated, 3))
    return rows


def _as_text(value: Any) -> str:
    """A cell's value, spelled as a CSV file would have it."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value.replace("_x000D_", "").replace("\r\n", "\n")  # Excel stores a carriage return as _x000D_
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
