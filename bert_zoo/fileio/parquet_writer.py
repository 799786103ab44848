"""Writes a Parquet file with pyarrow, a batch of rows at a time.

A column's type is known only after its last row, so the batches first wait in a temporary file.
"""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

from bert_zoo.fileio.sheet import Sheet, as_text, distinct_names

_BATCH_SIZE = 2_000_000  # numbers and characters
_LONGEST_TYPE = 10_000  # characters. Dicts whose keys are data, and not names, would make a column of every key.

Columns = list[tuple[Any, ...]]


def write(path: Path, sheet: Sheet) -> None:
    import pyarrow  # only those who write such files wait for the import
    from pyarrow import parquet

    with tempfile.TemporaryFile(dir=path.parent) as waiting:
        batch_count = 0
        types = [pyarrow.null()] * len(sheet.names)  # None for a column that has to be text
        for columns in _batches(sheet.rows):
            types = [_widened(kind, values) for kind, values in zip(types, columns, strict=True)]
            pickle.dump(columns, waiting)
            batch_count += 1

        def batches() -> Iterator[Columns]:
            waiting.seek(0)
            return (pickle.load(waiting) for _ in range(batch_count))

        for columns in batches():  # a later row's 0.5 may have made floats of whole numbers that no float holds
            types = [kind if _holds(kind, values) else None for kind, values in zip(types, columns, strict=True)]
        stored_types = [pyarrow.string() if kind is None else kind for kind in types]
        schema = pyarrow.schema(zip(distinct_names(sheet.names), stored_types, strict=True))
        with parquet.ParquetWriter(path, schema) as writer:
            for columns in batches():
                writer.write_table(pyarrow.table(list(map(_array, types, columns)), schema=schema))


def _batches(rows: Iterable[Sequence[Any]]) -> Iterator[Columns]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += sum(1 + len(value) if isinstance(value, Sized) else 1 for value in row)
        if size >= _BATCH_SIZE:
            yield list(zip(*batch, strict=True))
            batch, size = [], 0
    if batch:
        yield list(zip(*batch, strict=True))


def _widened(kind: Any, values: Sequence[Any]) -> Any:
    """The Arrow type that holds both these values and those of `kind`, or None if Parquet has none."""
    import pyarrow

    if kind is None:
        return None
    try:
        schemas = [pyarrow.schema({"column": each}) for each in (kind, pyarrow.array(values).type)]
        (wider,) = pyarrow.unify_schemas(schemas, promote_options="permissive").types
    except (ValueError, TypeError, OverflowError):
        return None
    return None if "struct<>" in str(wider) or len(str(wider)) > _LONGEST_TYPE else wider


def _holds(kind: Any, values: Sequence[Any]) -> bool:
    try:
        _array(kind, values)
    except (ValueError, TypeError, OverflowError):
        return False
    return True


def _array(kind: Any, values: Sequence[Any]) -> Any:
    import pyarrow

    if kind is None:
        return pyarrow.array([None if value is None else as_text(value) for value in values], pyarrow.string())
    return pyarrow.array(values, kind)
