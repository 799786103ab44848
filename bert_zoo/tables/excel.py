"""Reads a sheet of an .xlsx workbook, with openpyxl."""

import contextlib
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from bert_zoo.errors import UserError, some
from bert_zoo.fileio import faults
from bert_zoo.tables import excel_cells
from bert_zoo.tables.column_names import plain
from bert_zoo.tables.rows import Row, Table, check_width

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000
MAX_ROWS = 1_048_576  # Excel's own limit


def open_excel(path: Path, name: str, sheet: str | None = None) -> Table:
    """The `sheet`, or else the only visible one that holds anything. Its rows are held in memory."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of styles and other things that hold no text
        try:
            _check_archive(file, name)
            rows = _read_workbook(file, name, sheet)
        except UserError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
            if faults.is_passing(error):
                raise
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


def _is_never_calculated(file: BinaryIO) -> bool:
    """Whether a library wrote the workbook and left its formulas to Excel. XlsxWriter then stores 0 for each."""
    with zipfile.ZipFile(file) as archive:
        workbook = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
    return re.search(rb'fullCalcOnLoad="(1|true)"', workbook) is not None


def _read_workbook(file: BinaryIO, name: str, sheet: str | None) -> list[Row]:
    import openpyxl  # only those who read workbooks wait for the import

    zero_is_no_result = _is_never_calculated(file)
    # One view gives the results that Excel stored for formulas, and the other gives what was typed.
    with (
        contextlib.closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as results,
        contextlib.closing(openpyxl.load_workbook(file, read_only=True)) as typed,
    ):
        title = _only_sheet(typed.worksheets, name) if sheet is None else _named_sheet(typed.worksheets, name, sheet)
        rows = []
        both_views = zip(_sheet_rows(results[title], name), _sheet_rows(typed[title], name), strict=True)
        for number, (result_cells, typed_cells) in enumerate(both_views, 1):
            pairs = zip(result_cells, typed_cells, strict=True)
            cells = [excel_cells.as_cell(result, entry, zero_is_no_result) for result, entry in pairs]
            while cells and not cells[-1]:
                cells.pop()
            rows.append(Row(number, cells))
    if not any(row.cells for row in rows):
        raise UserError(f"{name}: the sheet '{title}' is empty.")
    return rows


def _only_sheet(sheets: Sequence[Any], name: str) -> str:
    titles = [sheet.title for sheet in sheets if sheet.sheet_state == "visible" and _holds_anything(sheet, name)]
    if not titles:
        raise UserError(f"{name}: the workbook is empty.")
    if len(titles) > 1:
        raise UserError(f"{name}: it has several sheets ({some(titles, 20)}). Name the one to read with --sheet.")
    return titles[0]


def _named_sheet(sheets: Sequence[Any], name: str, wanted: str) -> str:
    """A sheet's name wins over its number, as a column's does. Excel ignores the case of names."""
    titles = [sheet.title for sheet in sheets]
    by_number = {str(number): title for number, title in enumerate(titles)}
    title = (by_number | {plain(title): title for title in titles}).get(plain(wanted))
    if title is None:
        listing = some((f"{number} '{title}'" for number, title in by_number.items()), 20)
        raise UserError(f"{name}: --sheet={wanted} is not one of its sheets: {listing}.")
    return title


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
