"""Pre-train, fine-tune and serve BERT encoders with Keras 3 and TensorFlow.

`__all__` is the public API, and docs/python.md describes it. Every submodule is private. Importing the package
loads no TensorFlow.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from bert_zoo import tf_startup as _tf_startup
from bert_zoo.cli.functions import (
    benchmark,
    compare,
    convert,
    create_pretraining_data,
    data,
    distill,
    embed,
    evaluate,
    export,
    extract_features,
    fill_mask,
    finetune,
    list,
    predict,
    pretrain,
    quickstart,
    relabel,
    run_classifier,
    run_pretraining,
    serve,
    vocab,
)
from bert_zoo.errors import UserError
from bert_zoo.settings import commands as _commands
from bert_zoo.settings import encoder as _encoder
from bert_zoo.settings import keywords as _keywords
from bert_zoo.settings import schema as _schema

if TYPE_CHECKING:
    from bert_zoo.encoders.backbone import Backbone
    from bert_zoo.inference.preprocessor import Preprocessor
    from bert_zoo.model import Model

__all__ = [
    "Backbone",
    "Model",
    "Preprocessor",
    "UserError",
    "benchmark",
    "build_encoder",
    "compare",
    "convert",
    "create_pretraining_data",
    "data",
    "distill",
    "embed",
    "evaluate",
    "export",
    "extract_features",
    "fill_mask",
    "finetune",
    "list",
    "load",
    "predict",
    "pretrain",
    "quickstart",
    "relabel",
    "run_classifier",
    "run_pretraining",
    "serve",
    "vocab",
]

# These load TensorFlow, so each is imported when it is first asked for.
_CLASS_MODULES = {
    "Backbone": "bert_zoo.encoders.backbone",
    "Model": "bert_zoo.model",
    "Preprocessor": "bert_zoo.inference.preprocessor",
}


@_keywords.names_keywords
def load(
    model: "str | os.PathLike[str] | Model",
    *,
    precision: _commands.Precision = "auto",
    max_length: int | None = None,
    lower_case: bool | None = None,
    long_text: _commands.LongText | None = None,
) -> "Model":
    """Opens a model, to predict, embed, evaluate or export with.

    Args:
        model: A model folder, a Hugging Face folder, `hf://org/name`, a KerasHub preset or a Google release.
        precision: The type of number to compute in. "auto" is float32.
        max_length: The most tokens in an example. Default: the model's own.
        lower_case: Whether to lower-case the text, for a checkpoint from another library. Default: as it says.
        long_text: What is read of a text that is longer than `max_length`. Default: as the model was trained.
    """
    given = {"model": model, "precision": precision, "max_length": max_length, "lower_case": lower_case}
    settings = _schema.resolve(_commands.LoadSettings, given | {"long_text": long_text})
    with _tf_startup.importing():
        from bert_zoo.workflows import use_model

    loaded = use_model.load(settings)
    loaded.temporary_folder = getattr(model, "temporary_folder", None)
    return loaded


@_keywords.names_keywords
def build_encoder(encoder: str | os.PathLike[str], **changes: Any) -> "Backbone":
    """Builds an untrained encoder as a Keras model.

    Args:
        encoder: A shipped encoder's name, or a YAML file.
        changes: Changes to its sizes and options, such as `num_hidden_layers=2`. docs/encoders.md lists them.
    """
    config = _encoder.resolve(os.fspath(encoder), changes)
    with _tf_startup.importing():
        from bert_zoo.encoders.backbone import Backbone

    return Backbone(config)


if not TYPE_CHECKING:  # a type checker would take every misspelled name for one of these

    def __getattr__(name: str) -> Any:
        if name not in _CLASS_MODULES:
            raise AttributeError(f"module 'bert_zoo' has no attribute '{name}'")
        with _tf_startup.importing():
            return getattr(importlib.import_module(_CLASS_MODULES[name]), name)
