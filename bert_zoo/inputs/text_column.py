"""The texts of a table that serves as a corpus."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from bert_zoo.fileio.compression import binary_format
from bert_zoo.fileio.files import existing_file
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import json_rows, line_formats, table
from bert_zoo.tables.columns import UnclearDelimiter
from bert_zoo.tables.header import UnclearHeader


def is_table(path: str | Path, encoding: str | None) -> bool:
    """Whether a corpus file is a table. Plain text is not, even if all its lines hold tabs or commas."""
    if table.ending(path) in (*table.DELIMITED_ENDINGS, *table.JSON_ENDINGS) or binary_format(existing_file(path)):
        return True
    file = TextFile(path, encoding)
    if json_rows.looks_like_json(file):
        return True
    first_lines = list(itertools.islice(filter(str.strip, file.lines()), 20))
    return line_formats.is_fasttext(first_lines)


def column_texts(
    path: str | Path, encoding: str | None, text_column: str | None, sheet: str | None = None
) -> Iterator[str]:
    """The text of each row that has one. Only an Excel sheet is held in memory.

    Args:
        path: A table in any format.
        encoding: The value of `--encoding`.
        text_column: The value of `--text_column`. If None, the column is found as it is for `predict`.
        sheet: The value of `--sheet`.
    """
    for example in _open(str(path), FileSettings(text_column=text_column, encoding=encoding, sheet=sheet)):
        if example.texts[0].strip():
            yield example.texts[0]


def _open(path: str, settings: FileSettings) -> ExampleFile:
    """A corpus has no `--header` or `--delimiter` to ask for, so in doubt it is read in the way that loses no text."""
    # A file with no telling name has columns if the user names one.
    has_columns = settings.text_column is not None and table.ending(path) not in table.DELIMITED_ENDINGS
    opened = table.open_table(
        path, settings.encoding, settings.delimiter, has_columns, scan_all_keys=False, sheet=settings.sheet
    )
    try:
        return ExampleFile(opened, settings, labelled=False, texts=1, is_corpus=True)
    except UnclearHeader:
        return _open(path, dataclasses.replace(settings, header=False))
    except UnclearDelimiter:
        return _open(path, dataclasses.replace(settings, delimiter="none"))
