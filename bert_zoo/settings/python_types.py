"""The types that the public functions accept, where those are wider than what the settings hold."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class DataFrame(Protocol):
    """Matches a pandas DataFrame, so that a type checker needs no pandas to know one."""

    @property
    def columns(self) -> Any: ...

    @property
    def iloc(self) -> Any: ...


AnyPath = str | os.PathLike[str]
Column = str | int
Table = AnyPath | DataFrame | Sequence[Mapping[str, Any]]
