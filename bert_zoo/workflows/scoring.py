"""Runs a model over rows in input order, and scores its predictions."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.inputs import batching
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.models.classifier import Classifier
from bert_zoo.text.template import Formatter, Rows


class Runner:
    """Applies `compute`, from ragged rows to one row of values each, in batches of similar length."""

    def __init__(self, compute: Callable[[Rows], tf.Tensor]) -> None:
        self._compute = tf.function(compute, autograph=False)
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
    model: Classifier, formatter: Formatter, data: Labelled, metrics: Sequence[str], batch_size: int = 64
) -> Callable[[], dict[str, float]]:
    """A function that scores the model's current weights on `data`."""
    rows, runner = batching.encode(formatter, data.examples, data.path), Runner(model.probabilities)
    return lambda: score(runner(rows, batch_size), data.ids, metrics)


def score(probabilities: np.ndarray, truth: Sequence[int], metrics: Sequence[str]) -> dict[str, float]:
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
