"""Trains into an `output_dir` as Google's scripts do, so that either side can resume or start from the other's."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.devices import strategy as strategies
from bert_zoo.errors import UserError
from bert_zoo.fileio import files, ledger
from bert_zoo.runs import output_folder
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.settings.google import Training
from bert_zoo.store import model_folder, weight_names
from bert_zoo.store.foreign import tf1
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.training import checkpoints, loop, metrics_log
from bert_zoo.training.optimizer import BertAdam, Schedule
from bert_zoo.training.starting_point import StartingPoint
from bert_zoo.workflows.google import inputs

_OUR_SCOPE = "bert_zoo/"  # begins the names of what Google's checkpoints lack, such as the dropout seed
_OUR_FILES = (checkpoints.OWNER, metrics_log.METRICS, model_folder.SIDE_CARD)  # Google's scripts write none of these


class Checkpoints(checkpoints.Store):
    """Checkpoints in Google's format, with its names for the weights, Adam's moments and the step."""

    STEM = "model.ckpt"
    KEPT = 5

    def __init__(self, output: Path, model: keras.Model, extra: Mapping[str, tf.Variable]) -> None:
        super().__init__(output, model, extra)
        self._table = {name: weight_names.Foreign(_OUR_SCOPE + name) for name in (*self._state, "seconds")}
        self._table["step"] = weight_names.Foreign("global_step")
        for name, theirs in weight_names.google(model.backbone.config.num_hidden_layers).items():
            for ending in ("", "/adam_m", "/adam_v"):
                self._table[name + ending] = theirs._replace(name=theirs.name + ending)

    def _read(self, prefix: Path) -> float:
        stored = weight_names.rename(tf1.open_tensors(prefix), self._table)
        for name, variable in self._state.items():
            value = stored[name]() if name in stored else None
            their_name = self._table[name].name
            if value is not None and np.shape(value) == tuple(variable.shape):
                variable.assign(tf.cast(value, variable.dtype))
            elif not their_name.startswith(_OUR_SCOPE):
                raise UserError(
                    f"{prefix}: '{their_name}' is missing or has another shape, so this is not a checkpoint of this "
                    "model."
                )
        return float(stored["seconds"]()) if "seconds" in stored else 0.0

    def _write(self, prefix: Path, seconds: float) -> None:
        arrays = {name: variable.numpy() for name, variable in self._state.items()}
        arrays |= {"step": np.int64(arrays["step"]), "seconds": np.float64(seconds)}
        tf1.write_tensors(prefix, weight_names.foreign(arrays, self._table))


class Estimator:
    """Stands in for the TPUEstimator of Google's two training scripts. Call `load`, and then the other methods.

    Args:
        flags: The script's flags.

    Attributes:
        settings: The same flags, as our training loop takes them.
        strategy: The strategy that they ask for.
        inputs: The files that the script reads, which are never written over. The script adds its own.
    """

    def __init__(self, flags: Training) -> None:
        self._flags = flags
        self._folder = output_folder.join(flags.output_dir, "google").path
        marks_of_other_models = {model_folder.CARD, output_folder.RUN, f"{tf1.PREFIX}.index"}
        if marks_of_other_models.intersection(output_folder.contents(self._folder)):
            raise UserError(f"{flags.output_dir}: it holds a model that is not this script's. Choose another folder.")
        self.inputs: list[object] = [flags.bert_config_file]
        self.settings = _training_settings(flags)
        self.strategy = strategies.create(self.settings, one_process="Each of Google's scripts")

    def load(
        self, start: StartingPoint, make: Callable[..., keras.Model], head: str, steps: int, warmup: int
    ) -> keras.Model:
        """Builds the model. A checkpoint in `output_dir` takes precedence over `init_checkpoint`.

        Args:
            start: The config, the vocabulary and the weights of `init_checkpoint`.
            make: Puts the heads on a backbone.
            head: The stored name of the head that must have been trained, unless this run trains it.
            steps: The total number of training steps.
            warmup: The number of warm-up steps.
        """
        flags = self._flags
        model = start.build(make, self.settings, self.strategy)
        model.backbone.check_length(flags.max_seq_length, "--max_seq_length")
        with self.strategy.scope():
            model.compile(BertAdam(Schedule(flags.learning_rate, warmup, steps)))
        self._loop = loop.Loop(model, self.strategy, self.settings, self._folder, store=Checkpoints)
        self._loop.restore()
        has_trained_head = self._loop.step > 0 or start.has_trained(head)
        if not (flags.do_train or has_trained_head):
            raise UserError(
                f"Neither {flags.output_dir} nor --init_checkpoint holds a trained {head} head. Pass --do_train."
            )
        return model

    def train(self, card: ModelCard, plan: loop.TrainingPlan, has_vocabulary: bool) -> None:
        """Takes the steps that are left.

        The folder also gets the config and, if the card `has_vocabulary`, that and the card. They make it a model
        that every other command takes.
        """
        folder = self._folder
        if self._loop.step >= plan.steps:
            log.info("%s has already been trained for %d steps; nothing is left to do.", folder, self._loop.step)
            return
        output = output_folder.join(folder, "google", [*self.inputs, self._flags.init_checkpoint])
        with output.held():
            output.start(_OUR_FILES, replaces=self._files_to_take_over())
            # A config or a vocabulary that is there already may be the user's own.
            if not (folder / tf1.CONFIG).exists():
                tf1.write_config(folder, card.encoder)
            if has_vocabulary and not (folder / "vocab.txt").exists():
                tokenizer_files.write(card.tokenizer, folder)
            if has_vocabulary:
                model_folder.write_card(folder / model_folder.SIDE_CARD, card, pooler=True)
            self._loop.run(plan)
            files.remove(folder / checkpoints.OWNER)

    def _files_to_take_over(self) -> Sequence[str]:
        """Google's list of checkpoints, and what the checkpoints show to be ours in a folder with no ledger."""
        was_trained_by_us = self._loop.seconds > 0 or (self._folder / checkpoints.OWNER).is_file()
        if not was_trained_by_us or (self._folder / ledger.FILE_NAME).exists():
            return [checkpoints.LISTING]
        saved = [f"{Checkpoints.STEM}-#{ending}" for ending in checkpoints.ENDINGS]
        return [checkpoints.LISTING, *_OUR_FILES, *saved]

    def result_file(self, name: str) -> Path:
        """The path of a result in `output_dir`, which may be written."""
        return inputs.result_file(self._folder / name, self.inputs, self._flags.init_checkpoint)

    def write_results(self, scores: Mapping[str, float]) -> dict[str, float]:
        """Writes eval_results.txt, and returns what it says."""
        results = {name: np.float32(value) for name, value in scores.items()} | {"global_step": self._loop.step}
        lines = [f"{name} = {results[name]!s}\n" for name in sorted(results)]
        files.write_text(self.result_file("eval_results.txt"), "".join(lines))
        return {"global_step": self._loop.step, **scores}


def _training_settings(flags: Training) -> TrainingSettings:
    strategy = "tpu" if flags.use_tpu else flags.strategy
    tpu_settings: dict[str, Any] = {}
    if strategy == "tpu":
        tpu_settings = {
            "tpu": flags.tpu_name or flags.master,
            "tpu_zone": flags.tpu_zone,
            "gcp_project": flags.gcp_project,
            "steps_per_call": flags.iterations_per_loop,
        }
    return TrainingSettings(
        output=flags.output_dir,
        seed=flags.seed,
        batch_size=flags.train_batch_size,
        learning_rate=flags.learning_rate,
        strategy=strategy,
        precision=flags.precision,
        accumulation=1,
        log_steps=flags.log_steps,
        checkpoint_steps=flags.save_checkpoints_steps,
        **tpu_settings,
    )
