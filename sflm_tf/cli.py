"""The commands of `sflm`."""

import dataclasses
from collections.abc import Sequence

from bert_zoo.cli import app
from bert_zoo.cli.command import Command
from sflm_tf import settings as sflm_settings
from sflm_tf.experiments import tables

COMMANDS = (
    Command(
        name="train",
        summary="Train a classifier from a few labelled rows or the names of its classes, and some unlabeled text.",
        settings=sflm_settings.TrainSettings,
        workflow="sflm_tf.training:run",
        makes_a_model=True,
        example="--train=few.csv --unlabeled=pool.txt --output=runs/few",
        usual=(
            "train",
            "unlabeled",
            "classes",
            "model",
            "method",
            "dev",
            "template",
            "label_words",
            "config",
            "overwrite",
        ),
        patterns=("train",),
    ),
    Command(
        name="suggest",
        summary="Write a sheet of the unlabeled rows that are most worth labelling.",
        settings=sflm_settings.SuggestSettings,
        workflow="sflm_tf.labelling.suggest_command:run",
        example="--model=runs/few --unlabeled=pool.txt --count=50 --output=rounds/1.csv",
        usual=("count", "train", "overwrite"),
        patterns=("train",),
    ),
    Command(
        name="split",
        summary="Draw few-shot train, dev and unlabeled files from labelled rows.",
        settings=sflm_settings.SplitSettings,
        workflow="sflm_tf.split_command:run",
        example="--input=train.csv --shots=16 --seed=13 --output=splits/13",
        usual=("input", "task", "data_dir", "shots", "mu", "seed", "overwrite"),
    ),
    Command(
        name="experiment",
        summary="Run each task with each method and seed, and report the scores beside the paper's.",
        settings=sflm_settings.ExperimentSettings,
        workflow="sflm_tf.experiments.command:run",
        example="--data_dir=data --tasks=fewshot/cr,fewshot/mr --methods=lmbff,sflm --output=runs/experiment",
        usual=("model", "methods", "seeds", "shots", "config", "overwrite"),
        show=lambda results: print(tables.as_text(results)),
    ),
)
# Only a Python function, as its result is for a program to use.
PREPARE = dataclasses.replace(
    COMMANDS[0],
    name="prepare",
    summary="Set up what `train` would, for Keras's `fit`. The result has `model`, `batches`, `steps` and `save()`.",
    workflow="sflm_tf.training:prepare",
)


def main(argv: Sequence[str] | None = None) -> int:
    return app.main("sflm", "Few-shot text classification by prompts and self-training.", COMMANDS, argv)
