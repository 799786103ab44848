"""The sheet that `suggest` writes, and the labelled rows of one or more files, which may be such sheets."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files, output_formats, spreadsheet
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.fileio.paths import locate
from bert_zoo.fileio.sheet import Sheet
from bert_zoo.inputs import label_checks, label_parsing, labelled
from bert_zoo.inputs.examples import LISTED, Example, ExampleFile
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import table
from bert_zoo.tables.column_names import TEXT_NAMES
from bert_zoo.tables.rows import Row
from sflm_tf.labelling import known_header

_SUGGESTED, _CHOSEN = "suggested_label", "chosen"
_AT_RANDOM, _AS_USEFUL = "at random", "as useful"


class Suggestion(NamedTuple):
    texts: tuple[str, ...]
    label: str  # the model's
    is_random: bool


class Rows(NamedTuple):
    """Labelled rows, and the numbers of those that `suggest` did not choose as useful. None is all of them."""

    train: Labelled | None
    random_rows: list[int] | None


def write(path: Path, suggestions: Sequence[Suggestion]) -> None:
    format = output_formats.for_sheet(path)
    names = [*TEXT_NAMES[: len(suggestions[0].texts)], "label", _SUGGESTED, _CHOSEN]
    rows = [
        [*map(format.cut_to_fit, texts), "", label, _AT_RANDOM if is_random else _AS_USEFUL]
        for texts, label, is_random in suggestions
    ]
    output_formats.write(path, format, Sheet(names, rows, len(rows)))


def sources(train: TableSource | None) -> list[TableSource]:
    """The tables that `--train` names. A folder is one table, and a glob may be several."""
    if isinstance(train, str) and not locate(train).exists():
        return list(map(str, files.expand(train)))
    return [train] if train else []


def read(train: TableSource, settings: FileSettings, labels: Sequence[str] | None, several: bool = False) -> Rows:
    """Reads the rows that have been labelled.

    Args:
        train: The value of `--train`.
        settings: The flags that describe the files. A sheet needs none of them.
        labels: The classes, or None if the rows define them.
        several: Whether a row has any number of labels.
    """
    opened = [file for source in sources(train) if (file := _open(source, settings, several))]
    if not opened:
        return Rows(None, None)
    if labels is None and len(opened) > 1:
        labels = _classes_in(opened, str(train), settings)
    parts = [labelled.from_file(file, settings, labels) for file in opened]
    is_random = [each for file, part in zip(opened, parts, strict=True) for each in _are_random(file, part)]
    random_rows = None if all(is_random) else [row for row, each in enumerate(is_random) if each]
    return Rows(parts[0] if len(parts) == 1 else _joined(parts, str(train)), random_rows)


def _open(source: TableSource, settings: FileSettings, several: bool) -> ExampleFile | None:
    """The table. Of a sheet, it has only the rows that have been filled, and it is None if none has."""
    opened = table.open_table(source, settings.encoding, settings.delimiter, need_columns=True, sheet=settings.sheet)
    sheet = known_header.below(opened, {"text", "label", _SUGGESTED}.issubset)
    if several or sheet is None:
        return ExampleFile(opened, settings, labelled=True, several=several)

    label_column = (sheet.keys or []).index("label")

    def filled_rows() -> Iterator[Row]:
        for line, cells in sheet.rows():
            if cells[label_column] and str(cells[label_column]).strip():
                yield Row(line, [spreadsheet.unguarded(cell) if isinstance(cell, str) else cell for cell in cells])

    if not any(filled_rows()):
        log.info("%s: no row has been labelled yet.", opened.path)
        return None
    flags = FileSettings(literal_labels=settings.literal_labels)
    return ExampleFile(dataclasses.replace(sheet, rows=filled_rows), flags, labelled=True)


def _are_random(file: ExampleFile, rows: Labelled) -> list[bool]:
    """A user's own rows count as random. Those of a sheet do only if it says so."""
    names = file.columns.names or []
    if _SUGGESTED not in names:
        return [True] * len(rows.examples)
    return [dict(zip(names, cells, strict=False)).get(_CHOSEN) == _AT_RANDOM for _, cells in file.with_cells()]


def _classes_in(opened: Sequence[ExampleFile], name: str, settings: FileSettings) -> list[str]:
    labels: set[str] = set()
    for file in opened:
        examples = list(file)
        labels.update(label_parsing.labels_in(examples, label_parsing.separator_of(examples) if file.several else None))
    if not settings.literal_labels:
        label_checks.check_names(sorted(labels), name, settings)
    return label_parsing.in_order(labels, name)


def _joined(parts: Sequence[Labelled], name: str) -> Labelled:
    examples: list[Example] = []
    for part in parts:
        if part.texts != parts[0].texts:
            raise UserError(f"{part.path}: its rows have {part.texts} text(s), unlike those of {parts[0].path}.")
        for example in part.examples:  # each file may have its own mark between a row's labels
            listed = "".join(label + LISTED for label in label_parsing.split(str(example.label), part.separator))
            examples.append(example._replace(label=listed) if part.separator else example)
    return dataclasses.replace(parts[0], path=name, examples=examples)
