"""Writes tables that are safe to open in a spreadsheet."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

DELIMITERS = {"csv": ",", "tsv": "\t"}

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_COLUMNS = {
    "label": "predicted_label",
    "score": "predicted_score",
    "scores": "predicted",
    "probabilities": "probability",
}


def cell(value: Any) -> str:
    """`value` as a cell's text. What a spreadsheet would run as a formula gets an apostrophe before it."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.encode(errors="replace").decode()  # JSON input may hold half of a surrogate pair
    is_formula = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def write(
    file: TextIO,
    names: Sequence[str],
    rows: Iterable[Sequence[Any]],
    answers: Iterable[Mapping[str, Any]],
    delimiter: str,
) -> None:
    """Writes a table of the user's columns, followed by those of the answers.

    Args:
        file: Where to write.
        names: The names of the user's columns.
        rows: The user's cells, row by row.
        answers: The model's answer for each row. A mapping or an embedding in it is spread over several columns.
        delimiter: The character between cells.
    """
    writer = csv.writer(file, delimiter=delimiter)
    for number, (answer, row) in enumerate(zip(answers, rows, strict=True)):
        added = _columns(answer)
        if number == 0:
            writer.writerow(map(cell, [*names, *(_unused(name, names) for name in added)]))
        writer.writerow(map(cell, [*row, *added.values()]))


def write_rows(file: TextIO, rows: Iterable[Iterable[Any]], delimiter: str) -> None:
    """Writes a plain table, whose header is its first row."""
    csv.writer(file, delimiter=delimiter).writerows(map(cell, row) for row in rows)


def _columns(answer: Mapping[str, Any]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for key, value in answer.items():
        name = _COLUMNS.get(key, key)
        if isinstance(value, dict):
            columns |= {f"{name}_{part}": number for part, number in value.items()}
        elif key == "embedding":
            columns |= {f"{name}_{index}": number for index, number in enumerate(value)}
        elif key != "labels":  # `label` has them too
            columns[name] = value
    return columns


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_2"
    return name
