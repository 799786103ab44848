"""The commands of `sflm`."""

from collections.abc import Sequence

from bert_zoo.cli import app
from bert_zoo.cli.command import Command
from sflm_tf import config, tables

COMMANDS = (
    Command(
        "train",
        config.TrainSettings,
        "sflm_tf.training:run",
        "Train a classifier from a few labelled rows and unlabeled text.",
    ),
    Command("split", config.SplitSettings, "sflm_tf.splits:run", "Draw few-shot train, dev and unlabeled files."),
    Command(
        "experiment",
        config.ExperimentSettings,
        "sflm_tf.experiments:run",
        "Run tasks x methods x seeds, and report them beside the paper's figures.",
        lambda results: print(tables.as_text(results)),
    ),
)


def main(argv: Sequence[str] | None = None) -> int:
    return app.main("sflm", "Few-shot text classification by prompts and self-training.", COMMANDS, argv)
