"""Each row has a number to predict."""

import random
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.inputs.tasks import Task
from bert_zoo.kinds.base import Answer, Expected, Outputs, Tensors, log_odds
from bert_zoo.kinds.table import TableKind
from bert_zoo.metrics import regression
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.classifier import Classifier, Standardised
from bert_zoo.settings.commands import FileSettings
from bert_zoo.store.stored_model import ModelCard

_ROWS_TO_ADAPT_ON = 128
_ADAPTING_BATCH_SIZE = 16


class Regression(TableKind):
    """Its outputs are `score` [B] and `logits` [B, 1]. A model folder stores it as a classifier with no labels."""

    name = "classifier"
    gives = "scores"
    flag: ClassVar[str | None] = "regression"
    metrics = ("loss", "mean_absolute_error", "pearson", "spearman")
    reported_metrics = ("pearson", "spearman")
    served_outputs = ("score",)
    teacher_output: ClassVar[str | None] = "score"

    @classmethod
    def fits(cls, described: ModelCard | Task) -> bool:
        return described.reading is None and not described.labels

    @classmethod
    def read(cls, source: Any, settings: FileSettings, expected: Expected) -> Labelled:
        return super().read(source, settings, expected._replace(labels=()))

    def build(self, backbone: Backbone, formatter: Formatter) -> HeadedModel:
        return Classifier(backbone, classes=0, window=formatter.window)

    def build_for_training(self, backbone: Backbone, formatter: Formatter, train: Labelled) -> HeadedModel:
        return self.build_student(backbone, formatter, np.asarray(train.targets))

    def adapt_trained_head(self, model: Standardised, formatter: Formatter, train: Labelled) -> None:
        """The stored head's scores are in units of their own. They keep their order, and get those of training."""
        sample = random.Random(0).sample(range(len(train.examples)), min(len(train.examples), _ROWS_TO_ADAPT_ON))
        rows = formatter(batching.text_columns([train.examples[row] for row in sample]))
        batches = list(batching.by_length(rows, _ADAPTING_BATCH_SIZE))
        scores = [model(batching.pad(batching.take(rows, batch)))[:, 0] for batch in batches]
        targets = np.asarray(train.targets)[sample][np.concatenate(batches)]
        model.fit_scale(np.concatenate(scores), targets)

    def build_student(self, backbone: Backbone, formatter: Formatter, targets: np.ndarray) -> HeadedModel:
        mean, deviation = float(np.mean(targets)), float(np.std(targets))
        return Standardised(backbone, mean, deviation if deviation > 0 else 1.0, formatter.window)

    def outputs(self, model: Any, rows: Rows) -> Tensors:
        logits = model.logits(rows)
        score = tf.sigmoid(logits[:, 0]) if self.card.score_activation == "sigmoid" else logits[:, 0]
        return {"score": score, "logits": logits}

    def from_served(self, served: Outputs) -> Outputs:
        score = served["score"][:, None]
        return {**served, "logits": log_odds(score) if self.card.score_activation == "sigmoid" else score}

    def describe(self, outputs: Outputs, examples: Sequence[Any]) -> list[Answer]:
        return [{"score": score} for score in outputs["score"].tolist()]

    def evidence(self, outputs: Outputs, answered: Outputs) -> np.ndarray:
        """The score, before any sigmoid."""
        return outputs["logits"][:, 0]

    def row_errors(self, outputs: Outputs, targets: np.ndarray) -> np.ndarray:
        return np.abs(outputs["score"] - targets)

    def score_targets(self, outputs: Outputs, targets: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
        return regression.scores(outputs["score"], targets)
