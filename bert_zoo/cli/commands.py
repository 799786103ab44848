"""The commands of `bert-zoo`."""

from collections.abc import Sequence

from bert_zoo import settings
from bert_zoo.cli import app
from bert_zoo.cli.command import Command


def _show_listing(found: dict[str, dict[str, str]]) -> None:
    for kind, entries in found.items():
        print(f"{kind}:", *(f"  {name:24}{text}" for name, text in entries.items()), sep="\n")


COMMANDS = (
    Command(
        "quickstart",
        settings.QuickstartSettings,
        "bert_zoo.workflows.quickstart:run",
        "Run the whole job, from text to an export, on a built-in sample.",
    ),
    Command(
        "list",
        settings.ListSettings,
        "bert_zoo.workflows.listing:run",
        "Show the shipped encoders, tasks and recipes.",
        _show_listing,
    ),
    Command("vocab", settings.VocabSettings, "bert_zoo.workflows.vocab:run", "Learn a WordPiece vocabulary."),
    Command("data", settings.DataSettings, "bert_zoo.workflows.data:run", "Cut text into pre-training shards."),
    Command(
        "pretrain",
        settings.PretrainSettings,
        "bert_zoo.workflows.pretrain:run",
        "Pre-train an encoder on masked words and next sentences.",
    ),
    Command(
        "finetune",
        settings.FinetuneSettings,
        "bert_zoo.workflows.finetune:run",
        "Train a classifier of texts or pairs, on a task or your own file.",
    ),
    Command(
        "evaluate",
        settings.EvaluateSettings,
        "bert_zoo.workflows.inference:evaluate",
        "Score a classifier on labelled rows.",
    ),
    Command(
        "predict",
        settings.PredictSettings,
        "bert_zoo.workflows.inference:predict",
        "Give each row's label and probabilities.",
    ),
    Command("embed", settings.EmbedSettings, "bert_zoo.workflows.inference:embed", "Give each row's vector."),
    Command(
        "export",
        settings.ExportSettings,
        "bert_zoo.workflows.inference:export",
        "Write a SavedModel that takes raw text.",
    ),
)


def main(argv: Sequence[str] | None = None) -> int:
    return app.main("bert-zoo", "Pre-train, fine-tune and serve BERT encoders with TensorFlow.", COMMANDS, argv)
