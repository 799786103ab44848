"""`finetune` with no flags, beside two changes to its optimizer: bias correction, and a lower rate in lower blocks.

python -m tools.studies.optimizer_changes --train=train.csv --test=test.csv --output=optimizer.json
"""

import dataclasses
import functools
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from absl import app, flags

import bert_zoo
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.training import run as training_run
from bert_zoo.training.optimizer import BertAdam, Schedule
from bert_zoo.workflows import finetune
from tools.studies import runner

_TRAIN = flags.DEFINE_string("train", None, "The labelled rows to train on.", required=True)
_TEST = flags.DEFINE_string("test", None, "The labelled rows to score.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file for each run's accuracy.", required=True)
_MODEL = flags.DEFINE_string("model", "hf://google/bert_uncased_L-2_H-128_A-2", "The model to fine-tune.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "How many seeds each change is run with.", lower_bound=1)

_FALL_PER_BLOCK = 0.8


class _LayerWiseAdam(BertAdam):
    """Gives each block a part of the rate of the one above it. The embeddings count as the lowest block."""

    def __init__(self, schedule: Schedule, backbone: Backbone) -> None:
        super().__init__(schedule)
        from_the_top = reversed([backbone.embeddings, *backbone.blocks])
        self._part_of_rate = {
            id(weight): _FALL_PER_BLOCK**depth for depth, layer in enumerate(from_the_top) for weight in layer.weights
        }

    def apply_summed(
        self, gradients: Sequence[tf.Tensor], variables: Sequence[keras.Variable], skip: Any, factor: Any = 1.0
    ) -> None:
        """Adam's step is proportional to its rate, so taking a part of the step is the same as lowering the rate."""
        before = [tf.identity(variable.value) for variable in variables]
        super().apply_summed(gradients, variables, skip, factor)
        for variable, earlier in zip(variables, before, strict=True):
            part = self._part_of_rate.get(id(variable), 1.0)
            variable.assign(earlier + part * (variable.value - earlier))


def _accuracy(change: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as output:
        settings = FinetuneSettings(model=_MODEL.value, train=_TRAIN.value, seed=seed, output=output)
        training = finetune.build(settings, tf.distribute.get_strategy(), finetune.read(settings))
        optimizers: dict[str, Any] = {
            "none": BertAdam,
            "bias correction": functools.partial(BertAdam, bias_correction=True),
            "a layer-wise rate": functools.partial(_LayerWiseAdam, backbone=training.model.backbone),
        }
        training_run.fit(dataclasses.replace(training, optimizer=optimizers[change]), training.claim(finetune.COMMAND))
        return float(bert_zoo.evaluate(model=output, input=_TEST.value)["accuracy"])


def _measure(change: str) -> dict[str, Any]:
    return {"accuracies": [_accuracy(change, seed) for seed in range(_SEEDS.value)]}


def main(_: list[str]) -> None:
    logging.getLogger("bert_zoo").disabled = True
    cases = [{"change": change} for change in ("none", "bias correction", "a layer-wise rate")]
    runner.run(Path(_OUTPUT.value), cases, _measure, model=_MODEL.value, train=Path(_TRAIN.value).name)


if __name__ == "__main__":
    app.run(main)
