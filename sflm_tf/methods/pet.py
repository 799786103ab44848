"""PET as the SFLM paper ran it: rounds of LM-BFF on a growing share of pseudo-labelled rows.

Round 0 learns from the labelled rows alone. Each later round starts afresh from the pre-trained weights, and adds the
rows of the pool of which the round before is most confident. Each round is a run in a folder of its own, so an
interrupted one resumes.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.devices.cluster import Cluster
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.formatting import batching
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.predictor import BATCH_SIZE, Predictor
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.runs import output_folder, record
from bert_zoo.store import model_folder
from bert_zoo.training import metrics_log
from bert_zoo.training import run as training_run
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import job
from sflm_tf.data import Data, PseudoLabelled
from sflm_tf.methods.prompt import LmBff
from sflm_tf.settings import SELF_TRAINING, TrainSettings

_LAST_ROUND = 3
_ROUNDS_FOLDER = "rounds"


class Pet(LmBff):
    """With no steps, it is the same untrained prompt as every other method."""

    name = "pet"
    needs_pool = True
    most_pool_rows = 10_000
    is_only_a_job = False
    idle_flags: ClassVar[tuple[str, ...]] = SELF_TRAINING
    growth: ClassVar[int] = 2  # the factor by which the pseudo-labelled rows grow from round to round

    def uses_pool(self, settings: TrainSettings) -> bool:
        return settings.steps != 0

    def check(self, settings: TrainSettings, data: Data) -> None:
        if settings.steps != 0 and not data.labels:
            raise UserError(f"{settings.task}: {settings.method} needs classes, and this task has scores.")

    def _with_steps(self, settings: TrainSettings, data: Data) -> TrainSettings:
        return settings  # each round's steps follow its rows

    def train(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        if settings.steps == 0:
            super().train(settings, data, start, strategy)
        else:
            _train_rounds(settings, data, start, strategy, self.growth)


class PetFull(Pet):
    name = "pet_full"
    takes_the_rest_as_pool = True
    idle_flags = (*SELF_TRAINING, "mu")
    growth = 5


def _train_rounds(
    settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy, growth: int
) -> None:
    """Trains every round, and keeps the best of rounds 1 to 3 on dev. With no dev rows it keeps the last."""
    output = job.claim(settings, data, start, steps=settings.steps)
    if job.is_finished(output):
        return

    def build_round(number: int, pseudo_labelled: list[PseudoLabelled]) -> Callable[[], None]:
        """Returns the function that trains it."""
        log.info("PET round %d of %d: %d pseudo-labelled rows.", number, _LAST_ROUND, len(pseudo_labelled))
        rows = dataclasses.replace(data, pool=(), pseudo_labelled=pseudo_labelled)
        own = dataclasses.replace(
            settings,
            method="lmbff",
            calibrate=False,
            output=str(_round_folder(output.path, number)),
            overwrite=not output.resuming,
            inherited=settings.inherited - {"steps"},
        )
        own = LmBff().resolve(record.resume(own, job.COMMAND), rows, start, strategy)
        round_job = LmBff.job_class(own, rows, start, strategy)
        return lambda: round_job.train(job.claim(own, rows, start))

    train_first_round = build_round(0, [])  # this checks the settings, so it comes before anything is written
    cluster = Cluster(strategy)
    with output.held() if cluster.is_chief else contextlib.nullcontext():
        round_runs = [f"{_ROUNDS_FOLDER}/{number}/{output_folder.RUN}" for number in range(_LAST_ROUND + 1)]
        needs = [*model_folder.file_names(start.card), metrics_log.METRICS, *round_runs]
        cluster.on_chief(lambda: output.start(needs))
        train_first_round()
        del train_first_round
        predictor = _load_round(output.path, 0)
        dev_scores = {}
        for number in range(1, _LAST_ROUND + 1):
            pseudo_labelled = _label_pool(predictor, data, growth, number)
            del predictor
            training_run.free_memory()
            build_round(number, pseudo_labelled)()
            predictor = _load_round(output.path, number)
            if data.dev and data.dev_chooses:
                dev_scores[number] = predictor.evaluator(data.dev, data.metrics)()[data.metrics[0]]
        best_round = max(dev_scores, key=lambda number: dev_scores[number], default=_LAST_ROUND)
        cluster.on_chief(lambda: _keep(best_round, output.path, settings))


def most_confident(probabilities: np.ndarray, growth: int, round_number: int) -> list[tuple[int, int]]:
    """Picks the rows that a round trains on. The last round may take an even share of the pool for each class.

    Args:
        probabilities: The predictions of the round before, [pool rows, classes].
        growth: Each earlier round takes so many times fewer rows.
        round_number: The round that the rows are for, from 1.

    Returns:
        Each picked row's number and predicted class, class by class and with the most confident first.
    """
    rows, classes = probabilities.shape
    quota = math.ceil(rows / (classes * growth ** (_LAST_ROUND - round_number)))
    by_confidence = np.argsort(-probabilities.max(axis=1), kind="stable")
    predicted = probabilities.argmax(axis=1)[by_confidence]
    return [(int(row), label) for label in range(classes) for row in by_confidence[predicted == label][:quota]]


def _round_folder(output: Path, number: int) -> Path:
    return output / _ROUNDS_FOLDER / str(number)


def _load_round(output: Path, number: int) -> Predictor:
    return LoadedModel(str(_round_folder(output, number))).predictor


def _label_pool(predictor: Predictor, data: Data, growth: int, round_number: int) -> list[PseudoLabelled]:
    """The pool may be large, so each of its rows gets one draw of demonstrations, and not the usual several."""
    rows = batching.encode(predictor.formatter, [Example(texts) for texts in data.pool], "The pool")
    predict = Runner(lambda batch: tf.nn.softmax(predictor.model.logits(batch, draws=1)))
    picked = most_confident(predict(rows, BATCH_SIZE), growth, round_number)
    return [PseudoLabelled(data.pool[row], label) for row, label in picked]


def _keep(number: int, output: Path, settings: TrainSettings) -> None:
    """Makes one round's model the result, and removes the rounds."""
    log.info("Keeping round %d.", number)
    folder = _round_folder(output, number)
    stored = model_folder.read(folder)
    described = dict(stored.card.settings) | {"method": settings.method, "output": settings.output, "round": number}
    card = dataclasses.replace(stored.card, settings=described)
    files.write_text(output / metrics_log.METRICS, (folder / metrics_log.METRICS).read_text())
    model_folder.copy(output, dataclasses.replace(stored, card=card))
    files.remove(output / _ROUNDS_FOLDER)
