"""Each row has several numbers to predict. Such models are trained elsewhere, and come from Hugging Face."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.inputs.tasks import Task
from bert_zoo.kinds.base import Answer, Expected, Outputs, Tensors
from bert_zoo.kinds.regression import Regression
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.classifier import Classifier
from bert_zoo.settings.commands import FileSettings
from bert_zoo.store.stored_model import ModelCard


class NamedScores(Regression):
    """Its one output is `scores` [B, names]. The card's `labels` are their names."""

    name = "scores"
    gives = "several scores"
    flag = None
    teacher_output = None
    served_outputs = ("scores",)

    @classmethod
    def fits(cls, described: ModelCard | Task) -> bool:
        return isinstance(described, ModelCard)

    @classmethod
    def read(cls, source: Any, settings: FileSettings, expected: Expected) -> Labelled:
        raise UserError("The model gives several scores, but `evaluate` reads one label a row. Use `predict`.")

    def build(self, backbone: Backbone, formatter: Formatter) -> HeadedModel:
        return Classifier(backbone, len(self.card.labels), window=formatter.window)

    def outputs(self, model: Any, rows: Rows) -> Tensors:
        return {"scores": model.logits(rows)}

    def from_served(self, served: Outputs) -> Outputs:
        return served

    def evidence(self, outputs: Outputs, answered: Outputs) -> np.ndarray:
        """The score that was highest."""
        return np.take_along_axis(outputs["scores"], answered["scores"].argmax(axis=1, keepdims=True), axis=1)[:, 0]

    def describe(self, outputs: Outputs, examples: Sequence[Any]) -> list[Answer]:
        return [{"scores": dict(zip(self.card.labels, scores, strict=True))} for scores in outputs["scores"].tolist()]
