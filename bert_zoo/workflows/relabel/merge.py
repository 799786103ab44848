"""Writes a copy of a training file in which some labels are corrected.

The copy is there to be trained on, so every other cell stays as it is, and no text is escaped for a spreadsheet.
"""

import csv
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import output_formats
from bert_zoo.fileio.sheet import Sheet, as_json, as_text
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings.commands import RelabelSettings
from bert_zoo.tables import json_rows, table
from bert_zoo.workflows.relabel import corrections

NewLabels = Mapping[int, str]  # by row number

_JSON_FORMATS = ("json_lines", "json_array")


def run(settings: RelabelSettings, output: Path) -> None:
    format = output_formats.named_by(output)
    source = ExampleFile(settings.input, settings, labelled=True)
    is_json, is_delimited = source.table.format in _JSON_FORMATS, source.table.format == "delimited"
    if not (format or is_json or is_delimited):
        raise UserError(f"{output}: its ending names no format. Use .csv, .tsv, .jsonl, .parquet or .xlsx.")
    examples = list(source)
    new_labels = corrections.read(settings, examples)
    if is_json and format in (None, output_formats.JSON_LINES):
        with output_formats.text_file(output, marked=False) as file:
            _copy_json(file, TextFile(source.path, settings.encoding), source.label_key, new_labels)
    elif format is None or format.delimiter:
        delimiter = format.delimiter if format else source.table.delimiter
        with output_formats.text_file(output, marked=table.ending(output) == "csv") as file:
            if is_delimited:
                _copy_delimited(file, source, delimiter, new_labels)
            else:
                _write_delimited(file, _corrected(source, len(examples), new_labels, keeps_lists=False), delimiter)
    else:
        keeps_lists = format is not output_formats.FORMATS["xlsx"]
        output_formats.write(output, format, _corrected(source, len(examples), new_labels, keeps_lists))
    if new_labels:
        log.info("%s changes %d of the %d labels.", settings.corrections, len(new_labels), len(examples))
    else:
        log.warning(
            "%s changes 0 of the %d labels. Put the right labels under `corrected`, save it, and merge it again.",
            settings.corrections,
            len(examples),
        )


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
            text = as_json(record)
        file.write(re.sub(r"\s*\n\s*", " ", text.strip()) + "\n")


def _write_delimited(file: TextIO, sheet: Sheet, delimiter: str | None) -> None:
    writer = csv.writer(file, delimiter=delimiter or ",")
    writer.writerow(map(as_text, sheet.names))
    writer.writerows(map(as_text, row) for row in sheet.rows)


def _corrected(source: ExampleFile, row_count: int, new_labels: NewLabels, keeps_lists: bool) -> Sheet:
    """A table of any format with its new labels. Unless it `keeps_lists`, a list of one label becomes that label."""
    widest = max(source.records(), key=len)  # a short row of a delimited file lacks its last keys
    names = list(widest)
    label_key = source.label_key

    def rows() -> Iterator[list[Any]]:
        for row, record in enumerate(source.records()):
            label = record[label_key]
            if isinstance(label, list) and not keeps_lists:
                (label,) = label
            record[label_key] = _in_the_type_of(label, new_labels[row]) if row in new_labels else label
            yield [record.get(name) for name in names]

    return Sheet(names, rows(), row_count)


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
