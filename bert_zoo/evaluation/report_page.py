"""The page of `evaluate --report`. Every table is cut to its worst lines, so it reads alike for 2 classes or 200."""

import collections
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from bert_zoo.evaluation.mistakes import Marked
from bert_zoo.fileio import html_report
from bert_zoo.fileio.html_report import plot, table, tag
from bert_zoo.metrics import calibration, classification

_MOST_LINES = 15
_LONGEST_TEXT = 300  # characters
_WANTED_ACCURACIES = (0.9, 0.95, 0.98, 0.99)


def page(marked: Marked, scores: Mapping[str, Any], model: str) -> str:
    """The whole page, for the `scores` that `evaluate` prints and the name of the `model`."""
    figures = [(name.replace("_", " "), f"{value:.4f}") for name, value in scores.items() if isinstance(value, float)]
    dataset = marked.dataset
    note = f"{len(marked.mistakes):,} of {len(dataset.examples):,} rows are wrong, among {len(dataset.labels)} classes."
    sections = [*_confusions(marked), *_classes(marked), *_coverage(marked), *_reliability(marked), *_worst(marked)]
    settings = {"model": model, "input": dataset.path}
    return html_report.report("Evaluation", [note], [("Score", "Value"), *figures], sections, settings)


def _confusions(marked: Marked) -> list[str]:
    if not marked.mistakes:
        return []
    class_sizes = collections.Counter(marked.dataset.labels[target] for target in marked.dataset.targets)
    pairs = collections.Counter((mistake.right, mistake.given) for mistake in marked.mistakes)
    rows: list[tuple[object, ...]] = [("Right label", "Given label", "Rows", "Share of the class")]
    for (right, given), count in pairs.most_common(_MOST_LINES):
        rows.append((right, given, count, f"{count / class_sizes[right]:.0%}"))
    return [tag("h2", "The classes most often confused"), table(rows)]


def _classes(marked: Marked) -> list[str]:
    given, targets = marked.probabilities.argmax(axis=1), np.asarray(marked.dataset.targets)
    by_class = classification.per_class(given, targets, marked.dataset.labels)
    present = [(label, scores) for label, scores in by_class.items() if scores["examples"]]
    rows: list[tuple[object, ...]] = [("Class", "Rows", "Precision", "Recall", "F1")]
    for label, scores in sorted(present, key=lambda entry: entry[1]["f1"])[:_MOST_LINES]:
        rows.append((label, scores["examples"], *(f"{scores[name]:.3f}" for name in ("precision", "recall", "f1"))))
    return [tag("h2", "The weakest classes"), table(rows)]


def _coverage(marked: Marked) -> list[str]:
    curve = calibration.coverage(marked.confidences, marked.is_right)

    def draw(axes: Any) -> None:
        axes.plot(100 * curve.answered, 100 * curve.accuracy)
        axes.set(xlabel="rows answered, %", ylabel="accuracy on those rows, %", xlim=(0, 100))

    rows = [("For an accuracy of", "Use --threshold", "Rows answered")]
    for wanted in _WANTED_ACCURACIES:
        reached = np.flatnonzero(curve.accuracy >= wanted)
        if reached.size:
            lowest = reached[-1]
            rows.append((f"{wanted:.0%}", f"{curve.thresholds[lowest]:.4f}", f"{curve.answered[lowest]:.1%}"))
        else:
            rows.append((f"{wanted:.0%}", "none reaches it", ""))
    caption = "The model answers the rows that it is surest of, and abstains on the rest."
    caveat = "These thresholds were picked on these very rows, so new rows may score a little lower."
    return [tag("h2", "Accuracy against the share answered"), plot(draw, caption), table(rows), tag("p", caveat)]


def _reliability(marked: Marked) -> list[str]:
    bins = calibration.bins(marked.confidences, marked.is_right)

    def draw(axes: Any) -> None:
        axes.plot([0, 100], [0, 100], color="gray", linestyle="--", linewidth=0.8)
        axes.plot([100 * each.confidence for each in bins], [100 * each.accuracy for each in bins], marker="o")
        axes.set(xlabel="confidence, %", ylabel="accuracy, %")

    caption = "Each point is a tenth of the rows. Below the dashed line, the model is surer than it should be."
    return [tag("h2", "Reliability"), plot(draw, caption)]


def _worst(marked: Marked) -> list[str]:
    if not marked.mistakes:
        return []
    rows: list[tuple[object, ...]] = [("Text", "Right label", "Given label", "Confidence", marked.dataset.unit.title())]
    for _, example, right, given, confidence in marked.mistakes[:_MOST_LINES]:
        text, *rest = textwrap.wrap(" | ".join(example.texts)[: 2 * _LONGEST_TEXT], _LONGEST_TEXT) or [""]
        rows.append((f"{text} …" if rest else text, right, given, f"{confidence:.3f}", example.line))
    note = "The model was surest of these. Look at their labels, since some may be wrong."
    return [tag("h2", "The worst mistakes"), tag("p", note), table(rows)]
