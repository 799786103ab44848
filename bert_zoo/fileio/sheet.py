"""`Sheet`, the one form that every output format is written from, and how its values are spelled as text."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

_SURROGATE = re.compile("[\ud800-\udfff]")


class Sheet(NamedTuple):
    """A table to write. A value is one that JSON has, or in a format that `has_vectors` also a NumPy vector."""

    names: Sequence[str]
    rows: Iterable[Sequence[Any]]  # read only once
    row_count: int


def as_json(value: Any) -> str:
    """Half of a surrogate pair, which UTF-8 cannot hold, is written as its JSON escape."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def as_text(value: Any) -> str:
    """A value in a column of text: a string as it is, nothing for None, and anything else as JSON."""
    if value is None:
        return ""
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else as_json(value)


def unused_name(name: str, taken: Collection[str]) -> str:
    """A name for a new column, beside those that are `taken`."""
    while name in taken:
        name += "_2"
    return name


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names, for a format in which no two columns may share one."""
    distinct: dict[str, None] = {}
    for name in names:
        distinct[unused_name(as_text(name), distinct)] = None
    return list(distinct)
