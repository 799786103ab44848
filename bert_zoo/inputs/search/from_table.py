"""Reads a table that has a query and a passage in each row, and perhaps a relevance or negatives."""

import re
from collections.abc import Iterator
from typing import Any

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.inputs import understood
from bert_zoo.inputs.examples import whole_characters
from bert_zoo.inputs.search.judged import Judged, Query, grade_of, name_of
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import search_columns
from bert_zoo.tables.columns import Columns
from bert_zoo.tables.rows import Row, Table, Unreadable, is_blank


def read(table: Table, settings: FileSettings) -> Judged:
    """Rows with the same query are gathered wherever they stand. A pair that comes twice has its higher grade."""
    columns, negative_columns = search_columns.find(table, settings)
    query_column, passage_column = columns.texts
    grades_by_query: dict[str, dict[str, float]] = {}
    first_lines: dict[str, int] = {}
    passages: dict[str, str] = {}
    for row in _rows(table, columns):
        cells = _Cells(table.place(row.line), row.cells, columns)
        query, texts = cells.one_text(query_column), cells.some_texts(passage_column)
        judged = list(zip(texts, cells.grades(len(texts)), strict=True))
        judged += [(text, 0.0) for column in negative_columns for text in cells.texts(column)]
        if not grades_by_query:
            understood.log_row(cells.place, [query, texts[0]], f"the relevance {judged[0][1]:g}")
        first_lines.setdefault(query, row.line)
        grades = grades_by_query.setdefault(query, {})
        for text, grade in judged:
            name = name_of(text)
            passages[name] = text
            grades[name] = max(grade, grades.get(name, grade))

    used = [*columns.texts, *([] if columns.label is None else [columns.label])]
    roles = [*zip(("query", "passage", "relevance"), used, strict=False), *(("negatives", c) for c in negative_columns)]
    log.info("%s: %s.", table.path, ", ".join(f"{role} in {columns.describe(index)}" for role, index in roles))
    queries = [Query((query,), grades, first_lines[query]) for query, grades in grades_by_query.items()]
    return Judged(table.path, queries, passages, columns=tuple(columns.names[i] for i in used) if columns.names else ())


def plain_text(text: str) -> str:
    """A text as it is compared with others: without outer spaces, and with one kind of line end."""
    return re.sub(r"\r+\n", "\n", whole_characters(str(text))).strip()


def _rows(table: Table, columns: Columns) -> Iterator[Row]:
    least_width = 1 + max(*columns.texts, columns.label or 0)
    for line, cells in table.rows():
        if line < columns.first_line or is_blank(cells):
            continue
        if len(cells) < least_width or not is_blank(cells[columns.width :]):
            raise UserError(
                f"{table.place(line)}: {len(cells)} column(s), where the first row has {columns.width}. "
                f"Quote any cell that holds {table.delimiter!r}, or name the right --delimiter."
            )
        if columns.names and all(str(cells[index]).strip() == columns.names[index] for index in columns.texts):
            raise UserError(f"{table.place(line)}: the header comes again. Remove that line.")
        yield Row(line, [*cells, *[""] * (columns.width - len(cells))])


class _Cells:
    """One row's cells. Those of passages and of their grades may hold lists."""

    def __init__(self, place: str, cells: list[Any], columns: Columns) -> None:
        self.place, self._cells, self._columns = place, cells, columns

    def texts(self, index: int) -> list[str]:
        """The texts of a cell, of which an empty one has none."""
        values = [value for value in self._values(index) if value is not None]
        for value in values:
            if isinstance(value, Unreadable):
                raise self._error(index, value.cause)
            if not isinstance(value, str):
                raise self._error(index, "must hold a text or a list of texts.")
        return list(filter(None, map(plain_text, values)))

    def some_texts(self, index: int) -> list[str]:
        texts = self.texts(index)
        if not texts:
            raise self._error(index, "is empty. Fill it in, or remove the row.")
        return texts

    def one_text(self, index: int) -> str:
        text, *more = self.some_texts(index)
        if more:
            raise self._error(index, "holds several texts, but a row has one query.")
        return text

    def grades(self, passage_count: int) -> list[float]:
        index = self._columns.label
        if index is None:
            return [1.0] * passage_count
        values = self._values(index)
        if len(values) != passage_count:
            raise self._error(index, f"has {len(values)} value(s) for {passage_count} passage(s).")
        return [grade_of("" if value is None else value, self.place) for value in values]

    def _values(self, index: int) -> list[Any]:
        cell = self._cells[index]
        return cell if isinstance(cell, list) else [cell]

    def _error(self, index: int, cause: str) -> UserError:
        return UserError(f"{self.place}: {self._columns.describe(index)} {cause}")
