"""`evaluate --baseline`: what a model answers otherwise than an older one, and whether it is really better."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bert_zoo.errors import UserError
from bert_zoo.evaluation import row_sheet
from bert_zoo.inference.answerer import Answerer
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.kinds.base import Outputs
from bert_zoo.kinds.table import TableKind


@dataclasses.dataclass(frozen=True)
class Side:
    """One of the two models, and its `outputs` for the rows of `dataset`."""

    predictor: Answerer
    outputs: Outputs
    dataset: Labelled

    @property
    def kind(self) -> TableKind:
        assert isinstance(self.predictor.kind, TableKind)
        return self.predictor.kind

    @functools.cached_property
    def answers(self) -> list[Any]:
        """Each row's label, labels or score, in a form that does not depend on the order of the classes."""
        described = self.kind.describe(self.outputs, self.dataset.examples)
        if self.dataset.separator:
            return [sorted(answer["labels"]) for answer in described]
        return [answer["label" if self.dataset.labels else "score"] for answer in described]

    def errors(self) -> np.ndarray:
        return self.kind.row_errors(self.outputs, np.asarray(self.dataset.targets))

    def by_class(self) -> dict[str, Any]:
        return self.kind.score_by_class(self.outputs, self.dataset).get("per_class", {})


def check(model: UsableModel, baseline: UsableModel) -> None:
    kind, other = model.predictor.kind, baseline.predictor.kind
    if not isinstance(kind, TableKind):
        raise UserError(f"--baseline compares classifiers or regressions, but this model gives {kind.gives}.")
    if other.gives != kind.gives:
        raise UserError(f"--baseline: {baseline.source} gives {other.gives}, but the model gives {kind.gives}.")
    if model.card.labels and set(model.card.labels).isdisjoint(baseline.card.labels):
        raise UserError(f"--baseline: {baseline.source} has none of the model's classes.")


def side_of(baseline: UsableModel, dataset: Labelled, batch_size: int) -> Side:
    """The baseline's answers. Classes are matched by name, and it gives no probability to one that it lacks."""
    predictor = baseline.predictor_for(dataset.texts, "--baseline")
    outputs = dict(predictor.outputs(dataset.examples, None, batch_size))
    lacking = [label for label in dataset.labels if label not in baseline.card.labels]
    for name in {"probabilities", "given"}.intersection(outputs):
        outputs[name] = np.pad(outputs[name], ((0, 0), (0, len(lacking))))
    kind = type(predictor.kind)(dataclasses.replace(predictor.kind.card, labels=(*baseline.card.labels, *lacking)))
    with_all_classes = copy.copy(predictor)
    with_all_classes.kind = kind
    return Side(with_all_classes, outputs, dataclasses.replace(dataset, labels=kind.card.labels))


def compare(new: Side, old: Side, metrics: Sequence[str], per_class: bool) -> dict[str, Any]:
    """The entries that `--baseline` adds to the scores.

    The p-value is that of a two-sided sign test on the rows that one model answers better than the other. For a
    classifier, that is McNemar's exact test.
    """
    import scipy.stats  # slow to import

    gains = old.errors() - new.errors()
    better, worse = int((gains > 0).sum()), int((gains < 0).sum())
    comparison = {
        "baseline": old.predictor.scores(old.outputs, old.dataset, metrics, per_class),
        "changed": len(_changed_rows(new, old)),
        "better": better,
        "worse": worse,
        "p_value": float(scipy.stats.binomtest(better, better + worse).pvalue) if better + worse else 1.0,
    }
    before, after = old.by_class(), new.by_class()
    changes = {label: scores["f1"] - before[label]["f1"] for label, scores in after.items() if scores["examples"]}
    return comparison | {"f1_change": changes} if changes else comparison


def _changed_rows(new: Side, old: Side) -> list[int]:
    return [row for row, (now, was) in enumerate(zip(new.answers, old.answers, strict=True)) if now != was]


def write_sheet(path: Path, new: Side, old: Side, ids: Sequence[Any] | None) -> None:
    """Writes the rows whose answers have changed. Those that got worse come first."""
    now, was, gains = new.answers, old.answers, old.errors() - new.errors()
    verdicts = {-1: "worse", 0: "neither", 1: "better"}
    cells = {
        row: [new.dataset.examples[row].label, was[row], now[row], verdicts[int(np.sign(gains[row]))]]
        for row in sorted(_changed_rows(new, old), key=lambda row: gains[row])
    }
    if new.dataset.separator:
        for row, each in cells.items():
            each[0] = [label for label, has in zip(new.dataset.labels, new.dataset.targets[row], strict=True) if has]
    row_sheet.write(path, new.dataset, ids, ["label", "baseline", "predicted", "change"], cells)
