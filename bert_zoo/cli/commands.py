"""The commands of `bert-zoo`."""

import os
from collections.abc import Sequence
from typing import Any

from bert_zoo import console
from bert_zoo.cli import app
from bert_zoo.cli.command import Command
from bert_zoo.corpus import worker_pool
from bert_zoo.fileio.paths import locate
from bert_zoo.settings import commands as command_settings
from bert_zoo.settings import google as google_settings


def _show_listing(found: dict[str, dict[str, str]]) -> None:
    for kind, entries in found.items():
        print(f"{kind}:", *(f"  {name:24}{text}" for name, text in entries.items()), sep="\n")


def _show_benchmark(results: dict[str, Any]) -> None:
    rows = [["task", "metric", "seeds", "mean", "std"]]
    for task, summary in results["summary"].items():
        for name, spread in summary["metrics"].items():
            rows.append([task, name, str(len(summary["seeds"])), f"{spread['mean']:.4f}", f"{spread['std']:.4f}"])
    overall = results["overall"]
    if overall:
        rows.append(["overall", f"{overall['tasks']} of {overall['of']} tasks", "", f"{overall['score']:.4f}", ""])
    print(console.table(rows))
    for note in results["notes"]:
        print(note)


def _show_comparison(results: dict[str, Any]) -> None:
    from bert_zoo.workflows.compare import report

    print(console.table(report.table(results)), *report.notes(results), sep="\n")


def _show_distillation(student: os.PathLike[str]) -> None:
    from bert_zoo.workflows.distill import report

    print(report.describe(locate(os.fspath(student))))


