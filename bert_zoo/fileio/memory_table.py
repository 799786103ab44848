"""A pandas DataFrame or a list of dicts that stands where a file's path usually does."""

import sys
from collections.abc import Mapping
from typing import Any


class MemoryTable:
    """Rows that a Python caller passed in place of a file. `str()` gives a name for messages.

    Args:
        rows: A pandas DataFrame, or a list of dicts.
        keyword: The keyword that they were passed as, such as "train".
    """

    def __init__(self, rows: Any, keyword: str) -> None:
        self.rows = rows
        self.keyword = keyword

    def __str__(self) -> str:
        kind = "DataFrame" if is_data_frame(self.rows) else "list"
        return f"the `{self.keyword}` {kind}"


# The type of a setting that names a table: a path, or the rows themselves.
TableSource = str | MemoryTable


def is_data_frame(value: Any) -> bool:
    # Whoever holds a DataFrame has imported pandas, so this package does not need to depend on it.
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def is_memory_table(value: Any) -> bool:
    """Whether `value` is a DataFrame, or a list that starts with a dict."""
    if isinstance(value, list | tuple):
        return len(value) > 0 and isinstance(value[0], Mapping)
    return is_data_frame(value)
