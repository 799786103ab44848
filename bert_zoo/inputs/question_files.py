"""Tells a user's file of questions with spans from other rows, and reads it in whichever form it was saved.

It is one JSON document in SQuAD's layout, or a table with a row for each question, as `datasets` holds SQuAD.
"""

import re
from collections.abc import Iterator

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.compression import binary_format
from bert_zoo.fileio.memory_table import MemoryTable, TableSource
from bert_zoo.fileio.paths import locate
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs import questions
from bert_zoo.inputs.questions import Question, Questions
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import hub_datasets
from bert_zoo.tables import table as tables
from bert_zoo.tables.rows import Table, typed

_COLUMNS = ("question", "context", "answers")
_QUESTIONS_OF_A_PASSAGE = re.compile(r'"qas"\s*:\s*\[')
_LIST_UNDER_DATA = re.compile(r'\s*\{(\s*"version"\s*:[^,]*,)?\s*"data"\s*:\s*\[')
_ANSWERS = re.compile(r'"answers"\s*:\s*[\[{]')


def holds_spans(source: TableSource, settings: FileSettings) -> bool:
    """Whether the rows to train on are questions with spans. A flag that names a column says that they are not."""
    if settings.text_column or settings.label_column or settings.delimiter:
        return False
    start = _start_of_text(source, settings)
    if start is None:
        return _has_typed_columns(source) and _is_table_of_questions(_open(source, settings))
    if _is_document(start):
        return True
    return _is_json(start) and bool(_ANSWERS.search(start)) and _is_table_of_questions(_open(source, settings))


def is_document(source: TableSource, settings: FileSettings) -> bool:
    """Whether `source` is one JSON value in SQuAD's layout, and not a table."""
    return _is_document(_start_of_text(source, settings) or "")


def read(source: TableSource, settings: FileSettings) -> Questions:
    """Questions with their right answers."""
    if is_document(source, settings):
        return questions.read_file("span", source, labelled=True, encoding=settings.encoding)
    table = _open(source, settings)
    if not set(_COLUMNS) <= set(table.keys or ()):
        raise UserError(
            f"{table.path}: expected SQuAD's layout, or JSON or Parquet with the columns question, context and answers."
        )
    return questions.checked(list(_table_questions(table)), table.path, labelled=True)


def _is_document(start: str) -> bool:
    if _LIST_UNDER_DATA.match(start):
        return '"context"' in start or '"paragraphs"' in start
    return _is_json(start) and bool(_QUESTIONS_OF_A_PASSAGE.search(start))


def _is_json(start: str) -> bool:
    return start.lstrip().startswith(("{", "["))


def _start_of_text(source: TableSource, settings: FileSettings) -> str | None:
    """None for anything but a text file."""
    if isinstance(source, MemoryTable) or locate(source).is_dir() or binary_format(files.existing_file(source)):
        return None
    return TextFile(source, settings.encoding, warn=False).start


def _has_typed_columns(source: TableSource) -> bool:
    """Whether a source that is no text file can hold a list in a cell. A workbook or a folder of texts cannot."""
    if isinstance(source, MemoryTable):
        return True
    path = locate(source)
    return hub_datasets.is_saved(path) if path.is_dir() else binary_format(path) in ("Parquet", "Arrow")


def _open(source: TableSource, settings: FileSettings) -> Table:
    return tables.open_table(source, settings.encoding, settings.delimiter, need_columns=False, sheet=settings.sheet)


def _is_table_of_questions(table: Table) -> bool:
    """Its `answers` must be objects, as in SQuAD. Bare words there are more likely to be classes."""
    if table.keys is None or not set(_COLUMNS) <= set(table.keys):
        return False
    column = table.keys.index("answers")
    first = next(filter(None, (row.cells[column] for row in table.rows())), None)
    return isinstance(first[0] if isinstance(first, list) else first, dict)


def _table_questions(table: Table) -> Iterator[Question]:
    for number, row in enumerate(table.rows()):
        entry = {key: cell for key, cell in zip(table.keys or (), row.cells, strict=True) if cell is not None}
        with questions.expecting(table.place(row.line), "a question, its context and its answers"):
            yield questions.span_question(entry | {"id": typed(entry.get("id"))}, entry["context"], number)
