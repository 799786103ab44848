"""fastText's labels in a column of a table, as in a file that has a tab between `__label__good` and the text."""

import re
from typing import Any

from bert_zoo.inputs.layouts.base import LabelCells, LabelLayout
from bert_zoo.tables.line_formats import FASTTEXT_LABEL

_LABELS = re.compile(r"\s*(__label__\S++\s*)+")


def converter(cells: LabelCells) -> LabelLayout | None:
    return LabelLayout(_labels) if all(map(_is_fasttext, cells.first)) else None


def _is_fasttext(cell: Any) -> bool:
    return isinstance(cell, str) and _LABELS.fullmatch(cell) is not None


def _labels(cell: Any) -> Any:
    return FASTTEXT_LABEL.findall(cell) if _is_fasttext(cell) else cell
