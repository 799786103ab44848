"""Works out which files are ours in a folder that has no ledger, because an earlier release wrote it.

The names here are what that release wrote. They must not follow later changes to the commands.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bert_zoo.fileio import ledger

_TRAINING_FILES = (
    ".owner",
    "metrics.jsonl",
    "tensorboard/events.out.tfevents.#.*.#.#.v2",
    "checkpoints/checkpoint",
    "checkpoints/ckpt-#.index",
    "checkpoints/ckpt-#.index.tempstate#",
    "checkpoints/ckpt-#.data-#-of-#",
    "checkpoints/ckpt-#.data-#-of-#.tempstate#",
    "checkpoints/ckpt-#_temp/part-#-of-#*",
)
_GLUE_TESTS = ("AX", "CoLA", "MNLI-m", "MNLI-mm", "MRPC", "QNLI", "QQP", "RTE", "SST-2", "STS-B", "WNLI")
_FILES = {
    "pretrain": _TRAINING_FILES,
    "finetune": (*_TRAINING_FILES, "dev_scores.json"),
    "sflm train": _TRAINING_FILES,
    "data": (
        *("manifest.json", ".receipts/#-#.json"),
        *("train-#.tfrecord", "train-#-#.tfrecord", "eval-#.tfrecord", "eval-#-#.tfrecord"),
    ),
    "quickstart": (
        *("corpus.txt", "train.csv", "dev.csv", "vocab.txt"),
        *("serving/#/saved_model.pb", "serving/#/fingerprint.pb", "serving/#/assets/vocab.txt"),
        *("serving/#/variables/variables.index", "serving/#/variables/variables.data-#-of-#"),
        *("serving/#/assets.extra/zoo_export.json", "serving/#/assets.extra/tf_serving_warmup_requests"),
    ),
    "benchmark": (
        *("benchmark.json", "submission.zip", "predictions/*-#-*/*_predict.json"),
        *(f"predictions/*-#-*/{task}.tsv" for task in _GLUE_TESTS),
    ),
    "compare": ("results.json", "report.html"),
    "sflm experiment": (
        *("results.json", ".results.json.lock", "report.html"),
        *("models/.locks/*-*-#-*", "models/*-*-#-*/dev_scores.json"),
    ),
}
# The folders in which a command had other commands run.
_INNER_RUNS = {
    "sflm train": ("rounds/#",),
    "quickstart": ("records", "pretrained", "classifier"),
    "benchmark": ("models/*-#",),
    "compare": ("models/*-#/pretrained", "models/*-#/finetuned"),
    "sflm experiment": ("models/*-*-#-*/#",),
    "relabel": ("*/#",),
}
_TF1_FILES = ("bert_model.ckpt.index", "bert_model.ckpt.data-#-of-#", "bert_config.json", "vocab.txt")
_PRESET_FILES = (
    *("config.json", "metadata.json", "model.weights.h5", "tokenizer.json"),
    *("assets/tokenizer/vocabulary.txt", "assets/tokenizer/vocabulary.json", "assets/tokenizer/merges.txt"),
)
_PRESET_TASK_FILES = ("task.json", "task.weights.h5", "preprocessor.json")


def entries(folder: Path, needs: Iterable[str] = (), command: str | None = None) -> ledger.Entries | None:
    """The ledger that `folder` would have had, or None if it is not a result of ours.

    Args:
        folder: An output folder.
        needs: The names that the command is about to write.
        command: The command that wrote the folder, if the caller knows it. Otherwise the folder's files tell.
    """
    run = _stored(folder / "run.json")
    if "identity" in run and isinstance(run.get("command"), str):
        command, patterns = run["command"], ["run.json"]
    elif command is not None:
        patterns = []
    elif converted := _converted(folder):
        return ledger.Entries("convert", set(ledger.find(folder, converted)))
    else:
        return None
    patterns += _FILES.get(str(command), ())
    if command in ("pretrain", "finetune", "sflm train"):
        patterns += _model(folder, run)
    elif command == "data":
        patterns += _tokenizer(run["identity"])
    elif command == "split":
        patterns += _split(folder, needs)
    names = set(ledger.find(folder, patterns))
    if command == "compare":
        names.update(_comparison(folder))
    for inner_name in ledger.find(folder, _INNER_RUNS.get(str(command), ())):
        inner = entries(folder / inner_name)
        if inner is not None and inner.command != "convert":
            names.update(f"{inner_name}/{name}" for name in (*inner.files, ledger.FILE_NAME))
    return ledger.Entries(str(command), names, folders={name.rpartition("/")[0] for name in names} - {""})


def _stored(path: Path) -> dict[str, Any]:
    """The contents of one of our JSON files; empty for any other file, or for none."""
    try:
        value = json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) and "format_version" in value else {}


def _tokenizer(described: Any) -> list[str]:
    """The files of the tokenizer that a card or a run's identity describes."""
    tokenizer = described.get("tokenizer") if isinstance(described, dict) else None
    if not isinstance(tokenizer, dict):
        return []
    return ["vocab.txt"] if tokenizer.get("type") == "wordpiece" else ["vocab.json", "merges.txt"]


def _embedder(folder: Path, card: dict[str, Any]) -> list[str]:
    if not card.get("embedder"):
        return []
    return [f"embedder/{name}" for name in _model(folder / "embedder", {})]


def _model(folder: Path, run: dict[str, Any]) -> list[str]:
    card = _stored(folder / "zoo.json")
    tokenizer = _tokenizer(card) or _tokenizer(run.get("identity"))
    return ["zoo.json", "model.safetensors", *tokenizer, *_embedder(folder, card)]


def _converted(folder: Path) -> list[str]:
    """`convert` left no run.json, but each of its formats has a card of ours and a file of its own."""
    is_part_of_a_model = folder.name == "embedder" and (folder.parent / "zoo.json").is_file()
    if _stored(folder / "zoo.json"):
        return [] if is_part_of_a_model else _model(folder, {})
    card = _stored(folder / "zoo_card.json")
    if not card:
        return []
    names = ["zoo_card.json", *_embedder(folder, card)]
    if (folder / "bert_model.ckpt.index").is_file():
        is_garden = (folder / "params.yaml").is_file() and (folder / "checkpoint").is_file()
        return [*names, *_TF1_FILES, *(("params.yaml", "checkpoint") if is_garden else ())]
    if (folder / "model.weights.h5").is_file():
        return [*names, *_PRESET_FILES, *_PRESET_TASK_FILES]
    if (folder / "model.safetensors").is_file():
        return [*names, "model.safetensors", "config.json", "tokenizer_config.json", *_tokenizer(card)]
    return []


def _split(folder: Path, needs: Iterable[str]) -> list[str]:
    """A split's train and dev files have their source's ending. Only that of a task has test files."""
    names = ["unlabeled.csv"]
    for ending in (".csv", ".tsv", ".txt", ".json", ".jsonl"):
        dev = ledger.find(folder, [f"dev{ending}", f"dev_matched{ending}"])
        if dev and (folder / f"train{ending}").is_file():
            names += [f"train{ending}", *dev]
    return [*names, *(name for name in needs if name.startswith(("train.", "dev.", "test.", "test_")))]


def _comparison(folder: Path) -> list[str]:
    candidates = ledger.find(folder, ["encoders/*.json", "runs/*-#.json"])
    return [name for name in candidates if "start" in _stored(folder / name)]
