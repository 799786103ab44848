"""A classifier's answers beside the right ones, and the sheet of those that are wrong."""

import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bert_zoo.fileio import files, spreadsheet
from bert_zoo.inputs import table
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled


class Mistake(NamedTuple):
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
            found.append(Mistake(self.dataset.examples[row], labels[right], labels[given], confidence))
        return sorted(found, key=lambda mistake: -mistake.confidence)


def write_sheet(path: Path, marked: Marked) -> None:
    """Writes the wrong rows as CSV, or as TSV if the name ends so."""
    text_names = ["text", "text_pair"][: marked.dataset.texts]
    rows: list[list[object]] = [[marked.dataset.unit, *text_names, "label", "predicted_label", "confidence"]]
    for example, right, given, confidence in marked.mistakes:
        rows.append([example.line, *example.texts, right, given, confidence])
    delimiter = spreadsheet.DELIMITERS.get(table.ending(path), ",")
    with files.staged(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as file:
        spreadsheet.write_rows(file, rows, delimiter)
