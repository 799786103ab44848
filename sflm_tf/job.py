"""One model that is trained step by step on one set of rows, and the folder that it goes to."""

import abc
import dataclasses
import functools
from typing import Any

import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.devices import feeding
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.fileio import files
from bert_zoo.inference.predictor import Predictor
from bert_zoo.models.base import HeadedModel
from bert_zoo.runs import output_folder
from bert_zoo.store import model_folder
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training import loop
from bert_zoo.training import run as training_run
from bert_zoo.training.selection import Selection
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf.cross_validation import LeftOut
from sflm_tf.data import Data
from sflm_tf.labelling import class_list, sheets
from sflm_tf.self_training import augment
from sflm_tf.self_training.model import ADAM
from sflm_tf.settings import TrainSettings

COMMAND = "sflm train"


def claim(settings: TrainSettings, data: Data, start: StartingPoint, **fingerprints: Any) -> output_folder.Output:
    """Checks that `--output` is free for this run, or holds this very run."""
    fingerprints = start.fingerprints | data.fingerprints() | prompt_fingerprints(start.card) | fingerprints
    helpers = (settings.sentence_model, settings.prompt_model, settings.teacher, settings.similarity_filter)
    rows = (*sheets.sources(settings.train), settings.dev, settings.unlabeled, class_list.path_in(settings.classes))
    return training_run.claim(settings, COMMAND, fingerprints, settings.model, *helpers, *rows)


def prompt_fingerprints(card: ModelCard) -> dict[str, str | None]:
    """Hashes of the card's template and of whatever fills it."""
    return {
        "template_sha256": files.digest_json([piece.to_json() for piece in card.template or ()]),
        "label words or demonstrations_sha256": files.digest_json(card.prompt and dataclasses.asdict(card.prompt)),
        "similarity_filter_sha256": files.digest(card.embedder.weight_files) if card.embedder else None,
    }


def is_finished(output: output_folder.Output) -> bool:
    """Whether the folder already has this run's model. If so, that is logged."""
    if has_model := output.resuming and (output.path / model_folder.CARD).is_file():
        log.info("%s has already been trained; nothing is left to do.", output.path)
    return has_model


class Job(abc.ABC):
    """A model and its batches, ready to train. Making one checks everything, and needs no folder.

    Args:
        settings: The run's settings, with every default filled in.
        data: The rows.
        start: The untrained model.
        strategy: The devices to train on.

    Attributes:
        card: The card of the model that is trained.
        model: That model.
        steps: How many steps it is trained for.
    """

    def __init__(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        self.settings = settings
        self.card = start.card
        self.steps = settings.steps or 0
        self._start = start
        self._data = data
        self._strategy = strategy
        self._kind = kinds.of(self.card)
        assert self.card.max_length is not None
        self._formatter = self._kind.formatter(self.card.max_length)
        self.model: Any = start.build(self._add_head, settings, strategy)
        self.model.backbone.check_length(self.card.max_length, "--max_length")
        if settings.accumulation > 1 and start.row_lengths.any():
            self.model.call_on_micro_batch = feeding.call_without_spare_padding

    @abc.abstractmethod
    def _add_head(self, backbone: Backbone) -> HeadedModel: ...

    @abc.abstractmethod
    def batches(self, first_step: int) -> tf.data.Dataset:
        """The endless batches from `first_step` on."""

    def cross_validated(self, partner: LeftOut | None = None) -> ModelCard:
        """The card of the trained model, with a temperature if cross-validation can give one."""
        return self.card

    def check_pseudo_labels(self) -> None:  # noqa: B027
        """Warns if self-training goes wrong."""

    def _work(self, steps: int) -> float:
        """How many rows the first `steps` steps train on, in batches."""
        return steps

    def train(self, output: output_folder.Output, partner: LeftOut | None = None) -> None:
        """Trains the model, or resumes its run, and writes it to the output folder.

        Args:
            output: The folder, from `claim`.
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
        calibrate = None
        if settings.calibrate and self.steps:
            on_dev = functools.partial(predictor.calibrate, dev)
            calibrate = on_dev if selection else functools.partial(self.cross_validated, partner)
        training = training_run.Training(
            self.model, self.card, settings, self._strategy, plan, warmup_steps=0, optimizer=ADAM, calibrate=calibrate
        )
        training_run.fit(training, output)
