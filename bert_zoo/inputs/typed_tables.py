"""Reads tables whose values have types: Parquet, Arrow, DataFrames and lists of dicts.

Their rows are numbered from 0, as pandas numbers them.
"""

import contextlib
import functools
import numbers
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio.memory_table import MemoryTable, is_data_frame
from bert_zoo.fileio.text_file import MAX_LINE_CHARACTERS
from bert_zoo.inputs.rows import MAX_NESTING, Row, Spelled, Table, check_width, collect_keys

_BATCH_ROWS = 256


def as_cell(value: Any, depth: int = 0) -> Any:
    """A Python, NumPy or pandas value as a cell: a string, None, or a list or dict of such values."""
    if isinstance(value, str):
        if len(value) > MAX_LINE_CHARACTERS:
            raise UserError(f"a cell has over {MAX_LINE_CHARACTERS:,} characters. Split it")
        return str.__str__(value)  # NumPy's strings and StrEnum members become plain strings
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if depth > MAX_NESTING:
        raise UserError(f"lists and dicts are nested over {MAX_NESTING} deep")
    if isinstance(value, bool):
        return Spelled("true" if value else "false")
    if isinstance(value, numbers.Number):
        is_nan = value != value
        if is_nan:
            return None
        return Spelled(value) if isinstance(value, numbers.Real) else str(value)  # a Decimal keeps its digits
    if isinstance(value, bytes):
        try:
            return as_cell(value.decode())
        except UnicodeDecodeError:  # an image, say. It is an error only if its column is used
            return {"bytes": str(len(value))}
    if isinstance(value, Mapping):
        return {str(key): as_cell(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [as_cell(item, depth + 1) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and booleans
        return as_cell(value.tolist(), depth + 1)
    return str(value)


def _as_rows(records: Iterable[Iterable[Any]], name: str) -> Iterator[Row]:
    for number, values in enumerate(records):
        try:
            cells = [as_cell(value) for value in values]
        except UserError as error:
            raise UserError(f"{name}, row {number}: {error}.") from None
        yield Row(number, cells)


def open_memory(source: MemoryTable) -> Table:
    name = str(source)
    data = source.rows
    if is_data_frame(data):
        check_width(len(data.columns), name)
        keys = [str(column) for column in data.columns]
        return Table(name, "memory", lambda: _as_rows(data.itertuples(index=False, name=None), name), keys=keys)

    for number, record in enumerate(data):
        if not isinstance(record, Mapping):
            raise UserError(f"{name}, row {number}: expected a dict like the first row, got {type(record).__name__}.")
    dict_keys = collect_keys(data, name)

    def rows() -> Iterator[Row]:
        return _as_rows(([record.get(key) for key in dict_keys] for record in data), name)

    return Table(name, "memory", rows, keys=[str(key) for key in dict_keys])


def open_columnar(path: Path, name: str, format: Literal["parquet", "arrow"]) -> Table:
    """A Parquet or Arrow file, which is read a batch of rows at a time."""
    with _open_batches(path, format) as (names, _):
        keys = list(names)
    check_width(len(keys), name)
    records = functools.partial(_columnar_records, path, format)
    return Table(name, format, lambda: _as_rows(records(), name), keys=keys)


def _columnar_records(path: Path, format: str) -> Iterator[tuple[Any, ...]]:
    with _open_batches(path, format) as (_, batches):
        for batch in batches:
            batch.validate(full=True)  # a damaged Arrow file may point outside its own buffers
            for start in range(0, batch.num_rows, _BATCH_ROWS):
                columns = batch.slice(start, _BATCH_ROWS).columns
                yield from zip(*(column.to_pylist() for column in columns), strict=True)


@contextlib.contextmanager
def _open_batches(path: Path, format: str) -> Iterator[tuple[list[str], Iterable[Any]]]:
    """Yields the columns' names and pyarrow's record batches, and reports its errors as a damaged file."""
    import pyarrow  # only those who read such files wait for the import
    from pyarrow import ipc, parquet

    with path.open("rb") as file:
        try:
            if format == "parquet":
                reader = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                yield reader.schema_arrow.names, reader.iter_batches(_BATCH_ROWS, use_threads=False)
            elif file.peek(6).startswith(b"ARROW1"):  # Feather
                reader = ipc.open_file(file)
                yield reader.schema.names, map(reader.get_batch, range(reader.num_record_batches))
            else:  # the stream format, which Hugging Face's `datasets` writes
                reader = ipc.open_stream(file)
                yield reader.schema.names, reader
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError, MemoryError) as error:
            first_line = str(error).partition("\n")[0] or type(error).__name__
            cause = shorten("".join(filter(str.isprintable, first_line))).rstrip(".")
            raise UserError(f"{path}: the {format.title()} file is damaged ({cause}). Save it again.") from None
