"""How well a classifier's confidence tells when it should give no answer: on its mistakes, and on texts of no class."""

import dataclasses
from typing import Any

import numpy as np

from bert_zoo.errors import UserError
from bert_zoo.evaluation.mistakes import Marked
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.kinds.base import Outputs
from bert_zoo.metrics import calibration

_WANTED_ACCURACY = 0.95  # for the threshold that is suggested beside texts of no class


def in_scope(outputs: Outputs, dataset: Labelled, ids: list[Any] | None) -> tuple[Outputs, Labelled, list[Any] | None]:
    """The outputs, rows and ids without those of the texts of no class, whose label is the dataset's last."""
    class_count = len(dataset.labels) - 1
    rows = np.flatnonzero(np.asarray(dataset.targets) < class_count).tolist()
    if len(rows) == len(dataset.examples):
        raise UserError(f"{dataset.path}: no row has the label '{dataset.labels[-1]}', which --out_of_scope names.")
    if not rows:
        raise UserError(f"{dataset.path}: every row is out of scope. Add rows of the model's classes to compare with.")
    kept = dataclasses.replace(
        dataset, examples=[dataset.examples[row] for row in rows], labels=dataset.labels[:class_count]
    )
    return {name: values[rows] for name, values in outputs.items()}, kept, ids and [ids[row] for row in rows]


def scores(marked: Marked, threshold: float | None, wanted_accuracy: float | None) -> dict[str, Any]:
    """The entries that `--out_of_scope`, `--threshold` and `--wanted_accuracy` add to the scores.

    To answer a text of no class counts as a mistake.
    """
    found: dict[str, Any] = {}
    confidences, is_outside = marked.confidences.astype(np.float64), marked.is_out_of_scope
    if is_outside.any():
        import sklearn.metrics  # slow to import

        found["out_of_scope_examples"] = int(is_outside.sum())
        found["out_of_scope_auroc"] = float(sklearn.metrics.roc_auc_score(is_outside, -confidences))
        wanted_accuracy = wanted_accuracy or _WANTED_ACCURACY
    if threshold is not None:
        is_answered = confidences >= threshold
        if is_outside.any():
            found["out_of_scope_caught"] = float((~is_answered[is_outside]).mean())
        found["answered"] = float(is_answered[~is_outside].mean())
        found["accuracy_when_answered"] = float(marked.is_right[is_answered].mean()) if is_answered.any() else None
    if wanted_accuracy:
        curve = calibration.coverage(confidences, marked.is_right)
        lowest = curve.lowest_for(wanted_accuracy)
        found["wanted_accuracy"] = wanted_accuracy
        found["suggested_threshold"] = None if lowest is None else float(curve.thresholds[lowest])
    return found
