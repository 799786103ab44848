"""Reads tables whose values have types: Parquet, Arrow, DataFrames and lists of dicts.

Their rows are numbered from 0, as pandas numbers them.
"""

import contextlib
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import faults
from bert_zoo.fileio.memory_table import MemoryTable, is_data_frame
from bert_zoo.fileio.text_file import MAX_LINE_CHARACTERS
from bert_zoo.tables import hub_datasets
from bert_zoo.tables.rows import MAX_NESTING, Row, Spelled, Table, Unreadable, check_width, collect_keys, unreadable

_BATCH_ROWS = 256


def as_cell(value: Any, depth: int = 0) -> Any:
    """A Python, NumPy or pandas value as a cell: a string, None, or a list or dict of such values."""
    if isinstance(value, str):
        if len(value) > MAX_LINE_CHARACTERS:
            raise UserError(f"a cell has over {MAX_LINE_CHARACTERS:,} characters. Split it")
        # NumPy's strings and StrEnum members become plain strings.
        return value if isinstance(value, Unreadable) else str.__str__(value)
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


def open_columnar(paths: Sequence[Path], name: str, format: Literal["parquet", "arrow"]) -> Table:
    """One Parquet or Arrow file, or several with the same columns. They are read a batch of rows at a time."""
    with _open_batches(paths[0], format) as (schema, _):
        keys, metadata = list(schema.names), schema.metadata
    check_width(len(keys), name)

    def rows() -> Iterator[Row]:
        return _as_rows((record for path in paths for record in _columnar_records(path, format, keys)), name)

    return Table(name, format, rows, keys=keys, class_names=hub_datasets.class_names(metadata, name))


def _columnar_records(path: Path, format: str, keys: list[str]) -> Iterator[tuple[Any, ...]]:
    with _open_batches(path, format) as (schema, batches):
        if schema.names != keys:
            raise UserError(f"{path}: its columns are not those of the dataset's first file.")
        for batch in batches:
            batch.validate(full=True)  # a damaged Arrow file may point outside its own buffers
            for start in range(0, batch.num_rows, _BATCH_ROWS):
                yield from zip(*map(_values, batch.slice(start, _BATCH_ROWS).columns), strict=True)


def _values(column: Any) -> list[Any]:
    """A column's values. Times that Python cannot hold, such as those with nanoseconds, are spelled by Arrow."""
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):
        with contextlib.suppress(NotImplementedError):
            return column.cast("string").to_pylist()
    return [unreadable("", f"holds values of the type {column.type}, which are not read.")] * len(column)


@contextlib.contextmanager
def _open_batches(path: Path, format: str) -> Iterator[tuple[Any, Iterable[Any]]]:
    """Yields pyarrow's schema and record batches, and reports its errors as a damaged file."""
    import pyarrow  # only those who read such files wait for the import
    from pyarrow import ipc, parquet

    with path.open("rb") as file:
        try:
            if format == "parquet":
                reader = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                yield reader.schema_arrow, reader.iter_batches(_BATCH_ROWS, use_threads=False)
            elif file.peek(6).startswith(b"ARROW1"):  # Feather
                reader = ipc.open_file(file)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
            else:  # the stream format, which Hugging Face's `datasets` writes
                reader = ipc.open_stream(file)
                yield reader.schema, reader
        except UserError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError, MemoryError) as error:
            if faults.is_passing(error):
                raise
            first_line = str(error).partition("\n")[0] or type(error).__name__
            cause = shorten("".join(filter(str.isprintable, first_line))).rstrip(".")
            raise UserError(f"{path}: the {format.title()} file is damaged ({cause}). Save it again.") from None
