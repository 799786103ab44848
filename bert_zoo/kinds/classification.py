"""Each row belongs to one of several classes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.inputs.tasks import Task
from bert_zoo.kinds.base import Answer, Outputs, Tensors
from bert_zoo.kinds.table import TableKind, named_class_weights
from bert_zoo.metrics import calibration, classification
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.classifier import Classifier
from bert_zoo.models.student import Student
from bert_zoo.store.stored_model import ModelCard

_LEAST_IN_SCOPE = 1e-3  # so that in float32 the label still has the highest probability
_CLEAR_GAIN = 0.1  # of the way from guessing to a perfect score


class Classification(TableKind):
    """Its outputs are `label` [B], and `probabilities` and `logits` [B, classes]."""

    name = "classifier"
    gives = "classes"
    metrics = ("accuracy", "macro_f1", "f1", "matthews_correlation", "loss")
    reported_metrics = ("accuracy",)
    served_outputs = ("label", "probabilities")
    has_classes = True
    has_confidence = True
    teacher_output = "logits"

    @classmethod
    def fits(cls, described: ModelCard | Task) -> bool:
        return described.reading is None and bool(described.labels)

    def build(self, backbone: Backbone, formatter: Formatter) -> HeadedModel:
        return Classifier(backbone, len(self.card.labels), window=formatter.window)

    def build_student(self, backbone: Backbone, formatter: Formatter, targets: np.ndarray) -> HeadedModel:
        return Student(backbone, len(self.card.labels), window=formatter.window)

    def loss_weights(self, targets: np.ndarray, class_weights: Any) -> np.ndarray:
        if class_weights != "balanced":
            return named_class_weights(self.card.labels, class_weights)[targets]
        class_count = len(self.card.labels)
        rows_in_class = np.maximum(1, np.bincount(targets, minlength=class_count))
        return (len(targets) / class_count / rows_in_class)[targets]

    def outputs(self, model: Any, rows: Rows) -> Tensors:
        logits = model.logits(rows)
        if self.card.temperature is not None:
            logits /= self.card.temperature
        probabilities = tf.nn.softmax(logits)
        label = tf.gather(tf.constant(self.card.labels), tf.argmax(probabilities, axis=1))
        if self.card.background_logit is not None:
            of_some_class = tf.sigmoid(tf.reduce_logsumexp(logits, axis=1, keepdims=True) - self.card.background_logit)
            of_some_class = tf.maximum(of_some_class, _LEAST_IN_SCOPE)
            probabilities = of_some_class * probabilities + (1 - of_some_class) / len(self.card.labels)
        return {"label": label, "probabilities": probabilities, "logits": logits}

    def from_served(self, served: Outputs) -> Outputs:
        """Log-probabilities stand in for the logits, from which they differ only by a constant in each row."""
        return {**served, "logits": np.log(np.maximum(served["probabilities"], np.finfo(np.float32).tiny))}

    def describe(self, outputs: Outputs, examples: Sequence[Any]) -> Iterator[Answer]:
        """If the outputs hold `classes` [B, K], their `probabilities` [B, K] are those of these classes only."""
        for row, label in enumerate(outputs["label"]):
            names: Sequence[str] = self.card.labels
            if "classes" in outputs:
                names = [names[number] for number in outputs["classes"][row]]
            probabilities = outputs["probabilities"][row].tolist()
            yield {
                "label": label.decode(),
                "probabilities": dict(zip(names, probabilities, strict=True)),
                "confidence": max(probabilities),
            }

    def evidence(self, outputs: Outputs, answered: Outputs) -> np.ndarray:
        """The log-odds of the label. Unlike a probability, they still move when the model is very sure."""
        logits = outputs["logits"].astype(np.float64)
        is_label = np.arange(logits.shape[1]) == answered["logits"].argmax(axis=1, keepdims=True)
        return logits[is_label] - np.logaddexp.reduce(np.where(is_label, -np.inf, logits), axis=1)

    def row_errors(self, outputs: Outputs, targets: np.ndarray) -> np.ndarray:
        return (outputs["probabilities"].argmax(axis=1) != targets).astype(float)

    def score_targets(self, outputs: Outputs, targets: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
        probabilities = outputs["probabilities"]
        error = calibration.error(probabilities.max(axis=1), probabilities.argmax(axis=1) == targets)
        return classification.class_scores(probabilities, targets, metrics) | {"calibration_error": error}

    def score_by_class(self, outputs: Outputs, dataset: Labelled) -> dict[str, Any]:
        predicted, targets = outputs["probabilities"].argmax(axis=1), np.asarray(dataset.targets)
        return {
            "per_class": classification.per_class(predicted, targets, dataset.labels),
            "confusion_matrix": classification.confusion_matrix(predicted, targets, dataset.labels),
        }

    def warn_if_guessing(self, outputs: Outputs, dataset: Labelled) -> None:
        predicted, targets = outputs["probabilities"].argmax(axis=1), np.asarray(dataset.targets)
        present = np.unique(targets)
        if len(present) < 2:
            return
        # Each class counts the same in the mean recall, so guessing scores 1 / classes however uneven they are.
        mean_recall = np.mean([np.mean(predicted[targets == label] == label) for label in present])
        chance = 1 / len(self.card.labels)
        if len(set(predicted)) == 1:
            finding = "Every row was given the same label"
        elif mean_recall < chance + _CLEAR_GAIN * (1 - chance):
            finding = f"The model is near chance: its mean recall is {mean_recall:.3f}, and a guess gets {chance:.3f}"
        else:
            return
        log.warning(
            "%s. Train for more --epochs, or try another --learning_rate. If some classes are rare, use "
            "--class_weights=balanced. If all have few rows, use `sflm train`.",
            finding,
        )
