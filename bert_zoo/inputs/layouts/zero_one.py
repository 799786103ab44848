"""Labels as a 0 or a 1 for every class: [1, 0, 1], whose classes are the positions, or {"spam": 1, "urgent": 0}."""

import re
from typing import Any

from bert_zoo.errors import UserError, shorten
from bert_zoo.inputs.layouts import python_lists
from bert_zoo.inputs.layouts.base import LabelCells, LabelLayout

_MARK = re.compile(r"((?P<one>1)|0)(\.0*)?(e[-+]?0+)?|(?P<true>true)|false", re.IGNORECASE)


def converter(cells: LabelCells) -> LabelLayout | None:
    values = [python_lists.parsed(cell) for cell in cells.first]
    if all(isinstance(value, dict) and _are_marks(value.values()) for value in values):
        return LabelLayout(lambda cell: marked(python_lists.parsed(cell)), only_renames=False)
    if not all(isinstance(value, list) and _are_marks(value) for value in values):
        return None
    # A list of the class numbers 0 and 1 names neither twice, and not every row has both.
    if not (any(len(set(map(str, value))) < len(value) for value in values) or {*map(len, values)} == {2}):
        return None
    classes = [str(position) for position in range(len(values[0]))]

    def convert(cell: Any) -> list[str]:
        marks = python_lists.parsed(cell)
        if not isinstance(marks, list) or len(marks) != len(classes):
            raise UserError(f"expected a 0 or a 1 for each of {len(classes)} classes, as in the first row.")
        return marked(dict(zip(classes, marks, strict=True)))

    return LabelLayout(convert, only_renames=False, classes=classes)


def _are_marks(values: Any) -> bool:
    return all(_MARK.fullmatch(str(value)) for value in values)


def marked(marks: Any) -> list[str]:
    """The classes that have a 1, of a dict with a 0 or a 1 for each."""
    if not isinstance(marks, dict):
        raise UserError('expected a 0 or a 1 for each class, as in {"spam": 1, "urgent": 0}.')
    names = []
    for name, value in marks.items():
        mark = _MARK.fullmatch(str(value))
        if mark is None:
            raise UserError(f"the class '{shorten(name)}' must have a 0 or a 1, but has '{shorten(value)}'.")
        if mark["one"] or mark["true"]:
            names.append(str(name))
    return names
