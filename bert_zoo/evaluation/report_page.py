"""The page of `evaluate --report`. Every table is cut to its worst lines, so it reads alike for 2 classes or 200."""

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bert_zoo.evaluation.mistakes import Marked
from bert_zoo.fileio import html_report
from bert_zoo.fileio.html_report import plot, table, tag
from bert_zoo.inputs.examples import Example
from bert_zoo.metrics import calibration, classification
from bert_zoo.tables.column_names import TEXT_NAMES

Explain = Callable[[Sequence[Example]], Iterable[list[Any]]]  # as `Answerer.explanations`

_MOST_LINES = 15
_LONGEST_TEXT = 300  # characters
_WANTED_ACCURACIES = (0.9, 0.95, 0.98, 0.99)


def page(marked: Marked, scores: Mapping[str, Any], model: str, explain: Explain) -> str:
    """The whole page, for the `scores` that `evaluate` prints and the name of the `model`."""
    figures = [(name.replace("_", " "), f"{value:.4f}") for name, value in scores.items() if isinstance(value, float)]
    dataset = marked.dataset
    class_count = marked.probabilities.shape[1]
    note = f"{len(marked.mistakes):,} of {len(dataset.examples):,} rows are wrong, among {class_count} classes."
    if outside := marked.is_out_of_scope.sum():
        note += f" That counts the {outside:,} rows of no class, which the accuracy above leaves out."
    sections = [*_against_baseline(scores), *_confusions(marked), *_classes(marked), *_coverage(marked)]
    sections += [*_reliability(marked), *_worst(marked, explain)]
    settings = {"model": model, "input": dataset.path}
    return html_report.report("Evaluation", [note], [("Score", "Value"), *figures], sections, settings)


def _against_baseline(scores: Mapping[str, Any]) -> list[str]:
    if "baseline" not in scores:
        return []
    note = "{changed:,} rows are answered otherwise: {better:,} better, and {worse:,} worse.".format_map(scores)
    shared = [name for name, value in scores["baseline"].items() if isinstance(value, float) and name in scores]
    both = [(name.replace("_", " "), f"{scores['baseline'][name]:.4f}", f"{scores[name]:.4f}") for name in shared]
    moved = sorted(scores["f1_change"].items(), key=lambda entry: -abs(entry[1]))[:_MOST_LINES]
    changes = [(label, f"{change:+.3f}") for label, change in moved if change]
    tables = [table([("Score", "Baseline", "This model"), *both]), table([("Class", "Change in F1"), *changes])]
    return [tag("h2", "Against the baseline"), tag("p", note), *tables]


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
    classes = marked.dataset.labels[: marked.probabilities.shape[1]]
    present = [(label, by_class[label]) for label in classes if by_class[label]["examples"]]
    rows: list[tuple[object, ...]] = [("Class", "Rows", "Precision", "Recall", "F1")]
    for label, scores in sorted(present, key=lambda entry: entry[1]["f1"])[:_MOST_LINES]:
        rows.append((label, scores["examples"], *(f"{scores[name]:.3f}" for name in ("precision", "recall", "f1"))))
    return [tag("h2", "The weakest classes"), table(rows)]


def _coverage(marked: Marked) -> list[str]:
    curve = calibration.coverage(marked.confidences, marked.is_right)

    def draw(axes: Any) -> None:
        axes.plot(100 * curve.answered, 100 * curve.accuracy)
        axes.set(xlabel="rows answered, %", ylabel="accuracy on those rows, %", xlim=(0, 100))

    outside = marked.confidences[marked.is_out_of_scope]
    header = ["For an accuracy of", "Use --threshold", "Rows answered"]
    rows = [[*header, "Texts of no class caught"] if outside.size else header]
    for wanted in _WANTED_ACCURACIES:
        lowest = curve.lowest_for(wanted)
        if lowest is None:
            rows.append([f"{wanted:.0%}", "none reaches it", ""])
            continue
        threshold = curve.thresholds[lowest]
        caught = [f"{np.mean(outside < threshold):.1%}"] if outside.size else []
        rows.append([f"{wanted:.0%}", f"{threshold:.4f}", f"{curve.answered[lowest]:.1%}", *caught])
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


def _worst(marked: Marked, explain: Explain) -> list[str]:
    worst = marked.mistakes[:_MOST_LINES]
    if not worst:
        return []
    rows: list[tuple[object, ...]] = [("Text", "Right label", "Given label", "Confidence", marked.dataset.unit.title())]
    explanations = explain([mistake.example for mistake in worst])
    for (_, example, right, given, confidence), words in zip(worst, explanations, strict=True):
        text = html_report.highlighted(_shortened(_weighed_parts(example, words)))
        rows.append((text, right, given, f"{confidence:.3f}", example.line))
    note = (
        "The model was surest of these. Look at their labels, since some may be wrong. "
        "Orange words speak for the given label, and blue words against it."
    )
    return [tag("h2", "The worst mistakes"), tag("p", note), table(rows)]


def _weighed_parts(example: Example, words: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, float]]:
    """The row's words and what stands between them, each with its weight as a share of the strongest."""
    strongest = max((abs(word["weight"]) for word in words), default=0) or 1
    for name, text in zip(TEXT_NAMES, example.texts, strict=False):
        if name == "text_pair":
            yield " | ", 0
        end = 0
        for word in words:
            if word.get("in", "text") == name:
                yield text[end : word["start"]], 0
                yield word["text"], word["weight"] / strongest
                end = word["end"]
        yield text[end:], 0


def _shortened(parts: Iterable[tuple[str, float]]) -> Iterator[tuple[str, float]]:
    room = _LONGEST_TEXT
    for text, strength in parts:
        yield text[:room], strength
        room -= len(text)
        if room < 0:
            yield " …", 0
            return
