"""The layouts in which labelling tools and data hubs write their rows. Each has one small module, listed here.

A layout of rows turns a tool's record into a plain one, with a `text`, and a `label` or `entities`. A layout of
labels turns one cell into the names of its classes. Each module's `converter` returns None for a table that is not
in its layout. The modules that only `inputs.tagged` uses, such as `conll`, read words and spans.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.inputs.layouts import class_numbers, fasttext_labels, label_studio, prodigy, python_lists, spacy, zero_one
from bert_zoo.inputs.layouts.base import Convert, LabelCells, LabelLayout, LeftOut, Record, Records, Wanted
from bert_zoo.tables.rows import SAMPLE_ROWS, Row, Table, collect_keys, is_blank

# In each table, the first layout that fits is used.
ROW_LAYOUTS = {"Label Studio": label_studio.converter, "Prodigy": prodigy.converter, "spaCy": spacy.converter}
LABEL_LAYOUTS = (class_numbers.converter, zero_one.converter, fasttext_labels.converter, python_lists.converter)


def with_plain_rows(table: Table, wanted: Wanted) -> Table:
    """The table's rows in the plain layout. A table that no tool's layout fits is returned as it is."""
    records = Records(table)
    for tool, converter in ROW_LAYOUTS.items():
        if records.first and (convert := converter(records, wanted)):
            return _converted(records, convert, tool)
    return table


def _converted(records: Records, convert: Convert, tool: str) -> Table:
    source = records.table.rewritten()
    left_out: collections.Counter[str] = collections.Counter()

    def plain_records() -> Iterator[tuple[int, Record]]:
        for line, record in Records(source):
            try:
                yield line, convert(record)
            except LeftOut as reason:
                left_out[str(reason)] += 1
            except UserError as error:
                raise UserError(f"{source.place(line)}: {error}") from None
            except (AttributeError, LookupError, TypeError):
                raise UserError(f"{source.place(line)}: this is not a row as {tool} writes it.") from None

    keys = collect_keys((record for _, record in plain_records()), source.path)
    counts = " and ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    if not keys:
        raise UserError(f"{source.path}: this export of {tool} has no labelled row, but only {counts}.")
    log.info("%s is read as an export of %s%s.", source.path, tool, counts and f"; left out {counts}")

    def rows() -> Iterator[Row]:
        return (Row(line, [record.get(key) for key in keys]) for line, record in plain_records())

    return dataclasses.replace(source, rows=rows, keys=keys)


def with_plain_labels(table: Table, column: int, first_line: int) -> tuple[Table, LabelLayout | None]:
    """The table with the names of classes in its label column, and the layout that the column was in, if any.

    Args:
        table: The table.
        column: The index of its label column.
        first_line: Rows that start above this line are a title or the header.
    """

    def has_label(row: Row) -> bool:
        return row.line >= first_line and column < len(row.cells) and not is_blank([row.cells[column] or ""])

    first_cells = [row.cells[column] for row in itertools.islice(filter(has_label, table.rows()), SAMPLE_ROWS)]
    cells = LabelCells(first_cells, table.class_names.get(table.keys[column]) if table.keys else None)
    layout = next(filter(None, (converter(cells) for converter in LABEL_LAYOUTS)), None) if first_cells else None
    if layout is None:
        return table, None
    source = table.rewritten()

    def rows() -> Iterator[Row]:
        for row in source.rows():
            if has_label(row):
                try:
                    row.cells[column] = layout.convert(row.cells[column])
                except UserError as error:
                    raise UserError(f"{source.place(row.line)}: {error}") from None
            yield row

    return dataclasses.replace(source, rows=rows), layout