COMMANDS = (
    Command(
        name="quickstart",
        summary="Run the whole job, from text to an export, on a built-in sample.",
        settings=command_settings.QuickstartSettings,
        workflow="bert_zoo.workflows.quickstart:run",
        example="--output=runs/quickstart",
        usual=("output", "overwrite"),
    ),
    Command(
        name="list",
        summary="Show the shipped encoders, tasks and recipes.",
        settings=command_settings.ListSettings,
        workflow="bert_zoo.workflows.listing:run",
        show=_show_listing,
    ),
    Command(
        name="vocab",
        summary="Learn a WordPiece vocabulary from a corpus.",
        settings=command_settings.VocabSettings,
        workflow="bert_zoo.workflows.vocab:run",
        patterns=("input",),
        uses_gpu=False,
        example="--input='corpus/*.txt' --size=30000 --output=vocab.txt",
        usual=("size", "lower_case", "extend", "overwrite"),
    ),
    Command(
        name="data",
        summary="Cut a corpus into shards of examples for `pretrain`.",
        settings=command_settings.DataSettings,
        workflow="bert_zoo.workflows.data:run",
        patterns=("input",),
        example="--input='corpus/*.txt' --vocab=vocab.txt --output=runs/records",
        usual=("max_length", "next_sentence", "whole_word_masking", "overwrite"),
        early=worker_pool.start_early,
        uses_gpu=False,
    ),
    Command(
        name="pretrain",
        summary="Pre-train an encoder to predict masked tokens and next sentences.",
        settings=command_settings.PretrainSettings,
        workflow="bert_zoo.workflows.pretrain:run",
        makes_a_model=True,
        example="--data=runs/records --encoder=origin --steps=100000 --output=runs/base",
        usual=("encoder", "model", "set", "steps", "batch_size", "learning_rate", "config", "overwrite"),
    ),
    Command(
        name="finetune",
        summary="Train a model on your own labelled rows, or on a benchmark task.",
        settings=command_settings.FinetuneSettings,
        workflow="bert_zoo.workflows.finetune:run",
        makes_a_model=True,
        example="--model=hf://google-bert/bert-base-uncased --train=train.csv --output=runs/mine",
        usual=(
            "model",
            "train",
            "dev",
            "task",
            "data_dir",
            "epochs",
            "batch_size",
            "learning_rate",
            "max_length",
            "long_text",
            "retrieval",
            "ranking",
            "config",
            "overwrite",
        ),
    ),
    Command(
        name="distill",
        summary="Train a small, fast model to answer as a large one does, from unlabeled text.",
        settings=command_settings.DistillSettings,
        workflow="bert_zoo.workflows.distill.command:run",
        makes_a_model=True,
        example="--model=runs/mine --input=texts.txt --output=runs/small",
        usual=("student", "set", "epochs", "overwrite"),
        show=_show_distillation,
    ),
    Command(
        name="evaluate",
        summary="Score a model on labelled rows.",
        settings=command_settings.EvaluateSettings,
        workflow="bert_zoo.workflows.use_model:evaluate",
        takes_an_export=True,
        takes_a_pipe=True,
        example="--model=runs/mine --input=test.csv --per_class",
        usual=(
            "input",
            "per_class",
            "report",
            "errors",
            "baseline",
            "retrieval",
            "ranking",
            "task",
            "data_dir",
            "split",
        ),
    ),
    Command(
        name="predict",
        summary="Give a model's answer for each row, such as a label with its probabilities.",
        settings=command_settings.PredictSettings,
        workflow="bert_zoo.workflows.use_model:predict",
        takes_an_export=True,
        takes_a_pipe=True,
        example="--model=runs/mine --input=new.csv --output=answers.csv",
        usual=("input", "text", "output", "threshold", "top_k", "explain", "format", "overwrite"),
    ),
    Command(
        name="embed",
        summary="Give a vector for each row.",
        settings=command_settings.EmbedSettings,
        workflow="bert_zoo.workflows.use_model:embed",
        takes_an_export=True,
        takes_a_pipe=True,
        example="--model=hf://sentence-transformers/all-MiniLM-L6-v2 --input=texts.txt --output=vectors.npy",
        usual=("input", "text", "output", "pooling", "format", "overwrite"),
    ),
    Command(
        name="fill_mask",
        summary="Give the likeliest tokens for each {mask} in a text.",
        settings=command_settings.FillMaskSettings,
        workflow="bert_zoo.workflows.use_model:fill_mask",
        takes_a_pipe=True,
        example="--model=runs/base --input=gaps.txt --top_k=3",
        usual=("input", "text", "top_k", "output", "overwrite"),
    ),
    Command(
        name="export",
        summary="Write a SavedModel that takes raw text, for TF Serving.",
        settings=command_settings.ExportSettings,
        workflow="bert_zoo.workflows.use_model:export",
        example="--model=runs/mine --output=serving/mine",
        usual=("quantize", "input", "threshold", "top_k", "signatures", "max_length"),
    ),
    Command(
        name="serve",
        summary="Answer HTTP requests as TF Serving does, with a page on which to try the model.",
        settings=command_settings.ServeSettings,
        workflow="bert_zoo.workflows.serve.command:run",
        takes_an_export=True,
        example="--model=serving/mine",
        usual=("port", "host", "name"),
    ),
    Command(
        name="convert",
        summary="Write a model in our format, or for Hugging Face, TF1, KerasHub or the Model Garden.",
        settings=command_settings.ConvertSettings,
        workflow="bert_zoo.workflows.convert:run",
        example="--model=runs/mine --to=hf --output=converted/mine",
        usual=("heads", "overwrite"),
    ),
    Command(
        name="benchmark",
        summary="Run GLUE or CLUE over several seeds, and write the leaderboard's zip.",
        settings=command_settings.BenchmarkSettings,
        workflow="bert_zoo.workflows.benchmark.command:run",
        example="--suite=glue --model=hf://google-bert/bert-base-uncased --data_dir=glue_data --output=runs/glue",
        usual=("data_dir", "tasks", "seeds", "overwrite"),
        show=_show_benchmark,
    ),
    Command(
        name="compare",
        summary="Train several encoders or models alike, and test whether any is better.",
        settings=command_settings.CompareSettings,
        workflow="bert_zoo.workflows.compare.command:run",
        example="--config=small_compare --data=runs/records --train=train.csv --output=runs/comparison",
        usual=(
            "config",
            "encoders",
            "models",
            "data",
            "model",
            "train",
            "dev",
            "task",
            "data_dir",
            "seeds",
            "steps",
            "overwrite",
        ),
        show=_show_comparison,
    ),
    Command(
        name="relabel",
        summary="List the rows whose labels look wrong, or merge your corrections of them.",
        settings=command_settings.RelabelSettings,
        workflow="bert_zoo.workflows.relabel.command:run",
        example="--model=hf://google-bert/bert-base-uncased --input=train.csv --output=suspects.csv",
        usual=("model", "corrections", "folds", "epochs", "overwrite"),
    ),
    Command(
        name="create_pretraining_data",
        summary="Do what Google's create_pretraining_data.py does, with its flags.",
        settings=google_settings.CreatePretrainingData,
        workflow="bert_zoo.workflows.google.create_pretraining_data:run",
        example="--input_file=corpus.txt --vocab_file=vocab.txt --output_file=examples.tfrecord",
        usual=("do_lower_case", "max_seq_length", "dupe_factor"),
    ),
    Command(
        name="run_pretraining",
        summary="Do what Google's run_pretraining.py does, with its flags.",
        settings=google_settings.RunPretraining,
        workflow="bert_zoo.workflows.google.run_pretraining:run",
        example="--input_file=examples.tfrecord --bert_config_file=bert_config.json --do_train --output_dir=runs/base",
        usual=("do_train", "do_eval", "init_checkpoint", "num_train_steps", "train_batch_size", "learning_rate"),
    ),
    Command(
        name="run_classifier",
        summary="Do what Google's run_classifier.py does, with its flags.",
        settings=google_settings.RunClassifier,
        workflow="bert_zoo.workflows.google.run_classifier:run",
        example="--task_name=mrpc --data_dir=MRPC --vocab_file=vocab.txt --bert_config_file=bert_config.json "
        "--init_checkpoint=bert_model.ckpt --do_train --do_eval --output_dir=runs/mrpc",
        usual=("do_train", "do_eval", "do_predict", "init_checkpoint", "num_train_epochs", "learning_rate"),
    ),
    Command(
        name="extract_features",
        summary="Do what Google's extract_features.py does, with its flags.",
        settings=google_settings.ExtractFeatures,
        workflow="bert_zoo.workflows.google.extract_features:run",
        example="--input_file=texts.txt --vocab_file=vocab.txt --bert_config_file=bert_config.json "
        "--init_checkpoint=bert_model.ckpt --output_file=features.jsonl",
        usual=("layers", "do_lower_case", "max_seq_length"),
    ),
)


def main(argv: Sequence[str] | None = None) -> int:
    return app.main("bert-zoo", "Pre-train, fine-tune and serve BERT encoders with TensorFlow.", COMMANDS, argv)
