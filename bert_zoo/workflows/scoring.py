"""Runs a model over rows in input order, and scores its predictions."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.inputs import batching
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.text.template import Formatter, Rows
from bert_zoo.workflows.heads import Head


class Runner:
    """Applies `compute`, from ragged rows to one row of values each, in batches of similar length."""

    def __init__(self, compute: Callable[[Rows], tf.Tensor]) -> None:
        self._compute = tf.function(lambda rows: compute(rows), autograph=False)  # hides optional arguments
        self._traced: Callable[[Rows], tf.Tensor] | None = None

    def __call__(self, rows: Rows, batch_size: int) -> np.ndarray:
        if self._traced is None:
            self._traced = self._compute.get_concrete_function({key: _spec(value) for key, value in rows.items()})
        batches = list(batching.by_length(rows, batch_size))
        values = np.concatenate([self._traced(batching.take(rows, index)).numpy() for index in batches])
        return values[np.argsort(np.concatenate(batches))]


def _spec(value: tf.Tensor | tf.RaggedTensor) -> tf.TypeSpec:
    if isinstance(value, tf.RaggedTensor):
        return tf.RaggedTensorSpec([None, None], value.dtype)
    return tf.TensorSpec([None, *value.shape[1:]], value.dtype)


def evaluator(
    model: Head, formatter: Formatter, data: Labelled, metrics: Sequence[str], batch_size: int = 64
) -> Callable[[], dict[str, float]]:
    """A function that scores the model's current weights on `data`."""
    rows, runner = batching.encode(formatter, data.examples, data.path), Runner(model.answers)
    return lambda: score(runner(rows, batch_size), data.targets, metrics)


def score(answers: np.ndarray, targets: Sequence[float], metrics: Sequence[str]) -> dict[str, float]:
    """`answers` are probabilities [B, classes], or scores [B, 1]."""
    truth = np.asarray(targets)
    return _correlations(answers[:, 0], truth) if answers.shape[1] == 1 else _class_scores(answers, truth, metrics)


def _correlations(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    import scipy.stats

    scores = {"pearson": 0.0, "spearman": 0.0, "loss": float(np.mean((predicted - truth) ** 2))}
    if np.ptp(predicted) and np.ptp(truth):
        scores["pearson"] = float(scipy.stats.pearsonr(predicted.astype(np.float64), truth).statistic)
        scores["spearman"] = float(scipy.stats.spearmanr(predicted, truth).statistic)
    return scores


def _class_scores(probabilities: np.ndarray, truth: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
    """Accuracy and loss, the named `metrics`, and the accuracy of always giving the commonest label."""
    predicted, classes = probabilities.argmax(axis=1), probabilities.shape[1]
    scores = {"accuracy": float(np.mean(predicted == truth))}
    if set(metrics) - {"accuracy"}:
        import sklearn.metrics  # slow to import, and most tasks need only accuracy

        if "f1" in metrics:
            (f1,) = sklearn.metrics.f1_score(truth, predicted, labels=[classes - 1], average=None, zero_division=0)
            scores["f1"] = float(f1)
        if "matthews_correlation" in metrics:
            scores["matthews_correlation"] = float(sklearn.metrics.matthews_corrcoef(truth, predicted))
    likelihood = probabilities[np.arange(len(truth)), truth].astype(np.float64)
    scores["loss"] = float(-np.log(np.maximum(likelihood, 1e-38)).mean())
    scores["majority_accuracy"] = float(np.bincount(truth).max() / len(truth))
    if len(set(predicted)) == 1 < len(set(truth)):
        log.warning(
            "Every row was given the same label. Always giving the commonest one scores %.3f.",
            scores["majority_accuracy"],
        )
    return scores
