"""A classifier's answers beside the right ones, and the sheet of those that are wrong."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bert_zoo.evaluation import row_sheet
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
    """Labelled rows, and the `probabilities` [rows, classes] that a model gave them.

    The rows may have one more label than the model, which is that of the texts of no class.
    """

    dataset: Labelled
    probabilities: np.ndarray

    @property
    def confidences(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    @property
    def is_right(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1) == np.asarray(self.dataset.targets)

    @property
    def is_out_of_scope(self) -> np.ndarray:
        return np.asarray(self.dataset.targets) >= self.probabilities.shape[1]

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
    cells = {row: (right, given, confidence) for row, _, right, given, confidence in marked.mistakes}
    row_sheet.write(path, marked.dataset, ids, ["label", "predicted_label", "confidence"], cells)
