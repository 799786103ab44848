"""`--method=cross_encoder`: pairs of texts, from a model that was trained on inference or on relevance.

A regression on the model's own logits becomes its new head, so it starts out using all that it knew. It is then tuned.
"""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching
from bert_zoo.inference.predictor import BATCH_SIZE, Predictor
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs import duplicates
from bert_zoo.models.classifier import Classifier
from bert_zoo.settings.defaults import Models
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import cross_validation, defaults
from sflm_tf.cross_validation import LeftOut
from sflm_tf.data import Data
from sflm_tf.linear_head.discriminant import Head
from sflm_tf.methods.base import OneJob
from sflm_tf.methods.finetuning import ClassifierJob, FineTuning
from sflm_tf.prompts import choose
from sflm_tf.settings import TrainSettings

_FOLDS = 10
_KERNEL, _BIAS = "classifier/kernel", "classifier/bias"


class _Job(ClassifierJob):
    def cross_validated(self, partner: LeftOut | None = None) -> ModelCard:
        """Tuning makes the model surer of the rows that it learns from. It is made only as sure as it began."""
        rows = self._data.labelled_rows
        tuned = Predictor(self._kind, self.model, self._formatter).outputs(rows, None)["logits"]
        first = _logits(self.settings, self._data, self._start)
        factor = cross_validation.factor_for_confidence(tuned, cross_validation.mean_confidence(first))
        return dataclasses.replace(self.card, temperature=cross_validation.temperature_for(factor))


class CrossEncoder(OneJob):
    name = "cross_encoder"
    job_class = _Job
    is_only_a_job = False
    idle_flags = FineTuning.idle_flags

    def candidates(self, models: Models) -> tuple[str, ...]:
        return models.pairs

    def check(self, settings: TrainSettings, data: Data) -> None:
        if not data.labels or data.text_count != 2:
            raise UserError("--method=cross_encoder needs pairs of texts, each with a class. Use --method=auto.")
        choose.check_classes(data)

    def left_out(self, settings: TrainSettings, data: Data) -> LeftOut | None:
        settings, start = self._open(settings, data)
        start = _as_classifier(settings, start)
        return _cross_validated(_logits(settings, data, start), data, start)

    def _with_head(
        self, settings: TrainSettings, data: Data, start: StartingPoint
    ) -> tuple[TrainSettings, StartingPoint]:
        start = _as_classifier(settings, start)
        stored, own_logits = start.stored, _logits(settings, data, start)
        assert stored is not None
        left_out = _cross_validated(own_logits, data, start)
        cross_validation.log_estimate(left_out, data.random_rows)
        head = _regression(own_logits, np.array(data.classes()))
        factor = left_out.calibrating_factor() if left_out else 1
        kernel, bias = factor * stored.tensors[_KERNEL]() @ head.kernel, factor * head.logits(stored.tensors[_BIAS]())
        tensors = {**stored.tensors, _KERNEL: lambda: kernel, _BIAS: lambda: bias}
        return settings, dataclasses.replace(start, stored=dataclasses.replace(stored, tensors=tensors))

    def resolve(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> TrainSettings:
        if data.pool:
            log.info("The pool is not used, as a cross-encoder learns from the labelled rows alone.")
        tuning = defaults.cross_encoder_tuning(len(data.labelled_rows), settings.batch_size)
        return super().resolve(settings.with_defaults(**tuning), data, start, strategy)


def _as_classifier(settings: TrainSettings, start: StartingPoint) -> StartingPoint:
    if not start.has_trained("classifier"):
        raise UserError(f"{settings.model}: it has no classifier or score for pairs to start from. Use --method=auto.")
    return start.with_card(kind="classifier", template=start.card.plain_template(pair=True))


def _logits(settings: TrainSettings, data: Data, start: StartingPoint) -> np.ndarray:
    """What the stored head gives for the labelled rows, [rows, outputs]. It is float32 so that a rerun repeats it."""
    assert start.stored is not None
    assert start.card.max_length is not None
    outputs = start.stored.output_count("classifier")
    settings = dataclasses.replace(settings, precision="float32")
    model = start.build(lambda backbone: Classifier(backbone, outputs), settings, tf.distribute.get_strategy())
    assert isinstance(model, Classifier)
    model.backbone.check_length(start.card.max_length, "--max_length")
    rows = kinds.of(start.card).formatter(start.card.max_length)(batching.text_columns(data.labelled_rows))
    return Runner(model.logits)(rows, BATCH_SIZE)


def _regression(features: np.ndarray, classes: np.ndarray) -> Head:
    """Logistic regression from `features` [rows, N] to `classes` [rows]. The features' scale makes no difference."""
    import sklearn.linear_model  # slow to import

    spread = math.sqrt(features.var(axis=0).sum()) or 1
    fitted = sklearn.linear_model.LogisticRegression(max_iter=1000).fit(features / spread, classes)
    kernel, bias = fitted.coef_.T / spread, fitted.intercept_
    if len(bias) == 1:  # for two classes it gives only the log-odds of the second
        return Head(np.hstack([-kernel, kernel]) / 2, np.hstack([-bias, bias]) / 2)
    return Head(kernel, bias)


def _cross_validated(features: np.ndarray, data: Data, start: StartingPoint) -> LeftOut | None:
    classes = np.array(data.classes())
    groups = duplicates.token_groups(start.card.tokenizer, data.labelled_rows)

    def answer(rows: np.ndarray) -> np.ndarray:
        return _regression(np.delete(features, rows, axis=0), np.delete(classes, rows)).logits(features[rows])

    return cross_validation.left_out(classes, groups, _FOLDS, answer)
