"""Turns a cell of a workbook into what its reader sees in Excel."""

import datetime
import re
from typing import Any

from bert_zoo.tables.rows import Shown, Spelled, unreadable

# A formula starts with a function, a cell, a sheet or a string, or is a sum of numbers. "=) loved it" does not.
_FORMULA = re.compile(
    r"""=[\s(+@-]*([A-Za-z_][\w.]*[(\[]|\$?[A-Z]{1,3}\$?\d+\b|('[^']+'|\w+)![$A-Z]|"[^"]*"(&|$)|\d[\d.\s()*/^+-]*$)"""
)
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # XML cannot hold these characters, so Excel spells them
_LITERAL = r""""[^"]*"|\\.|[-() ]"""
_ID_FORMAT = re.compile(rf"(?:{_LITERAL})*0(?:{_LITERAL})*0(?:0|{_LITERAL})*")  # such as 00000 or "A"000-00


def as_cell(result: Any, entry: Any, zero_is_no_result: bool) -> str:
    """A cell as text.

    Args:
        result: openpyxl's cell with the value that the file stores.
        entry: The same cell with what was typed, which differs for a formula.
        zero_is_no_result: Whether a formula's stored 0 only stands in for a result.
    """
    value = result.value
    # A result of "" has a text's type.
    has_no_result = result.data_type == "n" and (value is None or (value == 0 and zero_is_no_result))
    if entry.data_type == "f" and has_no_result:
        return _uncalculated(entry)
    if value is None:
        return ""
    if isinstance(value, str):
        return _unescaped(value)
    if isinstance(value, bool):
        return Spelled("true" if value else "false")
    if isinstance(value, int | float):
        return _number(value, result.number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)


def _uncalculated(entry: Any) -> str:
    """pandas and XlsxWriter store any text that starts with "=" as a formula. A real formula has no value yet."""
    typed = entry.value if isinstance(entry.value, str) else None
    if typed is not None and "#REF!" in typed:
        return "#REF!"
    if typed is not None and not _FORMULA.match(typed):
        return _unescaped(typed)
    cause = f"has a formula with no stored result, in {entry.coordinate}. Open the file in Excel, and save it."
    return unreadable(typed or "=", cause)


def _unescaped(text: str) -> str:
    text = _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), text)
    return re.sub(r"\r(?!\n)", "\n", text)


def _number(value: float, number_format: str) -> str:
    """A number in full, even if Excel shows it rounded. Only a format that makes an id of it is applied."""
    if value < 0 or not float(value).is_integer() or not _ID_FORMAT.fullmatch(number_format):
        return Spelled(value)
    parts = re.findall(f"0|{_LITERAL}", number_format)
    digits = list(str(int(value)).zfill(parts.count("0")))
    pieces = []
    for index in reversed(range(len(parts))):  # the first 0 takes all digits that are left
        if parts[index] != "0":
            pieces.append(parts[index].strip('"').removeprefix("\\"))
        else:
            pieces.append("".join(digits) if index == parts.index("0") else digits.pop())
    shown = Shown("".join(reversed(pieces)))
    shown.stored = str(value)
    return shown
