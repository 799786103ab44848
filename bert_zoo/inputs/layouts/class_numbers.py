"""Hugging Face's `ClassLabel`: a column holds numbers, and the file's metadata has their names."""

import functools
from collections.abc import Sequence
from typing import Any

from bert_zoo.errors import UserError, shorten
from bert_zoo.inputs.layouts.base import LabelCells, LabelLayout


def converter(cells: LabelCells) -> LabelLayout | None:
    return LabelLayout(functools.partial(named, cells.class_names)) if cells.class_names else None


def named_at(names: Sequence[str], cell: Any, place: str) -> Any:
    """As `named`, with the row's `place` in any message."""
    try:
        return named(names, cell)
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def named(names: Sequence[str], cell: Any) -> Any:
    """The name of a class's number, or the names of a list of numbers."""
    if isinstance(cell, list):
        return [named(names, item) for item in cell]
    number = str(cell).removesuffix(".0")
    if number == "-1":
        raise UserError("'-1' marks unlabelled rows. Remove such rows, or give the file to `predict`.")
    if number.isdecimal() and len(number) < 10 and int(number) < len(names):
        return names[int(number)]
    if cell in names:
        return cell
    raise UserError(f"'{shorten(cell)}' is not the number of one of the {len(names)} classes that the file names.")
