"""The formats in which rows are written, and which of them a file's name asks for."""

import contextlib
import functools
import gzip
import io
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TextIO

from bert_zoo.errors import UserError
from bert_zoo.fileio import excel_writer, files, parquet_writer, spreadsheet
from bert_zoo.fileio.sheet import Sheet, as_json, distinct_names

# To write text under one of these would mislead whatever opens the file.
UNWRITTEN_ENDINGS = (
    *(".xls", ".xlsb", ".xlsm", ".ods", ".numbers", ".sav", ".dta", ".rds", ".rdata", ".sas7bdat", ".mat"),
    *(".arrow", ".feather", ".ipc", ".orc", ".avro", ".pq", ".parq", ".tfrecord", ".tfrecords", ".msgpack", ".bson"),
    *(".npz", ".pkl", ".pickle", ".joblib", ".pt", ".pth", ".h5", ".hdf", ".hdf5", ".safetensors", ".faiss", ".bin"),
    *(".db", ".sqlite", ".sqlite3", ".duckdb", ".pdf", ".doc", ".docx", ".odt", ".pptx", ".png", ".jpg", ".jpeg"),
    *(".zip", ".tar", ".tgz", ".gzip", ".bz2", ".xz", ".lzma", ".zst", ".zstd", ".lz4", ".br", ".7z", ".rar"),
)


class Format(NamedTuple):
    """A way to write a `Sheet`.

    Attributes:
        write: Takes an open file if the format `is_text`, and otherwise a local path; and then the sheet.
        is_text: Whether it can be printed and gzipped.
        is_table: Whether it repeats the input's columns beside the answers.
        has_vectors: Whether one value can be a NumPy vector.
        delimiter: The character between the cells of a CSV or TSV file.
        check: Takes a sheet and the file's name, and refuses what the format cannot hold.
        cut_to_fit: Shortens a text that no cell can hold.
    """

    write: Callable[[Any, Sheet], None]
    is_text: bool = False
    is_table: bool = True
    has_vectors: bool = False
    delimiter: str | None = None
    check: Callable[[Sheet, str], None] = lambda sheet, name: None
    cut_to_fit: Callable[[str], str] = str


def _write_json_lines(file: TextIO, sheet: Sheet) -> None:
    names = distinct_names(sheet.names)
    file.writelines(as_json(dict(zip(names, row, strict=True))) + "\n" for row in sheet.rows)


def _write_npy(path: Path, sheet: Sheet) -> None:
    """Each row is one vector. Together they are a float32 array [rows, width]."""
    from numpy.lib import format as npy

    with path.open("wb") as file:
        for number, (vector,) in enumerate(sheet.rows):
            if number == 0:
                header = {"descr": "<f4", "fortran_order": False, "shape": (sheet.row_count, len(vector))}
                npy.write_array_header_1_0(file, header)
            file.write(vector.astype("<f4").tobytes())


def _delimited(delimiter: str) -> Format:
    return Format(functools.partial(spreadsheet.write, delimiter=delimiter), is_text=True, delimiter=delimiter)


JSON_LINES = Format(_write_json_lines, is_text=True, is_table=False)
NPY = Format(_write_npy, is_table=False, has_vectors=True)

# By ending.
FORMATS = {
    **dict.fromkeys(("jsonl", "ndjson", "json"), JSON_LINES),
    "csv": _delimited(","),
    "tsv": _delimited("\t"),
    "parquet": Format(parquet_writer.write, has_vectors=True),
    "xlsx": Format(excel_writer.write, check=excel_writer.check, cut_to_fit=excel_writer.cut_to_fit),
    "npy": NPY,
}


def named_by(output: str | PurePath, of_vectors: bool = False) -> Format | None:
    """The format that a file's ending asks for, or None if it asks for none. It refuses one that is not written.

    Args:
        output: The file that the user named.
        of_vectors: Whether each row is only a vector, as .npy needs.
    """
    name = PurePath(str(output)).name.lower()
    ending = PurePath(name.removesuffix(".gz")).suffix
    named = FORMATS.get(ending.removeprefix("."))
    if named is NPY and not of_vectors:
        cause = "only `embed` writes .npy"
    elif ending in UNWRITTEN_ENDINGS:
        cause = f"{ending} is not a format that can be written"
    elif name.endswith(".gz") and named and not named.is_text:
        cause = f"only a text format can be gzipped, and {ending} is none"
    else:
        return named
    binary = ".parquet, .xlsx or .npy" if of_vectors else ".parquet or .xlsx"
    raise UserError(f"{output}: {cause}. Use the ending .jsonl, .csv or .tsv, with or without .gz; or {binary}.")


def for_sheet(output: str | PurePath) -> Format:
    """The format of a sheet for a person to read or to fill: the one that its ending asks for, or else CSV."""
    return named_by(output) or FORMATS["csv"]


def write(path: Path, format: Format, sheet: Sheet) -> None:
    """Writes the whole file, or else nothing."""
    if format.is_text:
        with text_file(path, marked=format.delimiter is not None) as file:
            format.write(file, sheet)
    else:
        with files.staged(path) as temporary:
            format.write(temporary, sheet)


@contextlib.contextmanager
def text_file(path: Path, marked: bool) -> Iterator[TextIO]:
    """A UTF-8 file that becomes `path` on success, gzipped if that ends in .gz.

    Args:
        path: The file to write.
        marked: Whether it starts with a byte-order mark. Without one, Excel reads UTF-8 as the local encoding.
    """
    with files.staged(path) as temporary:
        is_gzipped = path.name.lower().endswith(".gz")
        binary: Any = gzip.GzipFile(temporary, "wb", compresslevel=6, mtime=0) if is_gzipped else temporary.open("wb")
        with io.TextIOWrapper(binary, "utf-8-sig" if marked else "utf-8", newline="") as file:
            yield file
