"""`--input=-`. A table is read more than once and a pipe cannot be, so standard input is first copied to a file."""

import contextlib
import csv
import dataclasses
import io
import logging
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.tables import column_names

DASH = "-"

_NAME = "standard input"
_BYTES_TO_LOOK_AT = 2**16
_LINES_TO_LOOK_AT = 10  # a title may stand above the header
_TEXT_COLUMNS = {*column_names.TEXTS, *(name for pair in column_names.PAIRS for name in pair)}


@contextlib.contextmanager
def as_file(settings: Any) -> Iterator[Any]:
    """Yields the settings with a copy of standard input as their `input`. No message shows the copy's path."""
    with tempfile.TemporaryDirectory(prefix="bert_zoo_") as folder:
        path = Path(folder, "input")
        _copy_to(path)
        if _is_csv(path, settings):
            path = path.rename(path.with_suffix(".csv"))

        def rename(record: logging.LogRecord) -> bool:
            record.msg, record.args = record.getMessage().replace(str(path), _NAME), ()
            return True

        log.addFilter(rename)
        try:
            yield dataclasses.replace(settings, input=str(path))
        except UserError as error:
            raise UserError(error.command_line_message.replace(str(path), _NAME)) from None
        finally:
            log.removeFilter(rename)


def _copy_to(path: Path) -> None:
    if sys.stdin is None:
        raise UserError("--input=- reads standard input, but that is closed.")
    if sys.stdin.isatty():
        log.info("Type one text a line, and then Ctrl-D.")
    # A notebook's standard input, or one that a program has replaced, has only text.
    stream = sys.stdin.buffer if hasattr(sys.stdin, "buffer") else io.BytesIO(sys.stdin.read().encode(errors="replace"))
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)


def _is_csv(path: Path, settings: Any) -> bool:
    """Other formats show in a file's contents, but only its ending tells CSV from texts that have commas.

    A pipe has none, so it is CSV if a flag speaks of columns, or if it starts with a header that names a text.
    """
    if settings.text_column is not None or settings.pair_column is not None or settings.header is not None:
        return True
    with path.open("rb") as file:
        lines = file.read(_BYTES_TO_LOOK_AT).decode("utf-8-sig", "replace").splitlines()[:_LINES_TO_LOOK_AT]
    return any(_is_header(line, is_first=number == 0) for number, line in enumerate(lines))


def _is_header(line: str, is_first: bool) -> bool:
    cells = next(csv.reader([line.replace(";", ",")]), [])
    names = set(map(column_names.plain, cells))
    if len(cells) < 2:
        return is_first and names == {"text"}
    has_no_spaces = not any(cell.startswith(" ") for cell in cells)  # in a sentence, a space follows a comma
    return not names.isdisjoint(_TEXT_COLUMNS) and ((is_first and has_no_spaces) or names <= column_names.KNOWN)
