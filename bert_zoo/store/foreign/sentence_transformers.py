"""Reads and writes what sentence-transformers adds to a Hugging Face folder: the steps around the encoder."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import files
from bert_zoo.settings import schema
from bert_zoo.store import safetensors_file
from bert_zoo.store.foreign import weight_names
from bert_zoo.store.foreign.hub import ModelFiles
from bert_zoo.store.sentence_pipeline import DenseLayer, SentencePipeline

_MODULES = "modules.json"
_MODEL_CONFIG = "config_sentence_transformers.json"
_ENCODER_CONFIG = "sentence_bert_config.json"
# Early releases named the encoder's config after its family.
_ENCODER_CONFIGS = (
    _ENCODER_CONFIG,
    *(f"sentence_{name}_config.json" for name in ("roberta", "distilbert", "xlm-roberta")),
)
FILE_NAMES = (_MODULES, _MODEL_CONFIG, *_ENCODER_CONFIGS)

# Older files have a flag for each way of pooling. The results are joined in this order.
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_TORCH_ACTIVATIONS = {
    "linear": "torch.nn.modules.linear.Identity",
    "tanh": "torch.nn.modules.activation.Tanh",
    "relu": "torch.nn.modules.activation.ReLU",
    "gelu_exact": "torch.nn.modules.activation.GELU",
    "sigmoid": "torch.nn.modules.activation.Sigmoid",
}
_VECTOR = "sentence_embedding"


class Module(NamedTuple):
    """One step in `modules.json`: its class, such as "Pooling", and the sub-folder that holds its files."""

    kind: str
    path: str


class CrossEncoder(NamedTuple):
    """What sentence-transformers notes about a classifier that scores pairs."""

    score_activation: Literal["sigmoid"] | None


def read_pipeline(model: ModelFiles, hidden_size: int, longest: int, usual_length: int) -> SentencePipeline | None:
    """The model's steps from a text to its vector, or None if it has none. No weights are fetched.

    Args:
        model: Its files.
        hidden_size: The width of its encoder.
        longest: The most tokens that its encoder can read.
        usual_length: Its tokenizer's limit, which holds where the pipeline sets none.
    """
    modules = _read_modules(model)
    if len(modules) < 2:
        return None
    model.fetch(f"{module.path}/config.json" for module in modules[1:])
    encoder_config = next(filter(None, map(model.optional_json, _ENCODER_CONFIGS)), {})
    model_config = model.optional_json(_MODEL_CONFIG)
    pooling_config = files.read_json(model.folder / modules[1].path / "config.json")
    prefix = _default_prompt(model, model_config)
    if prefix and not pooling_config.get("include_prompt", True):
        raise _unsupported(model, "a default prompt that is left out of the pooling")
    if model_config.get("truncate_dim"):
        raise _unsupported(model, "truncate_dim")
    if encoder_config.get("processing_kwargs"):
        raise _unsupported(model, "processing_kwargs")
    length = schema.convert(encoder_config.get("max_seq_length"), int | None, f"{model.source}: max_seq_length")
    values = {
        "prefix": prefix,
        "lower_case": bool(encoder_config.get("do_lower_case")),
        "max_length": min(length or usual_length, longest),
        "pooling": _pooling_modes(pooling_config),
        "dense": [_read_dense(model, module) for module in modules if module.kind == "Dense"],
        "normalize": modules[-1].kind == "Normalize",
    }
    pipeline = schema.build(SentencePipeline, values, model.source)
    pipeline.check_widths(hidden_size, model.source)
    return pipeline


def _read_modules(model: ModelFiles) -> list[Module]:
    path = model.folder / _MODULES
    if not path.is_file():
        return []
    try:
        entries = json.loads(path.read_bytes())
        modules = [Module(_class_name(entry["type"]), entry["path"]) for entry in entries]
        stay_inside = all(re.fullmatch(r"(\w[\w.-]*)?", module.path) for module in modules)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise UserError(f"{model.source}: {_MODULES} is not a list of modules with a type and a path.") from None
    if not stay_inside:
        raise UserError(f"{model.source}: {_MODULES} names a path that is not one of the model's own folders.")
    for module in modules:
        if module.kind not in ("Transformer", "Pooling", "Dense", "Normalize"):
            raise _unsupported(model, f"the module {shorten(module.kind)}")
    order = " ".join(module.kind for module in modules)
    if not re.fullmatch(r"Transformer( Pooling( Dense){0,16}( Normalize)?)?", order):
        raise _unsupported(model, f"modules in the order '{shorten(order)}'")
    return modules


def _class_name(path: str) -> str:
    """The library's own classes have moved between its releases. Any other class keeps its whole path."""
    return path.rpartition(".")[2] if path.startswith("sentence_transformers.") else path


def _default_prompt(model: ModelFiles, model_config: Mapping[str, Any]) -> str:
    name = model_config.get("default_prompt_name")
    if name is None:
        return ""
    prompts = model_config.get("prompts")
    if not isinstance(prompts, dict) or str(name) not in prompts:
        raise UserError(f"{model.source}: {_MODEL_CONFIG} has no prompt of its default_prompt_name.")
    return prompts[str(name)] or ""


def _pooling_modes(config: Mapping[str, Any]) -> Any:
    if config.get("pooling_mode"):
        return config["pooling_mode"]
    return [mode for mode, flag in _POOLING_FLAGS.items() if config.get(flag)] or ["mean"]


