"""Writes a copy of a training file in which some labels are corrected.

The copy is there to be trained on, so every other cell stays as it is, and no text is escaped for a spreadsheet.
"""

import csv
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files, spreadsheet
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs import json_rows, table
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings.commands import RelabelSettings
from bert_zoo.workflows.relabel import corrections

NewLabels = Mapping[int, str]  # by row number

# A file with one of these endings would be taken for a format that is read, but not written.
UNWRITTEN_ENDINGS = (".gz", ".bz2", ".xz", ".parquet", ".arrow", ".feather", ".xlsx", ".xls")

_JSON_FORMATS = ("json_lines", "json_array")


def run(settings: RelabelSettings, output: Path) -> None:
    source = ExampleFile(settings.input, settings, labelled=True)
    _check_ending(source, output)
    examples = list(source)
    new_labels = corrections.read(settings, examples)
    ending = table.ending(output)
    encoding = "utf-8-sig" if ending == "csv" else "utf-8"  # Excel needs the byte-order mark
    with files.staged(output) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        if source.table.format in _JSON_FORMATS:
            _copy_json(file, TextFile(source.path, settings.encoding), source.label_key, new_labels)
        elif source.table.format == "delimited":
            _copy_delimited(file, source, spreadsheet.DELIMITERS.get(ending, source.table.delimiter), new_labels)
        else:
            _write_records(file, source, spreadsheet.DELIMITERS.get(ending), new_labels)
    if new_labels:
        log.info("%s changes %d of the %d labels.", settings.corrections, len(new_labels), len(examples))
    else:
        log.warning(
            "%s changes 0 of the %d labels. Put the right labels under `corrected`, save it, and merge it again.",
            settings.corrections,
            len(examples),
        )


def _check_ending(source: ExampleFile, output: Path) -> None:
    """JSON stays JSON and a delimited file stays one. Any other table becomes whichever of the two is asked for."""
    is_written = output.suffix.lower() not in UNWRITTEN_ENDINGS
    says_json = table.ending(output) in table.JSON_ENDINGS
    says_delimited = table.ending(output) in spreadsheet.DELIMITERS
    if source.table.format in _JSON_FORMATS:
        if says_delimited or not is_written:
            raise UserError(f"{output}: the new file is JSON Lines, like {source.path}, so give it such an ending.")
    elif source.table.format == "delimited":
        if says_json or not is_written:
            raise UserError(f"{output}: the new file is a table, like {source.path}, so give it such an ending.")
    elif not (is_written and (says_json or says_delimited)):
        raise UserError(f"{output}: the new file is CSV or JSON Lines, so give it the ending .csv or .jsonl.")


def _copy_delimited(file: TextIO, source: ExampleFile, delimiter: str | None, new_labels: NewLabels) -> None:
    dialect: dict[str, Any] = {"delimiter": delimiter}
    if delimiter == "\t" and not source.table.quoted:  # its quotes are text, as in GLUE
        dialect |= {"quoting": csv.QUOTE_NONE, "quotechar": None, "lineterminator": "\n"}
    writer = csv.writer(file, **dialect)
    if source.columns.names:
        writer.writerow(source.columns.names)
    label_column = source.used[-1]
    for row, (_, cells) in enumerate(source.with_cells()):
        if row in new_labels:
            cells[label_column] = new_labels[row]
        writer.writerow(cells)


def _copy_json(file: TextIO, source: TextFile, label_key: str, new_labels: NewLabels) -> None:
    """An object whose label stays keeps its very text, but on one line."""
    for row, (_, text) in enumerate(json_rows.json_texts(source)):
        if row in new_labels:
            record = json.loads(text)
            record[label_key] = _in_the_type_of(record[label_key], new_labels[row])
            text = _json_text(record)
        file.write(re.sub(r"\s*\n\s*", " ", text.strip()) + "\n")


def _write_records(file: TextIO, source: ExampleFile, delimiter: str | None, new_labels: NewLabels) -> None:
    """Writes a table of any format with that `delimiter`, or with none as JSON Lines."""
    writer = csv.writer(file, delimiter=delimiter) if delimiter else None
    for row, record in enumerate(source.records()):
        label = record[source.label_key]
        if writer and isinstance(label, list):  # a delimited file has no lists, and this one holds a single label
            (label,) = label
        if row in new_labels:
            label = _in_the_type_of(label, new_labels[row])
        record[source.label_key] = label
        if writer is None:
            file.write(_json_text(record) + "\n")
            continue
        if row == 0:
            writer.writerow(record.keys())
        writer.writerow(_json_text(cell) if isinstance(cell, list | dict) else cell for cell in record.values())


def _in_the_type_of(old_value: Any, label: str) -> Any:
    """A label that was a JSON number or boolean stays one if it can, and one that was a one-item list stays a list."""
    if isinstance(old_value, list):
        return [_in_the_type_of(old_value[0], label)]
    if isinstance(old_value, str):
        return label
    try:
        value = json.loads(label)
    except ValueError:
        return label
    return value if json.dumps(value) == label else label


def _json_text(value: Any) -> str:
    """Half of a surrogate pair, which UTF-8 cannot hold, is written as its JSON escape."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
