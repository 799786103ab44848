"""Trains a model into an output folder: afresh, or by resuming or extending the run that is there."""

import contextlib
import ctypes
import dataclasses
import gc
import math
import platform
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.devices.cluster import Cluster
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.layers.base import stored_weights
from bert_zoo.runs import output_folder
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.store import model_folder
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.training import checkpoints, loop
from bert_zoo.training.optimizer import BertAdam, Schedule


def claim(
    settings: TrainingSettings, command: str, fingerprints: Mapping[str, Any], *inputs: object
) -> output_folder.Output:
    """As `output_folder.claim`. The files of `--config` and `--encoder` are added to the `inputs`."""
    for name in (settings.config, getattr(settings, "encoder", None)):
        if name and locate(name).is_file():  # and so not the name of a shipped recipe or encoder
            inputs = (*inputs, name)
    return output_folder.claim(settings, command, fingerprints, inputs)


@dataclasses.dataclass(frozen=True)
class Training:
    """A run that has been checked and built, which needs no folder. `fit` carries it out.

    Attributes:
        model: The model, with its starting weights.
        card: What the model folder will say about it.
        settings: The command's settings, with every default filled in.
        strategy: The strategy under which the model was built.
        plan: The batches, the number of steps and the evaluation.
        warmup_steps: The steps over which the learning rate rises.
        optimizer: Makes the optimizer from the schedule.
        calibrate: Is called on the chief once the model has the weights that are kept. It gives the card to store.
        report: Is called after that, with the output folder.
        report_files: The names of the files that `report` writes there.
        fingerprints: As for `claim`.
        inputs: As for `claim`.
    """

    model: keras.Model
    card: ModelCard
    settings: TrainingSettings
    strategy: tf.distribute.Strategy
    plan: loop.TrainingPlan
    warmup_steps: int
    optimizer: Callable[[Schedule], BertAdam] = BertAdam
    calibrate: Callable[[], ModelCard] | None = None
    report: Callable[[Path], None] = lambda folder: None
    report_files: Sequence[str] = ()
    fingerprints: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    inputs: Sequence[object] = ()

    def claim(self, command: str) -> output_folder.Output:
        return claim(self.settings, command, self.fingerprints, *self.inputs)

    def new_loop(self, folder: Path | None = None) -> loop.Loop:
        """Compiles the model with a new optimizer, and returns a loop at step 0."""
        schedule = Schedule(self.settings.learning_rate, self.warmup_steps, self.plan.steps)
        with self.strategy.scope():
            self.model.compile(self.optimizer(schedule))
        return loop.Loop(self.model, self.strategy, self.settings, folder, self.plan.select)


def fit(training: Training, output: output_folder.Output) -> None:
    """Takes the steps that the run in the output folder still lacks, and writes the model there."""
    plan = training.plan
    runner = training.new_loop(output.path)
    cluster = runner.cluster
    _check_workers_agree(cluster, [output.identity, plan.steps])
    with output.held() if cluster.is_chief else contextlib.nullcontext():
        runner.restore(output.resuming)
        if output.resuming and not _has_work_left(runner, plan, output.path):
            return
        _describe(training, runner.step, output.notes.get("steps"))
        cluster.on_chief(lambda: _start_folder(training, output))
        runner.run(plan)
        cluster.on_chief(lambda: _write_model(training, output.path))


def free_memory() -> None:
    """Gives the memory of a finished run back to the system. Call it once nothing refers to the run's model.

    A model and its graphs are full of reference cycles, and Python's collector does not see how much memory they hold.
    """
    gc.collect()
    library, _ = platform.libc_ver()
    if library == "glibc":  # it keeps freed pages that lie between pages in use
        ctypes.CDLL(None).malloc_trim(0)


def _check_workers_agree(cluster: Cluster, identity: object) -> None:
    digest = files.digest_json(identity)
    if len(set(cluster.gather(int(digest[:12], 16)))) > 1:
        raise UserError("The workers differ in their settings or their data. Give all the same command and files.")


def _has_work_left(runner: loop.Loop, plan: loop.TrainingPlan, folder: Path) -> bool:
    """Looks at a run that has been restored, and refuses one that cannot be brought to `plan.steps`."""
    card_file = folder / model_folder.CARD
    finished_steps = None  # the total that the run had when it last wrote its model
    if card_file.is_file():
        finished_steps = files.read_json(card_file).get("settings", {}).get("steps")
    steps_done = max(runner.step, finished_steps or 0)
    if plan.select and runner.step:  # a run that stopped early never took all the steps that its card gives
        steps_done = runner.step

    reason = runner.reason_to_stop()
    if finished_steps and reason:
        log.info("%s stopped at step %d, as %s; nothing is left to do.", folder, runner.step, reason)
        return False
    if finished_steps == steps_done == plan.steps:
        log.info("%s has already been trained for %d steps; nothing is left to do.", folder, steps_done)
        return False
    if steps_done > plan.steps:
        raise UserError(
            f"{folder}: it has been trained for {steps_done} steps, more than the {plan.steps} asked for. "
            "Choose another --output, or pass --overwrite."
        )
    if steps_done and not runner.step:
        raise UserError(
            f"{folder}: its last checkpoint is gone, so it cannot be extended. "
            "Pass it as --model, with another --output."
        )
    return True


def _describe(training: Training, steps_done: int, earlier_steps: int | None) -> None:
    steps = training.plan.steps
    if earlier_steps not in (None, steps) and steps_done < steps:
        rate = float(training.model.optimizer.learning_rate)
        log.info("The total changes from %d steps to %d, so the learning rate is now %.3g.", earlier_steps, steps, rate)
    if training.warmup_steps > steps:
        log.warning(
            "The run ends before its %d warm-up steps do, so it never reaches --learning_rate. Lower --warmup_steps.",
            training.warmup_steps,
        )
    parameters = sum(math.prod(weight.shape) for weight in stored_weights(training.model).values())
    log.info("Training %s: %s parameters, %d steps.", training.card.encoder.variant, f"{parameters:,}", steps)


def _start_folder(training: Training, output: output_folder.Output) -> None:
    names = [*model_folder.file_names(training.card), *loop.FILE_NAMES, *training.report_files]
    output.start(names, steps=training.plan.steps)
    tokenizer_files.write(training.card.tokenizer, output.path)  # one that was learned is not learned again


def _write_model(training: Training, folder: Path) -> None:
    card = training.calibrate() if training.calibrate else training.card
    training.report(folder)
    training.model.finish()
    settings = training.settings.as_json() | {"steps": training.plan.steps, "warmup_steps": training.warmup_steps}
    model_folder.write(folder, dataclasses.replace(card, settings=settings), training.model)
    files.remove(folder / checkpoints.OWNER)
    log.info("Wrote the model to %s.", training.settings.output)
