"""Checks that a command's one result file may be written where `--output` says."""

import os
from collections.abc import Iterable
from pathlib import Path

from bert_zoo.errors import UserError
from bert_zoo.fileio import ledger, paths, scratch
from bert_zoo.fileio.paths import locate

# What a model of any format is made of. To add such a file to a model's folder can change the model, too.
_MODEL_FILES = (
    *("zoo.json", "zoo_card.json", "run.json", "dev_scores.json", "metrics.jsonl", ledger.FILE_NAME),
    *("config.json", "bert_config.json", "params.yaml", "modules.json", "sentence_*_config.json"),
    *("config_sentence_transformers.json", "metadata.json", "task.json", "preprocessor.json"),
    *("vocab.txt", "vocab.json", "vocabulary.*", "merges.txt", "wordpiece.json", "vocab.txt.casing.json", "*.model"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("*.safetensors", "*.index.json", "pytorch_model*.bin", "*.h5", "checkpoint", "*.index", "*.data-#-of-#"),
)


def claim(
    output: str, overwrite: bool, inputs: Iterable[object] = (), models: Iterable[object] = (), flag: str = "--output"
) -> Path:
    """The path to write the result to, with `files.staged`.

    Args:
        output: The file that the user named.
        overwrite: Whether a file that is there may be replaced.
        inputs: The files that the command reads. Whatever is no path, such as None or rows in memory, is skipped.
        models: The models that it opens: their folders, or any file or checkpoint prefix in them.
        flag: The flag that named the file, for messages.
    """
    file = locate(output)
    if file.is_dir():
        raise UserError(f"{output}: this is a folder, but {flag} must name a file.")
    if any(file.resolve() == source.resolve() for source in named_paths(inputs)):
        raise UserError(f"{output}: {flag} is also an input. Choose another file.")
    for model in named_paths(models):
        if _is_part_of(file, model):
            raise UserError(f"{output}: {flag} is part of the model {model}. Choose another file.")
    if file.exists() and not file.is_file():
        raise UserError(f"{output}: {flag} must name an ordinary file, not a pipe or device.")
    if file.exists() and not overwrite:
        raise UserError(f"{output}: the file exists. Choose another {flag}, or pass --overwrite.")
    check_writable(file.parent)
    scratch.clear_abandoned(file.parent, file.name)
    return file


def named_paths(sources: Iterable[object]) -> list[Path]:
    """Those of a command's inputs that are paths. A name on the Hugging Face hub is none."""
    names = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    return [locate(name) for name in names if name and not name.startswith("hf://")]


def check_writable(folder: Path) -> None:
    """Refuses a folder that can neither be written in nor made."""
    is_local = not paths.is_remote(folder)
    candidates = [folder, *folder.absolute().parents] if is_local else [folder]
    nearest = next((path for path in candidates if path.exists()), None)
    if nearest is None:
        return
    if not nearest.is_dir():
        raise UserError(f"{nearest}: this is a file, but --output needs a folder there.")
    if is_local and not os.access(nearest, os.W_OK):
        raise UserError(f"{nearest}: no permission to write there. Choose another --output.")


def _is_part_of(file: Path, model: Path) -> bool:
    if model.is_dir():
        model_folder = model
        is_inside = paths.relative_name(file.parent.resolve(), model.resolve()) is not None
    else:  # the folder around a checkpoint may hold much else, so its sub-folders do not count
        model_folder = model.parent
        is_inside = file.parent.resolve() == model_folder.resolve()
    if is_inside and any(ledger.matches(file.name, pattern) for pattern in _MODEL_FILES):
        return True
    # A model's files may be links, as they are in the hub's cache.
    parts = ledger.find(model_folder, _MODEL_FILES)
    return any(file.resolve() == (model_folder / name).resolve() for name in parts)
