"""Each row belongs to any number of classes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inputs import labelled
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.inputs.tasks import Task
from bert_zoo.kinds.base import Answer, Expected, Outputs, Tensors, log_odds
from bert_zoo.kinds.table import TableKind, named_class_weights
from bert_zoo.metrics import classification
from bert_zoo.models import classifier
from bert_zoo.models.base import HeadedModel
from bert_zoo.settings.commands import FileSettings
from bert_zoo.store.stored_model import ModelCard

THRESHOLD = 0.5  # the probability from which a row is given a label


class MultiLabel(TableKind):
    """Its outputs are `probabilities`, `logits` and `given` [B, classes], and `label` [B], the given labels joined."""

    name = "multi_label"
    gives = "sets of classes"
    flag = "multi_label"
    metrics = ("micro_f1", "macro_f1", "accuracy", "loss")
    reported_metrics = ("accuracy",)
    served_outputs = ("label", "probabilities")
    has_classes = True
    teacher_output = "probabilities"
    student_kind = name

    @classmethod
    def fits(cls, described: ModelCard | Task) -> bool:
        return isinstance(described, ModelCard) and described.separator is not None

    @classmethod
    def read(cls, source: Any, settings: FileSettings, expected: Expected) -> Labelled:
        return labelled.read_file(
            source, settings, expected.labels, expected.text_count, expected.columns, several=True
        )

    def build(self, backbone: Backbone, formatter: Formatter) -> HeadedModel:
        return classifier.MultiLabel(backbone, len(self.card.labels), window=formatter.window)

    def build_student(self, backbone: Backbone, formatter: Formatter, targets: np.ndarray) -> HeadedModel:
        return classifier.MultiLabel(backbone, len(self.card.labels), window=formatter.window)

    def loss_weights(self, targets: np.ndarray, class_weights: Any) -> np.ndarray:
        """A class's weight applies to the rows that have it."""
        if class_weights == "balanced":
            rows_with_class = targets.sum(axis=0)
            weights = np.maximum(1, len(targets) - rows_with_class) / np.maximum(1, rows_with_class)
        else:
            weights = named_class_weights(self.card.labels, class_weights)
        return np.where(targets, weights, 1)

    def outputs(self, model: Any, rows: Rows) -> Tensors:
        logits = model.logits(rows)
        probabilities = tf.sigmoid(logits)
        given = probabilities >= THRESHOLD
        every_label = tf.broadcast_to(tf.constant(self.card.labels), tf.shape(given))
        given_labels = tf.ragged.boolean_mask(every_label, given)
        label = tf.strings.reduce_join(given_labels, axis=1, separator=self.card.separator)
        return {"label": label, "given": given, "probabilities": probabilities, "logits": logits}

    def from_served(self, served: Outputs) -> Outputs:
        probabilities = served["probabilities"]
        return {**served, "given": probabilities >= THRESHOLD, "logits": log_odds(probabilities)}

    def describe(self, outputs: Outputs, examples: Sequence[Any]) -> Iterator[Answer]:
        labels = self.card.labels
        for joined, given, probabilities in zip(
            outputs["label"], outputs["given"], outputs["probabilities"], strict=True
        ):
            yield {
                "label": joined.decode(),
                "labels": [labels[index] for index in np.flatnonzero(given)],
                "probabilities": dict(zip(labels, probabilities.tolist(), strict=True)),
            }

    def evidence(self, outputs: Outputs, answered: Outputs) -> np.ndarray:
        """The summed log-odds of the labels that were given, or of the likeliest one if none was."""
        is_likeliest = answered["logits"] == answered["logits"].max(axis=1, keepdims=True)
        return (outputs["logits"] * (answered["given"] | is_likeliest)).sum(axis=1)

    def row_errors(self, outputs: Outputs, targets: np.ndarray) -> np.ndarray:
        return (outputs["given"] != targets).sum(axis=1)

    def score_targets(self, outputs: Outputs, targets: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
        return classification.set_scores(outputs["given"], outputs["probabilities"], targets)

    def score_by_class(self, outputs: Outputs, dataset: Labelled) -> dict[str, Any]:
        return {"per_class": classification.per_class(outputs["given"], np.asarray(dataset.targets), dataset.labels)}

    def warn_if_guessing(self, outputs: Outputs, dataset: Labelled) -> None:
        if np.any(dataset.targets) and not outputs["given"].any():
            log.warning("No row was given any label. Train for more --epochs, or with --class_weights=balanced.")
