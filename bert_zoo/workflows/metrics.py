"""Scores for classes, sets of classes and numbers. scikit-learn and SciPy load only where they are needed."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from bert_zoo.console import log

THRESHOLD = 0.5  # the probability from which a multi-label model gives a label

# What can choose a run's best step; the first is the default.
CLASSES = ("accuracy", "macro_f1", "f1", "matthews_correlation", "loss")
SETS = ("micro_f1", "macro_f1", "accuracy", "loss")
NUMBERS = ("loss", "mean_absolute_error", "pearson", "spearman")


def choices(labels: Sequence[str] | None, separator: str | None) -> tuple[str, ...]:
    return SETS if separator else CLASSES if labels else NUMBERS


def score(answers: np.ndarray, targets: Any, metrics: Sequence[str], warn: bool = True) -> dict[str, float]:
    """`answers` are probabilities [B, classes], or scores [B, 1]. `targets` are those of `Labelled`."""
    truth = np.asarray(targets)
    if truth.ndim == 2:
        if warn and truth.any() and not (answers >= THRESHOLD).any():
            log.warning("No row was given any label.")
        return _set_scores(answers, truth)
    if answers.shape[1] == 1:
        return _number_scores(answers[:, 0], truth)
    scores = _class_scores(answers, truth, metrics)
    if warn and len(set(answers.argmax(axis=1))) == 1 < len(set(truth)):
        log.warning(
            "Every row was given the same label. Always giving the commonest one scores %.3f.",
            scores["majority_accuracy"],
        )
    return scores


def _number_scores(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    import scipy.stats

    errors = predicted - truth
    scores = {"pearson": 0.0, "spearman": 0.0, "loss": float(np.mean(errors**2))}
    if np.ptp(predicted) and np.ptp(truth):
        scores["pearson"] = float(scipy.stats.pearsonr(predicted.astype(np.float64), truth).statistic)
        scores["spearman"] = float(scipy.stats.spearmanr(predicted, truth).statistic)
    return scores | {"mean_absolute_error": float(np.mean(np.abs(errors)))}


def _class_scores(probabilities: np.ndarray, truth: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
    """Accuracy and loss, the named `metrics`, and the accuracy of always giving the commonest label."""
    predicted, classes = probabilities.argmax(axis=1), probabilities.shape[1]
    scores = {"accuracy": float(np.mean(predicted == truth))}
    if set(metrics) - {"accuracy", "loss"}:
        import sklearn.metrics

        if "f1" in metrics:
            (f1,) = sklearn.metrics.f1_score(truth, predicted, labels=[classes - 1], average=None, zero_division=0)
            scores["f1"] = float(f1)
        if "macro_f1" in metrics:
            scores["macro_f1"] = float(sklearn.metrics.f1_score(truth, predicted, average="macro", zero_division=0))
        if "matthews_correlation" in metrics:
            scores["matthews_correlation"] = float(sklearn.metrics.matthews_corrcoef(truth, predicted))
    scores["loss"] = _log_loss(probabilities[np.arange(len(truth)), truth])
    scores["majority_accuracy"] = float(np.bincount(truth).max() / len(truth))
    return scores


def _set_scores(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """`accuracy` counts the rows whose whole set is right."""
    import sklearn.metrics

    predicted = probabilities >= THRESHOLD
    scores = {"accuracy": float(np.mean((predicted == truth).all(axis=1)))}
    for mean in ("micro", "macro"):
        scores[f"{mean}_f1"] = float(sklearn.metrics.f1_score(truth, predicted, average=mean, zero_division=0))
    return scores | {"loss": _log_loss(np.where(truth, probabilities, 1 - probabilities))}


def _log_loss(likelihoods: np.ndarray) -> float:
    return float(-np.log(np.maximum(likelihoods.astype(np.float64), 1e-38)).mean())


def by_class(probabilities: np.ndarray, targets: Any, labels: Sequence[str]) -> dict[str, Any]:
    """`per_class`, and for single labels `confusion_matrix`: by true label, how often each label was given."""
    import sklearn.metrics

    truth = np.asarray(targets)
    predicted = probabilities >= THRESHOLD if truth.ndim == 2 else probabilities.argmax(axis=1)
    columns = sklearn.metrics.precision_recall_fscore_support(
        truth, predicted, labels=range(len(labels)), zero_division=0
    )
    found: dict[str, Any] = {"per_class": {}}
    for label, precision, recall, f1, rows in zip(labels, *(column.tolist() for column in columns), strict=True):
        found["per_class"][label] = {"precision": precision, "recall": recall, "f1": f1, "examples": int(rows)}
    if truth.ndim == 1:  # zeros are left out, as there may be thousands of classes
        found["confusion_matrix"] = {label: {} for label in labels}
        for (right, given), count in sorted(collections.Counter(zip(truth, predicted, strict=True)).items()):
            found["confusion_matrix"][labels[right]][labels[given]] = count
    return found


def class_table(found: dict[str, Any], most: int = 20) -> list[list[str]]:
    """The result of `by_class` as rows to print, the header first. Of many classes it shows the worst."""
    classes, confusion = found["per_class"], found.get("confusion_matrix", {})
    shown = list(classes) if len(classes) <= most else sorted(classes, key=lambda label: classes[label]["f1"])[:most]
    given = shown if confusion and len(classes) <= 6 else []
    rows = [["class", "rows", "precision", "recall", "f1", *(f"as {label}" for label in given)]]
    for label in shown:
        shares = (f"{classes[label][name]:.3f}" for name in ("precision", "recall", "f1"))
        rows.append(
            [label, str(classes[label]["examples"]), *shares, *(str(confusion[label].get(o, 0)) for o in given)]
        )
    return rows
