"""A prompt that is trained on labelled rows, and that self-trains if there is a pool."""

import functools

import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.inference.predictor import Predictor
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf.cross_validation import LeftOut
from sflm_tf.data import Data
from sflm_tf.job import Job
from sflm_tf.linear_head import class_priors
from sflm_tf.prompts import prompt_calibration
from sflm_tf.self_training.batches import Batches
from sflm_tf.self_training.model import SFLM, prompt_model
from sflm_tf.settings import TrainSettings

_TAKEOVER_SHARE = 0.9  # of all accepted pseudo-labels


class PromptJob(Job):
    """Its `model` is an `SFLM`."""

    def __init__(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        priors = class_priors.known(settings, data)
        super().__init__(settings, data, start, strategy)
        if priors is None and self._self_trains and settings.alignment:
            priors = class_priors.estimated(self.model.backbone, self._formatter, data)
        if priors is not None:
            self.model.gate.prior = tuple(priors.tolist())
        self._supervised_steps = settings.supervised_steps or 0
        self._has_warned = False

    @property
    def _self_trains(self) -> bool:
        return bool(self._data.pool and self._data.labels and self.settings.self_training_weight)

    def _add_head(self, backbone: Backbone) -> SFLM:
        return prompt_model(backbone, self.card, self._formatter, self.settings)

    def batches(self, first_step: int) -> tf.data.Dataset:
        return self._batches.dataset(first_step)

    @functools.cached_property
    def _batches(self) -> Batches:
        """The rows are tokenized once, however often their batches are asked for."""
        return Batches(self.settings, self._data, self._formatter, self.model.demonstrations, self._supervised_steps)

    def cross_validated(self, partner: LeftOut | None = None) -> ModelCard:
        if not self._data.labels:
            return self.card
        predictor = Predictor(self._kind, self.model, self._formatter)
        return prompt_calibration.calibrated(predictor, self.settings, self._data, self._start, partner)

    def check_pseudo_labels(self) -> None:
        """Warns, at most once, if self-training accepts no pseudo-label or nearly all of one class."""
        settings, data = self.settings, self._data
        step = int(self.model.optimizer.iterations.numpy())
        is_too_early = step < min(self.steps, self._supervised_steps + settings.eval_steps)
        if self._has_warned or not self._self_trains or is_too_early:
            return
        accepted = self.model.gate.accepted.numpy()
        if not accepted.sum():
            self._has_warned = True
            log.warning(
                "No pseudo-label has passed --threshold=%s in %d steps, so self-training is idle. "
                "Lower the threshold, or train for more --steps.",
                settings.threshold,
                step,
            )
            return
        commonest = data.labels[accepted.argmax()]
        share = accepted.max() / accepted.sum()
        halfway_from_prior_to_all = (self.model.gate.prior[accepted.argmax()] + 1) / 2
        if share > max(_TAKEOVER_SHARE, halfway_from_prior_to_all):
            self._has_warned = True
            log.warning(
                "One class is taking over: %.0f%% of the accepted pseudo-labels are '%s'. "
                "If the pool is not that skewed, try other --label_words or a higher --threshold.",
                100 * share,
                commonest,
            )

    def _work(self, steps: int) -> float:
        """How many rows the first `steps` steps train on, in batches. A step takes longer once the pool has joined."""
        steps_with_pool = max(0, steps - self._supervised_steps) if self._data.pool else 0
        return steps + self.settings.mu * steps_with_pool
