"""One model trained on one set of rows, by SFLM, by the prompt alone, or by plain fine-tuning."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.devices import feeding
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.inference.predictor import Predictor
from bert_zoo.models.classifier import Classifier
from bert_zoo.runs import output_folder
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training import acceleration, dev_rows, lengths, loop
from bert_zoo.training import run as training_run
from bert_zoo.training.selection import Selection
from sflm_tf.cross_validation import LeftOut
from sflm_tf.data import Data
from sflm_tf.linear_head import class_priors
from sflm_tf.prompts import prompt_calibration
from sflm_tf.self_training import augment
from sflm_tf.self_training.batches import Batches
from sflm_tf.self_training.model import ADAM, SFLM, prompt_model
from sflm_tf.settings import SELF_TRAINING, TrainSettings
from sflm_tf.start import COMMAND, RunStart

_DEFAULT_EPOCHS = 4
_FEWEST_DEFAULT_STEPS = 80
_MOST_DEFAULT_STEPS = 1000
_TAKEOVER_SHARE = 0.9  # of all accepted pseudo-labels
# With the starting point, the rows and what `training_run.claim` compares, these decide a run's result.
_DECISIVE = ("method", "mu", "train_layers", "eval_steps", "prior", *SELF_TRAINING)


def claim(settings: TrainSettings, data: Data, start: RunStart, **more_identity: Any) -> output_folder.Output:
    """Checks that `--output` is free for this run, or holds this very run."""
    identity = {name: getattr(settings, name) for name in _DECISIVE} | start.identity | data.identity() | more_identity
    identity |= {"calibrate": settings.calibrate, dev_rows.FOLLOWS_TOKENS: start.follows_tokens}
    models = (settings.model, settings.sentence_model, settings.similarity_filter)
    return training_run.claim(settings, COMMAND, identity, *models, settings.train, settings.dev, settings.unlabeled)


class Job:
    """A model and its batches, ready to train. Making one checks everything and writes nothing.

    Args:
        settings: The run's settings, with the model and the method settled.
        data: The rows.
        start: The untrained model.
        strategy: The devices to train on.
        output: The output folder, if it has been claimed already.

    Attributes:
        card: The card of the model that is trained.
        output: The folder that it is written to.
        model: An `SFLM` model, or a classifier for `--method=ft`.
        steps: How many steps it is trained for.
    """

    def __init__(
        self,
        settings: TrainSettings,
        data: Data,
        start: RunStart,
        strategy: tf.distribute.Strategy,
        output: output_folder.Output | None = None,
    ) -> None:
        self.card = start.start.card
        self.output = output or claim(settings, data, start)
        settings = acceleration.settle(settings, self.card, strategy, self.output.notes)
        settings = lengths.with_micro_batches(settings, start.row_lengths, strategy.num_replicas_in_sync)
        self.settings = settings
        self._start = start
        self._data = data
        self._strategy = strategy
        self._kind = kinds.of(self.card)
        assert self.card.max_length is not None
        self._formatter = self._kind.formatter(self.card.max_length)
        known_priors = class_priors.known(settings, data)
        self.model: Any = start.start.build(self._add_head, settings, strategy)
        self.model.backbone.check_length(self.card.max_length, "--max_length")
        if settings.accumulation > 1 and start.row_lengths.any():
            self.model.call_on_micro_batch = feeding.call_without_spare_padding
        if known_priors is not None and settings.method != "ft":
            self.model.gate.prior = tuple(known_priors.tolist())
        elif self._self_trains and settings.alignment:
            self.model.gate.prior = tuple(class_priors.estimated(self.model.backbone, self._formatter, data).tolist())
        self.steps = default_steps(settings, data) if settings.steps is None else settings.steps
        # A run that is extended keeps the point at which self-training began.
        first_total = self.output.notes.get("first_steps") or self.steps
        self._supervised_steps = int(settings.supervised_share * first_total)
        self._has_warned = False

    @property
    def _self_trains(self) -> bool:
        return bool(self._data.pool and self._data.labels and self.settings.self_training_weight)

    def batches(self, first_step: int) -> tf.data.Dataset:
        """The endless batches from `first_step` on."""
        return self._batches_from(first_step)

    @functools.cached_property
    def _batches_from(self) -> Callable[[int], tf.data.Dataset]:
        """The rows are tokenized once, however often their batches are asked for."""
        settings, train = self.settings, self._data.train
        assert train is not None
        if settings.method == "ft":
            rows = self._kind.training_rows(self._formatter, train).rows
            return functools.partial(batching.training_batches, rows, settings.batch_size, settings.seed, True)
        return Batches(settings, self._data, self._formatter, self.model.demonstrations, self._supervised_steps).dataset

    def train(self, calibrate: bool = False, partner: LeftOut | None = None) -> None:
        """Trains the model, or resumes its run, and writes it to the output folder.

        Args:
            calibrate: Whether it gets a temperature, unless `--nocalibrate` was given or the run was begun without.
            partner: The cross-validated answers of a linear head that helped to label the rows.
        """
        settings, dev, metrics = self.settings, self._data.dev, self._data.metrics
        predictor = Predictor(self._kind, self.model, self._formatter)
        score_on_dev, selection = None, None
        if dev and self.steps:
            score_on_dev = predictor.evaluator(dev, metrics)
        if dev and self.steps and self._data.dev_chooses:
            log.info("The %d dev rows choose the step to keep, so they count as labels spent.", len(dev.targets))
            selection = Selection(metrics[0], first_best=True)

        def evaluate() -> dict[str, float]:
            self.check_pseudo_labels()
            return score_on_dev() if score_on_dev else {}

        plan = loop.TrainingPlan(
            title="Training",
            steps=self.steps,
            batches=feeding.shared(self.batches),
            length=self._formatter.max_length,
            predictions=augment.most_masked(self._formatter.max_length, settings.mask_rate),
            evaluate=evaluate,
            eval_steps=settings.eval_steps,
            select=selection,
            work=self._work,
        )
        training = training_run.Training(
            self.model, self.card, settings, self.output, self._strategy, plan, warmup=0, optimizer=ADAM
        )
        if calibrate and self.steps and self.output.record["identity"].get("calibrate"):
            fit_temperature = functools.partial(self.cross_validated, partner)
            if selection:
                fit_temperature = functools.partial(predictor.calibrate, dev)
            training = dataclasses.replace(training, calibrate=fit_temperature)
        training_run.fit(training)

    def cross_validated(self, partner: LeftOut | None = None) -> ModelCard:
        """The card of the trained model, with a temperature if it is a prompt for classes."""
        if self.settings.method == "ft" or not self._data.labels:
            return self.card
        predictor = Predictor(self._kind, self.model, self._formatter)
        return prompt_calibration.calibrated(predictor, self.settings, self._data, self._start.start, partner)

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

    def _add_head(self, backbone: Backbone) -> Classifier | SFLM:
        if self.settings.method != "ft":
            return prompt_model(backbone, self.card, self._formatter, self.settings)
        backbone.freeze_all_but_top(self.settings.train_layers)
        return Classifier(backbone, len(self.card.labels), drop_first=self.card.family.drops_before_pooler)


def default_steps(settings: TrainSettings, data: Data, epochs: int = _DEFAULT_EPOCHS) -> int:
    """The steps for so many passes over the labelled and the pseudo-labelled rows, within limits."""
    rows = len(data.classes()) + len(data.pseudo_labelled)
    steps = math.ceil(epochs * rows / settings.batch_size)
    return min(_MOST_DEFAULT_STEPS, max(_FEWEST_DEFAULT_STEPS, steps))
