"""Where the files of an export lie, and how to tell one from a model folder. It loads no TensorFlow."""

import re
from pathlib import Path

from bert_zoo.errors import UserError
from bert_zoo.fileio import paths

DEFAULT = "serving_default"  # the signature that answers a request which names none

GRAPH = "saved_model.pb"
DESCRIPTION = "assets.extra/zoo_export.json"
WARM_UP = "assets.extra/tf_serving_warmup_requests"
BATCHING = "assets.extra/batching_params.pbtxt"  # the server finds it under --enable_per_model_batching_parameters
SHARED_BATCHING = "assets.extra/batching.config"  # the same, for --batching_parameters_file

_MODEL_CONFIGS = ("zoo.json", "config.json", "bert_config.json")


def version_number(folder: Path) -> int | None:
    return int(folder.name) if re.fullmatch("[0-9]+", folder.name) else None


def newest_version(source: Path) -> Path | None:
    """`source` if it is a SavedModel; or else its highest numbered one; or else None, as it is no export."""
    if (source / GRAPH).is_file():
        return source
    numbered = (child for child in paths.children(source) if version_number(child) is not None)
    whole = (child for child in numbered if (child / GRAPH).is_file())
    return max(whole, key=lambda child: int(child.name), default=None)


def named_by(source: str) -> Path | None:
    """The version that a `--model` stands for, or None if it names a model of another format.

    A model's folder stays a model, even if `export --overwrite` has put versions into it.
    """
    if source.startswith("hf://"):
        return None
    folder = paths.locate(source)
    if any((folder / name).is_file() for name in _MODEL_CONFIGS):
        return None
    version = newest_version(folder)
    return version if version and (version / DESCRIPTION).is_file() else None


def has_no_weights(source: str, user: str) -> UserError:
    """The refusal of an export by a command or a method, `user`, that must build the model itself."""
    return UserError(
        f"{source}: this is an export, which only `predict`, `evaluate`, `embed` and `serve` can use. "
        f"For {user}, give the model that it was made from."
    )
