"""Scores for classes and sets of classes. scikit-learn is slow to import, so it loads only where it is needed."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MOST_TABLE_ROWS = 20
_MOST_CONFUSION_COLUMNS = 6


def class_scores(probabilities: np.ndarray, targets: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
    """`accuracy`, the named `metrics`, `loss` and `majority_accuracy`.

    Args:
        probabilities: [B, classes].
        targets: [B], each row's class.
        metrics: may name `f1`, which is that of the last class, `macro_f1` and `matthews_correlation`.
    """
    predicted = probabilities.argmax(axis=1)
    scores = {"accuracy": float(np.mean(predicted == targets))}
    if set(metrics) - {"accuracy", "loss"}:
        import sklearn.metrics

        if "f1" in metrics:
            last_class = probabilities.shape[1] - 1
            (f1,) = sklearn.metrics.f1_score(targets, predicted, labels=[last_class], average=None, zero_division=0)
            scores["f1"] = float(f1)
        if "macro_f1" in metrics:
            scores["macro_f1"] = float(sklearn.metrics.f1_score(targets, predicted, average="macro", zero_division=0))
        if "matthews_correlation" in metrics:
            scores["matthews_correlation"] = float(sklearn.metrics.matthews_corrcoef(targets, predicted))
    scores["loss"] = _log_loss(probabilities[np.arange(len(targets)), targets])
    scores["majority_accuracy"] = majority_accuracy(targets)
    return scores


def majority_accuracy(targets: np.ndarray) -> float:
    """The accuracy of always giving the commonest class."""
    return float(np.bincount(targets).max() / len(targets))


def set_scores(predicted: np.ndarray, probabilities: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Scores for rows with any number of labels. `accuracy` counts the rows whose whole set is right.

    All arguments are [B, classes]; `predicted` and `targets` are true where a row has the class.
    """
    import sklearn.metrics

    scores = {"accuracy": float(np.mean((predicted == targets).all(axis=1)))}
    for average in ("micro", "macro"):
        scores[f"{average}_f1"] = float(sklearn.metrics.f1_score(targets, predicted, average=average, zero_division=0))
    scores["loss"] = _log_loss(np.where(targets, probabilities, 1 - probabilities))
    return scores


def _log_loss(likelihoods: np.ndarray) -> float:
    return float(-np.log(np.maximum(likelihoods.astype(np.float64), 1e-38)).mean())


def per_class(predicted: np.ndarray, targets: np.ndarray, labels: Sequence[str]) -> dict[str, dict[str, float]]:
    """Each label's precision, recall, F1 and number of examples, for classes [B] or sets of classes [B, classes]."""
    import sklearn.metrics

    precisions, recalls, f1s, counts = sklearn.metrics.precision_recall_fscore_support(
        targets, predicted, labels=range(len(labels)), zero_division=0
    )
    return {
        label: {"precision": float(precision), "recall": float(recall), "f1": float(f1), "examples": int(count)}
        for label, precision, recall, f1, count in zip(labels, precisions, recalls, f1s, counts, strict=True)
    }


def confusion_matrix(predicted: np.ndarray, targets: np.ndarray, labels: Sequence[str]) -> dict[str, dict[str, int]]:
    """For each true label, how often each label was given. Zeros are left out, as there may be thousands of classes."""
    matrix: dict[str, dict[str, int]] = {label: {} for label in labels}
    counts = collections.Counter(zip(targets, predicted, strict=True))
    for (true_class, given_class), count in sorted(counts.items()):
        matrix[labels[true_class]][labels[given_class]] = count
    return matrix


def class_table(scores: Mapping[str, Any]) -> list[list[str]]:
    """`per_class` and `confusion_matrix` as rows to print, the header first. Of many classes it shows the worst."""
    classes, confusion = scores["per_class"], scores.get("confusion_matrix")
    shown = list(classes)
    if len(shown) > _MOST_TABLE_ROWS:
        shown = sorted(shown, key=lambda label: classes[label]["f1"])[:_MOST_TABLE_ROWS]
    confusion_columns = shown if confusion and len(classes) <= _MOST_CONFUSION_COLUMNS else []
    rows = [["class", "rows", "precision", "recall", "f1", *(f"as {label}" for label in confusion_columns)]]
    for label in shown:
        shares = [f"{classes[label][name]:.3f}" for name in ("precision", "recall", "f1")]
        counts = [str(scores["confusion_matrix"][label].get(given, 0)) for given in confusion_columns]
        rows.append([label, str(classes[label]["examples"]), *shares, *counts])
    return rows