def _read_dense(model: ModelFiles, module: Module) -> DenseLayer:
    path = model.folder / module.path / "config.json"
    config = files.read_json(path)
    if config.get("use_residual"):
        raise _unsupported(model, "a Dense module with use_residual")
    if any(config.get(key) not in (None, _VECTOR) for key in ("module_input_name", "module_output_name")):
        raise _unsupported(model, f"a Dense module on anything but the {_VECTOR}")
    values = {
        "inputs": config.get("in_features"),
        "units": config.get("out_features"),
        "bias": config.get("bias", True),
        "activation": _our_activation(model, config.get("activation_function", _TORCH_ACTIVATIONS["tanh"])),
    }
    return schema.build(DenseLayer, values, str(path))


def _our_activation(model: ModelFiles, torch_class: object) -> str:
    package, _, name = str(torch_class).rpartition(".")
    for ours, theirs in _TORCH_ACTIVATIONS.items():
        if package.startswith("torch.nn") and theirs.endswith(f".{name}"):
            return ours
    raise _unsupported(model, f"the activation {shorten(torch_class)}")


def _unsupported(model: ModelFiles, what: str) -> UserError:
    return UserError(
        f"{model.source}: its sentence-transformers pipeline has {what}, which is not supported. "
        "`bert-zoo convert --noheads` gives its encoder alone."
    )


def read_tensors(model: ModelFiles) -> dict[str, weight_names.ReadTensor]:
    """The weights of the pipeline's dense layers, under our names."""
    tensors: dict[str, weight_names.ReadTensor] = {}
    dense_modules = [module for module in _read_modules(model) if module.kind == "Dense"]
    for index, module in enumerate(dense_modules):
        name = f"{module.path}/model.safetensors"
        model.fetch([name])
        if not (model.folder / name).is_file():
            raise _unsupported(model, f"a Dense module with no {name}")
        tensors |= weight_names.rename(safetensors_file.open_tensors(model.folder / name), _dense_table(index))
    return tensors


def _dense_table(index: int) -> weight_names.WeightTable:
    return weight_names.linear(f"sentence/dense_{index}", "linear")


def read_cross_encoder(model: ModelFiles, config: Mapping[str, Any]) -> CrossEncoder | None:
    """What marks a classifier as a cross-encoder, if anything does. `config` is its `config.json`."""
    model_config = model.optional_json(_MODEL_CONFIG)
    notes = config.get("sentence_transformers")
    notes = notes if isinstance(notes, dict) else {}
    named = (
        model_config.get("activation_fn"),
        notes.get("activation_fn"),
        config.get("sbert_ce_default_activation_function"),
    )
    if not any(named) and model_config.get("model_type") != "CrossEncoder":
        return None
    torch_class = next(filter(None, named), _TORCH_ACTIVATIONS["sigmoid"])
    activation = _our_activation(model, torch_class)
    if activation not in ("linear", "sigmoid"):
        raise _unsupported(model, f"the activation {torch_class} on its score")
    return CrossEncoder("sigmoid" if activation == "sigmoid" else None)


def cross_encoder_config(score_activation: Literal["sigmoid"] | None) -> dict[str, Any]:
    """The keys of `config.json` that make `CrossEncoder` give the same score as we do."""
    return {"sbert_ce_default_activation_function": _TORCH_ACTIVATIONS[score_activation or "linear"]}


def write(folder: Path, pipeline: SentencePipeline, hidden_size: int, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes the pipeline beside a Hugging Face model, in the older form that every release of the library reads."""
    modules = [Module("Transformer", ""), Module("Pooling", "1_Pooling")]
    files.write_json(folder / "1_Pooling" / "config.json", _pooling_config(pipeline, hidden_size))
    for index, layer in enumerate(pipeline.dense):
        modules.append(Module("Dense", f"{len(modules)}_Dense"))
        _write_dense(folder / modules[-1].path, layer, _dense_table(index), arrays)
    if pipeline.normalize:
        modules.append(Module("Normalize", f"{len(modules)}_Normalize"))
    entries = [
        {"idx": index, "name": str(index), "path": module.path, "type": f"sentence_transformers.models.{module.kind}"}
        for index, module in enumerate(modules)
    ]
    files.write_json(folder / _MODULES, entries)
    encoder_config = {"max_seq_length": pipeline.max_length, "do_lower_case": pipeline.lower_case}
    files.write_json(folder / _ENCODER_CONFIG, encoder_config)
    if pipeline.prefix:
        prompts = {"prompts": {"default": pipeline.prefix}, "default_prompt_name": "default"}
        files.write_json(folder / _MODEL_CONFIG, prompts)


def _pooling_config(pipeline: SentencePipeline, hidden_size: int) -> dict[str, Any]:
    config: dict[str, Any] = {"word_embedding_dimension": hidden_size}
    in_order_of_flags = tuple(mode for mode in _POOLING_FLAGS if mode in pipeline.pooling)
    if pipeline.pooling != in_order_of_flags:
        return config | {"pooling_mode": pipeline.pooling}
    return config | {flag: mode in pipeline.pooling for mode, flag in _POOLING_FLAGS.items()}


def _write_dense(
    folder: Path, layer: DenseLayer, table: weight_names.WeightTable, arrays: Mapping[str, np.ndarray]
) -> None:
    config = {
        "in_features": layer.inputs,
        "out_features": layer.units,
        "bias": layer.bias,
        "activation_function": _TORCH_ACTIVATIONS[layer.activation],
    }
    files.write_json(folder / "config.json", config)
    tensors = weight_names.foreign({name: arrays[name] for name in table if name in arrays}, table)
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))
