"""A classifier's answers beside the right ones, and the sheet of those that are wrong."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bert_zoo.fileio import output_formats
from bert_zoo.fileio.sheet import Sheet
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled


class Mistake(NamedTuple):
    row: int  # among all the rows, from 0
    example: Example
    right: str
    given: str
    confidence: float


@dataclasses.dataclass(frozen=True)
class Marked:
    """Labelled rows, and the `probabilities` [rows, classes] that a model gave them."""

    dataset: Labelled
    probabilities: np.ndarray

    @property
    def confidences(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    @property
    def is_right(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1) == np.asarray(self.dataset.targets)

    @functools.cached_property
    def mistakes(self) -> list[Mistake]:
        """The wrong rows. Those that the model was surest of come first, as their labels are likeliest to be wrong."""
        labels, found = self.dataset.labels, []
        for row in np.flatnonzero(~self.is_right).tolist():
            right, given = self.dataset.targets[row], self.probabilities[row].argmax()
            confidence = float(self.probabilities[row, given])
            found.append(Mistake(row, self.dataset.examples[row], labels[right], labels[given], confidence))
        return sorted(found, key=lambda mistake: -mistake.confidence)


def write_sheet(path: Path, marked: Marked, ids: Sequence[Any] | None) -> None:
    """Writes the wrong rows in the format that the name asks for, or else as CSV. `ids` are those of all the rows."""
    format = output_formats.named_by(path) or output_formats.FORMATS["csv"]
    id_names = [] if ids is None else ["id"]
    text_names = ["text", "text_pair"][: marked.dataset.texts]
    names = [marked.dataset.unit, *id_names, *text_names, "label", "predicted_label", "confidence"]
    rows = []
    for row, example, right, given, confidence in marked.mistakes:
        row_id = [] if ids is None else [ids[row]]
        rows.append([example.line, *row_id, *map(format.cut_to_fit, example.texts), right, given, confidence])
    output_formats.write(path, format, Sheet(names, rows, len(rows)))
