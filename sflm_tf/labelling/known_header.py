"""Finds a header whose names are known beforehand, below any title that a person has added."""

import dataclasses
import itertools
from collections.abc import Callable

from bert_zoo.tables.rows import MOST_TITLE_ROWS, Table, is_blank


def below(table: Table, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The table with that header as its keys, or None if it has none. "Suggested Label" becomes "suggested_label"."""

    def spelled(names: list[str]) -> list[str]:
        return ["_".join(str(name).lower().split()) for name in names]

    if table.keys is not None:
        return dataclasses.replace(table, keys=spelled(table.keys)) if is_header(spelled(table.keys)) else None
    first_rows = itertools.islice((row for row in table.rows() if not is_blank(row.cells)), MOST_TITLE_ROWS + 1)
    header = next((row for row in first_rows if is_header(spelled(row.cells))), None)
    return header and table.below(header._replace(cells=spelled(header.cells)))
