"""What classifiers and regressors share: their examples are the rows of a table, each with a label."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.errors import UserError, suggest
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter
from bert_zoo.inputs import labelled, tfds
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.inputs.tasks import Task
from bert_zoo.kinds.base import Expected, Kind, Outputs, TrainingRows, Unlabelled
from bert_zoo.settings import schema
from bert_zoo.settings.commands import FileSettings


class TableKind(Kind):
    """A kind whose dataset is `Labelled`, and which scores each row on its own."""

    takes_long_text = True

    @classmethod
    def read(cls, source: Any, settings: FileSettings, expected: Expected) -> Labelled:
        return labelled.read_file(source, settings, expected.labels, expected.text_count, expected.columns)

    @classmethod
    def read_unlabelled(cls, source: Any, settings: FileSettings, expected: Expected) -> Unlabelled:
        file = ExampleFile(source, settings, labelled=False, texts=expected.text_count, hints=expected.columns)
        return Unlabelled(file.path, file)

    @classmethod
    def read_task(cls, task: Task, data_dir: str | None, split: str, labels: Sequence[str] = ()) -> Labelled:
        return labelled.read_task(task, data_dir, split, labels)

    @classmethod
    def read_task_unlabelled(cls, task: Task, data_dir: str | None, split: str) -> Unlabelled:
        if data_dir is None:
            name, examples = tfds.read(task, split)
            return Unlabelled(name, examples)
        is_test = split in task.tests
        file = task.open(str(task.path(data_dir, split)), test=is_test)
        return Unlabelled(file.path, file if is_test else task.examples(file))

    @classmethod
    def card_fields(cls, train: Labelled, task: Task | None) -> dict[str, Any]:
        return {"labels": train.labels, "columns": train.columns, "separator": train.separator}

    def training_rows(self, formatter: Formatter, train: Labelled, class_weights: Any = None) -> TrainingRows:
        rows = batching.encode(formatter, train.examples, train.path)
        rows["labels"] = tf.constant(train.targets)
        if class_weights:
            rows["weights"] = tf.constant(self.loss_weights(np.asarray(train.targets), class_weights), tf.float32)
        return TrainingRows(rows)

    def loss_weights(self, targets: np.ndarray, class_weights: Any) -> np.ndarray:
        """The weight of each entry of `targets` in the loss, as `--class_weights` asks."""
        raise NotImplementedError

    @abc.abstractmethod
    def evidence(self, outputs: Outputs, answered: Outputs) -> np.ndarray:
        """How strongly each row's `outputs` speak for the answer that `answered` gives that row, [rows]."""

    @abc.abstractmethod
    def row_errors(self, outputs: Outputs, targets: np.ndarray) -> np.ndarray:
        """How wrong each row's answer is, [rows]. A right one has 0."""

    def score(self, outputs: Outputs, dataset: Labelled, metrics: Sequence[str]) -> dict[str, float]:
        return self.score_targets(outputs, np.asarray(dataset.targets), metrics)

    @abc.abstractmethod
    def score_targets(self, outputs: Outputs, targets: np.ndarray, metrics: Sequence[str]) -> dict[str, float]:
        """Scores any selection of a dataset's rows, given their outputs and targets."""


def named_class_weights(labels: Sequence[str], class_weights: Any) -> np.ndarray:
    """One weight for each label, from a `--class_weights` that names some of them. The others weigh 1."""
    named = schema.convert(class_weights, dict[str, float], "--class_weights")
    for label, weight in named.items():
        if label not in labels:
            raise UserError(f"--class_weights: '{label}' is not a label. {suggest(label, labels)}")
        if weight <= 0:
            raise UserError(f"--class_weights: the weight of '{label}' must be above 0.")
    return np.array([named.get(label, 1.0) for label in labels])
