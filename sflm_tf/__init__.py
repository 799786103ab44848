"""Few-shot text classification by prompts and self-training (SFLM), for BERT Zoo models.

`__all__` is the public API, and docs/python.md describes it. Every submodule is private. Importing the package
loads no TensorFlow.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from bert_zoo.cli.python_function import Functions
from sflm_tf import cli, keyword_types

if TYPE_CHECKING:
    from bert_zoo.model import Model
    from sflm_tf.training import Prepared

__all__ = ["experiment", "prepare", "split", "suggest", "train"]

_commands = Functions((*cli.COMMANDS, cli.PREPARE), __name__)


@_commands.described
def train(**keywords: Unpack[keyword_types.Train]) -> "Model":
    return _commands.run("train", keywords)


@_commands.described
def prepare(**keywords: Unpack[keyword_types.Train]) -> "Prepared":
    return _commands.run("prepare", keywords)


@_commands.described
def suggest(**keywords: Unpack[keyword_types.Suggest]) -> Path:
    return _commands.run("suggest", keywords)


@_commands.described
def split(**keywords: Unpack[keyword_types.Split]) -> Path:
    return _commands.run("split", keywords)


@_commands.described
def experiment(**keywords: Unpack[keyword_types.Experiment]) -> dict[str, Any]:
    return _commands.run("experiment", keywords)
