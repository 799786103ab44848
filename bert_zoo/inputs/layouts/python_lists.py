"""Lists and dicts that pandas, NumPy or a JSON writer spelled into a cell of text, such as ['a', 'b']."""

import ast
import contextlib
import json
import re
import warnings
from typing import Any

from bert_zoo.inputs.layouts.base import LabelCells, LabelLayout

_MAX_CHARACTERS = 1_000_000
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?+|True|False"""
_NUMPY_ARRAY = re.compile(rf"\[\s*+(?:{_ITEM})(?:\s++(?:{_ITEM}))++\s*+\]")  # it has no commas


def parsed(cell: Any) -> Any:
    """The list or dict that a cell spells. Any other cell is returned as it is."""
    if not isinstance(cell, str) or len(cell) > _MAX_CHARACTERS:
        return cell
    text = cell.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    if _NUMPY_ARRAY.fullmatch(text):  # Python would join its strings into one
        text = f"[{', '.join(re.findall(_ITEM, text))}]"
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    with (
        contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # of a backslash that escapes nothing
        value = ast.literal_eval(text)
        return value if isinstance(value, list | dict) else cell
    return cell


def converter(cells: LabelCells) -> LabelLayout | None:
    """A column of lists with one label each. Longer lists are split with the rest of `--multi_label`'s cells."""
    if not all(isinstance(cell, str) and _only_item(cell) != cell for cell in cells.first):
        return None
    return LabelLayout(_only_item)


def _only_item(cell: Any) -> Any:
    value = parsed(cell)
    return [str(value[0])] if isinstance(cell, str) and isinstance(value, list) and len(value) == 1 else cell
