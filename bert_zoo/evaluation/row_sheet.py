"""A sheet of some of the rows that were scored, with what became of each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bert_zoo.fileio import output_formats
from bert_zoo.fileio.sheet import Sheet
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.tables.column_names import TEXT_NAMES


def write(
    path: Path, dataset: Labelled, ids: Sequence[Any] | None, names: Sequence[str], cells: Mapping[int, Sequence[Any]]
) -> None:
    """Writes each row's place, id and texts, and then its `cells`.

    Args:
        path: The file. Its ending gives the format, which is otherwise CSV.
        dataset: All the rows.
        ids: Their ids, if they have any.
        names: The names of the cells' columns.
        cells: The cells of each row to write, by its number in `dataset`, in the order of the sheet.
    """
    format = output_formats.for_sheet(path)
    id_names = [] if ids is None else ["id"]
    text_names = TEXT_NAMES[: dataset.texts]
    rows = []
    for row, own_cells in cells.items():
        example, row_id = dataset.examples[row], [] if ids is None else [ids[row]]
        rows.append([example.line, *row_id, *map(format.cut_to_fit, example.texts), *own_cells])
    output_formats.write(path, format, Sheet([dataset.unit, *id_names, *text_names, *names], rows, len(rows)))
