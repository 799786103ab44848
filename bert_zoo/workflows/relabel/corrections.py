"""The sheet that lists suspect rows, and on which a person corrects their labels.

It comes back from a spreadsheet program, which may have sorted it, respelled its numbers and changed its encoding.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bert_zoo.errors import UserError, suggest
from bert_zoo.fileio import output_formats
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.fileio.sheet import Sheet
from bert_zoo.inputs import label_spellings
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.settings.commands import RelabelSettings
from bert_zoo.tables import table
from bert_zoo.tables.column_names import TEXT_NAMES
from bert_zoo.tables.rows import Row, is_blank

_NEEDED_COLUMNS = ("row", "text", "label")
_ROW_NUMBER = re.compile(r"(?P<whole>[0-9]{1,18})([.,]0*)?")  # a spreadsheet may have made 3.0 of 3
_FEWEST_LETTERS_TO_COMPARE = 4
_MOST_LETTERS_COMPARED = 100


class Suspect(NamedTuple):
    """A row whose label the model disagrees with."""

    row: int
    suggested: str
    score: float  # the probability of the suggested label, minus that of the row's own


class _SheetRow(NamedTuple):
    place: str  # the file and the line, for messages
    number: str
    text: str
    label: str  # what stands under `corrected`, or else under `label`


def write(path: Path, data: Labelled, suspects: Iterable[Suspect]) -> None:
    """Writes the sheet in the format that the name asks for, or else as CSV."""
    format = output_formats.for_sheet(path)
    names = ["row", *TEXT_NAMES[: data.texts], "label", "suggested", "score", "corrected"]
    rows = []
    for row, suggested, score in suspects:
        example = data.examples[row]
        rows.append([row, *map(format.cut_to_fit, example.texts), example.label, suggested, round(score, 6), ""])
    output_formats.write(path, format, Sheet(names, rows, len(rows)))


def read(settings: RelabelSettings, examples: Sequence[Example]) -> dict[int, str]:
    """The new label of each row that `--corrections` changes. `examples` are the rows of `--input`."""
    assert settings.corrections is not None
    labels = sorted({str(example.label) for example in examples})
    new_labels: dict[int, str] = {}
    sheet_name = None if table.ending(str(settings.input)) == "xlsx" else settings.sheet
    for sheet_row in _sheet_rows(settings.corrections, sheet_name):
        place, typed = sheet_row.place, sheet_row.label
        row = _row_number(sheet_row, examples, str(settings.input))
        current = str(examples[row].label)
        if not typed:
            raise UserError(f"{place}: the label is empty.")
        # The sheet shows a class in its commonest spelling, which is no correction of a row that has another.
        if not settings.literal_labels and label_spellings.canonical(typed) == label_spellings.canonical(current):
            continue
        label = _meant_label(typed, labels, current)
        if label is None:
            if not settings.new_labels:
                raise UserError(f"{place}: '{typed}' is not a label. {suggest(typed, labels)} Or pass --new_labels.")
            label = typed
        if label == current:
            continue
        if new_labels.get(row, label) != label:
            raise UserError(f"{place}: row {row} has been corrected already, to '{new_labels[row]}'.")
        new_labels[row] = label
    return new_labels


def _sheet_rows(source: TableSource, sheet_name: str | None) -> Iterator[_SheetRow]:
    sheet = table.open_table(source, None, None, need_columns=True, sheet=sheet_name)
    rows = (row for row in sheet.rows() if not is_blank(row.cells))
    names = _skip_to_header(sheet.keys, rows)
    if names is None:
        raise UserError(f"{source}: it needs the columns that `relabel` wrote: row, text, label and corrected.")
    least_width = 1 + max(names.index(name) for name in _NEEDED_COLUMNS)
    for line, cells in rows:
        if len(cells) < least_width or not is_blank(cells[len(names) :]):
            raise UserError(f"{sheet.place(line)}: {len(cells)} column(s), where the header has {len(names)}.")
        values = {name: str(cell or "").strip() for name, cell in zip(names, cells, strict=False)}
        yield _SheetRow(sheet.place(line), values["row"], values["text"], values.get("corrected") or values["label"])


def _skip_to_header(keys: list[str] | None, rows: Iterator[Row]) -> list[str] | None:
    """The columns' names in lower case: a table's `keys`, or else its header, which may stand below a title."""
    candidates = [keys] if keys else (row.cells for row in rows)
    for cells in candidates:
        names = [cell.strip().lower() for cell in cells]
        if all(name in names for name in _NEEDED_COLUMNS):
            return names
    return None


def _row_number(sheet_row: _SheetRow, examples: Sequence[Example], source: str) -> int:
    """The row of the input that a row of the sheet stands for. Their texts must agree."""
    number = _ROW_NUMBER.fullmatch(sheet_row.number)
    if not number or int(number["whole"]) >= len(examples):
        raise UserError(f"{sheet_row.place}: '{sheet_row.number}' is not a row of {source}, which has {len(examples)}.")
    row = int(number["whole"])
    if not _is_same_text(sheet_row.text, examples[row].texts[0]):
        raise UserError(f"{sheet_row.place}: row {row} of {source} has another text. Was the list made from it?")
    return row


def _is_same_text(shown: str, original: str) -> bool:
    """Only the first letters are compared, since spreadsheets rewrite dates and numbers and cut long cells."""
    shown_letters, original_letters = _letters(shown), _letters(original)
    if "?" in shown and not original.isascii():  # saved in an encoding that lacks some of its characters
        shown_letters = shown_letters.encode("ascii", "ignore").decode()
        original_letters = original_letters.encode("ascii", "ignore").decode()
    if len(original_letters) < _FEWEST_LETTERS_TO_COMPARE:
        return True
    return shown_letters[:_MOST_LETTERS_COMPARED] == original_letters[:_MOST_LETTERS_COMPARED]


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFC", text))).casefold()


def _meant_label(typed: str, labels: Sequence[str], current: str) -> str | None:
    """The label that was meant, though a spreadsheet has made 7 of 007 or TRUE of true. None if that is unclear."""
    if typed in labels:
        return typed
    look_alikes = [label for label in labels if _spreadsheet_value(label) == _spreadsheet_value(typed)]
    if current in look_alikes:
        return current
    return look_alikes[0] if len(look_alikes) == 1 else None


def _spreadsheet_value(label: str) -> float | str:
    """What is left of a label that a spreadsheet has opened and saved."""
    try:
        return float(label)
    except ValueError:
        return label.removeprefix("'").casefold()
