"""Lays out the answers of `predict`, `embed` and `fill_mask` as a format needs them."""

import itertools
from collections.abc import Iterator
from typing import Any

from bert_zoo.fileio import spreadsheet
from bert_zoo.fileio.output_formats import Format
from bert_zoo.fileio.sheet import Sheet, unused_name
from bert_zoo.inference.given_rows import GivenRows
from bert_zoo.kinds.base import Answer

# A table's names for the keys of an answer.
_COLUMNS = {
    "label": "predicted_label",
    "score": "predicted_score",
    "scores": "predicted",
    "probabilities": "probability",
}


def with_ids(given: GivenRows, answers: Iterator[Answer]) -> Iterator[Answer]:
    """The answers, each with its row's `id` first if the input has that column."""
    if given.id_column is None:
        return answers
    return ({"id": row_id} | answer for answer, row_id in zip(answers, given.ids(), strict=True))


def of(given: GivenRows, answers: Iterator[Answer], row_count: int, format: Format) -> Sheet:
    """A row for each answer. There must be at least one, since the first decides the columns."""
    if not format.is_table:
        first, answers = _peek(with_ids(given, answers) if format.is_text else answers)
        return Sheet(list(first), (list(answer.values()) for answer in answers), row_count)

    def rows() -> Iterator[list[Any]]:
        for answer, cells in zip(answers, given, strict=True):
            column = given.last_text_column if "start" in answer else given.text_column
            guard = spreadsheet.guard(cells[column]) if format.delimiter else ""
            yield [*cells, *_columns(_shifted(answer, len(guard)), format).values()]

    first, answers = _peek(answers)
    added_names = [unused_name(name, given.names) for name in _columns(first, format)]
    return Sheet([*given.names, *added_names], rows(), row_count)


def _peek(answers: Iterator[Answer]) -> tuple[Answer, Iterator[Answer]]:
    first = next(answers)
    return first, itertools.chain([first], answers)


def _shifted(answer: Answer, by: int) -> Answer:
    """The answer for a text that is written with so many characters before it."""

    def moved(span: Answer) -> Answer:
        return span if span.get("in") == "text_pair" else span | {"start": span["start"] + by, "end": span["end"] + by}

    if "start" in answer:
        return moved(answer)
    return answer | {key: list(map(moved, answer[key])) for key in ("entities", "explanation") if by and key in answer}


def _columns(answer: Answer, format: Format) -> dict[str, Any]:
    """A mapping is spread over several columns. So is an embedding, unless the format can keep it whole."""
    columns: dict[str, Any] = {}
    for key, value in answer.items():
        name = _COLUMNS.get(key, key)
        if isinstance(value, dict):
            columns |= {f"{name}_{part}": number for part, number in value.items()}
        elif key == "embedding" and not format.has_vectors:
            columns |= {f"{name}_{index}": number for index, number in enumerate(value)}
        elif key != "labels":  # `label` has them too
            columns[name] = value
    return columns
