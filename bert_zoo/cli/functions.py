"""The commands of `bert-zoo` as Python functions. `python_function` gives each its docstring."""

import builtins
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from bert_zoo.cli.commands import COMMANDS
from bert_zoo.cli.python_function import Functions
from bert_zoo.settings import keyword_types as types
from bert_zoo.settings.python_types import AnyPath

if TYPE_CHECKING:
    from bert_zoo.model import Model

_commands = Functions(COMMANDS, "bert_zoo")
Answers = builtins.list[dict[str, Any]]


@_commands.described
def quickstart(**keywords: Unpack[types.Quickstart]) -> str:
    return _commands.run("quickstart", keywords)


@_commands.described
def list(**keywords: Any) -> dict[str, dict[str, str]]:
    return _commands.run("list", keywords)


@_commands.described
def vocab(**keywords: Unpack[types.Vocab]) -> Path:
    return _commands.run("vocab", keywords)


@_commands.described
def data(**keywords: Unpack[types.Data]) -> Path:
    return _commands.run("data", keywords)


@_commands.described
def pretrain(**keywords: Unpack[types.Pretrain]) -> "Model":
    return _commands.run("pretrain", keywords)


@_commands.described
def finetune(**keywords: Unpack[types.Finetune]) -> "Model":
    return _commands.run("finetune", keywords)


@_commands.described
def distill(**keywords: Unpack[types.Distill]) -> "Model":
    return _commands.run("distill", keywords)


@_commands.described
def evaluate(**keywords: Unpack[types.Evaluate]) -> dict[str, Any]:
    return _commands.run("evaluate", keywords)


@overload
def predict(*, output: None = None, **keywords: Unpack[types.Predict]) -> Answers: ...
@overload
def predict(*, output: AnyPath, **keywords: Unpack[types.Predict]) -> Path: ...
@_commands.described
def predict(**keywords: Any) -> Answers | Path | None:
    return _commands.run("predict", keywords)


@overload
def embed(*, output: None = None, **keywords: Unpack[types.Embed]) -> Answers: ...
@overload
def embed(*, output: AnyPath, **keywords: Unpack[types.Embed]) -> Path: ...
@_commands.described
def embed(**keywords: Any) -> Answers | Path | None:
    return _commands.run("embed", keywords)


@overload
def fill_mask(*, output: None = None, **keywords: Unpack[types.FillMask]) -> Answers: ...
@overload
def fill_mask(*, output: AnyPath, **keywords: Unpack[types.FillMask]) -> Path: ...
@_commands.described
def fill_mask(**keywords: Any) -> Answers | Path | None:
    return _commands.run("fill_mask", keywords)


@_commands.described
def export(**keywords: Unpack[types.Export]) -> Path:
    return _commands.run("export", keywords)


@_commands.described
def serve(**keywords: Unpack[types.Serve]) -> None:
    return _commands.run("serve", keywords)


@_commands.described
def convert(**keywords: Unpack[types.Convert]) -> Path:
    return _commands.run("convert", keywords)


@_commands.described
def benchmark(**keywords: Unpack[types.Benchmark]) -> dict[str, Any]:
    return _commands.run("benchmark", keywords)


@_commands.described
def compare(**keywords: Unpack[types.Compare]) -> dict[str, Any]:
    return _commands.run("compare", keywords)


@_commands.described
def relabel(**keywords: Unpack[types.Relabel]) -> Path:
    return _commands.run("relabel", keywords)


@_commands.described
def create_pretraining_data(**keywords: Unpack[types.CreatePretrainingData]) -> builtins.list[Path]:
    return _commands.run("create_pretraining_data", keywords)


@_commands.described
def run_pretraining(**keywords: Unpack[types.RunPretraining]) -> dict[str, float] | None:
    return _commands.run("run_pretraining", keywords)


@_commands.described
def run_classifier(**keywords: Unpack[types.RunClassifier]) -> dict[str, float] | None:
    return _commands.run("run_classifier", keywords)


@_commands.described
def extract_features(**keywords: Unpack[types.ExtractFeatures]) -> Path:
    return _commands.run("extract_features", keywords)
