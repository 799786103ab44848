"""The user's own rows, which a table of answers repeats, and whose `id` a JSON line carries."""

from collections.abc import Iterator
from typing import Any

from bert_zoo.inputs.examples import ExampleFile, whole_characters
from bert_zoo.kinds.base import Unlabelled
from bert_zoo.tables.column_names import TEXT_NAMES
from bert_zoo.tables.rows import typed


class GivenRows:
    """Iterates over the cells of each example's row, any number of times.

    Attributes:
        names: The columns' names.
        text_column: The column of the first text, into which a tagger's offsets point.
        last_text_column: The column of the last text, into which a span model's offsets point.
        id_column: The column that is named `id`, in any case; or None.
    """

    def __init__(self, source: Unlabelled) -> None:
        self._source = source
        file = source.examples
        if isinstance(file, ExampleFile):
            text_names = dict(zip(file.columns.texts, TEXT_NAMES, strict=False))
            unnamed = [text_names.get(index, f"column_{index}") for index in range(file.columns.width)]
            self.names = list(file.columns.names or unnamed)
            self.text_column, self.last_text_column = file.columns.texts[0], file.columns.texts[-1]
        elif source.records:
            self.names = list(source.records[0])
            self.text_column = self.last_text_column = self.names.index("text")
        else:  # a benchmark's own layout, of which only the texts are kept
            self.names = list(TEXT_NAMES[: source.text_count])
            self.text_column, self.last_text_column = 0, source.text_count - 1
        id_columns = [index for index, name in enumerate(self.names) if name.strip().lower() == "id"]
        self.id_column = min(id_columns, key=lambda index: self.names[index] != "id", default=None)

    def __iter__(self) -> Iterator[list[Any]]:
        file = self._source.examples
        if isinstance(file, ExampleFile):
            return self._file_rows(file)
        if self._source.records:
            return ([record.get(name) for name in self.names] for record in self._source.records)
        return (list(example.texts) for example in file)

    def ids(self) -> Iterator[Any]:
        """Each row's cell in the `id_column`."""
        assert self.id_column is not None
        cells = (row[self.id_column] for row in self)
        return (whole_characters(cell) if isinstance(cell, str) else cell for cell in cells)

    def _file_rows(self, file: ExampleFile) -> Iterator[list[Any]]:
        width = len(self.names)
        for example, cells in file.with_cells():
            row = [*map(typed, cells[:width]), *[""] * (width - len(cells))]
            for column, text in zip(file.columns.texts, example.texts, strict=True):
                row[column] = text  # as the model read it, even if it looks like a number
            yield row
