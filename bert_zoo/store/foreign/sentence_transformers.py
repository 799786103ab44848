"""Reads what sentence-transformers adds to a Hugging Face folder: the steps around the encoder."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import files
from bert_zoo.settings import schema
from bert_zoo.store import safetensors_file, weight_names
from bert_zoo.store.foreign.hub import ModelFiles
from bert_zoo.store.sentence_pipeline import DenseLayer, NamedPrompts, SentencePipeline

MODULES = "modules.json"
MODEL_CONFIG = "config_sentence_transformers.json"
ENCODER_CONFIG = "sentence_bert_config.json"
# Early releases named the encoder's config after its family.
_ENCODER_CONFIGS = (
    ENCODER_CONFIG,
    *(f"sentence_{name}_config.json" for name in ("roberta", "distilbert", "xlm-roberta")),
)
_SETFIT_HEAD = "model_head.pkl"  # only looked for, and never opened
FILE_NAMES = (MODULES, MODEL_CONFIG, *_ENCODER_CONFIGS, _SETFIT_HEAD)
CROSS_ENCODER = "CrossEncoder"  # the `model_type` of one
SIMILARITY = "similarity_fn_name"

_EMBEDDER_ORDER = r"Transformer( Pooling( Dense){0,16}( Normalize)?)?"

# Older files have a flag for each way of pooling. The results are joined in this order.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
TORCH_ACTIVATIONS = {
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


def read_pipeline(
    model: ModelFiles, hidden_size: int, length: int, order: str = _EMBEDDER_ORDER
) -> SentencePipeline | None:
    """The model's steps from a text to its vector, or None if it has none. No weights are fetched.

    Args:
        model: Its files.
        hidden_size: The width of its encoder.
        length: The most tokens that it reads.
        order: A regular expression that `module_order` must match.
    """
    modules = _list_modules(model)
    _check_modules(model, modules, order)
    if len(modules) < 2:
        return None
    encoder_config = _encoder_config(model)
    prompts = read_prompts(model)
    prefix = prompts.default_text if prompts else ""
    if prompts and prefix and not prompts.pooled:
        raise unsupported(model, "a default prompt that is left out of the pooling")
    if model.optional_json(MODEL_CONFIG).get("truncate_dim"):
        raise unsupported(model, "truncate_dim")
    if encoder_config.get("processing_kwargs"):
        raise unsupported(model, "processing_kwargs")
    values = {
        "prefix": prefix,
        "lower_case": bool(encoder_config.get("do_lower_case")),
        "max_length": length,
        "pooling": _pooling_modes(_module_config(model, modules[1])),
        "dense": [_read_dense(model, module) for module in modules if module.kind == "Dense"],
        "normalize": modules[-1].kind == "Normalize",
        "similarity": "dot" if model.optional_json(MODEL_CONFIG).get(SIMILARITY) == "dot" else "cosine",
    }
    pipeline = schema.build(SentencePipeline, values, model.source)
    pipeline.check_widths(hidden_size, model.source)
    return pipeline


def stated_length(model: ModelFiles) -> int | None:
    """The length at which the library cuts a text, if that is not left to the tokenizer."""
    return schema.convert(_encoder_config(model).get("max_seq_length"), int | None, f"{model.source}: max_seq_length")


def _encoder_config(model: ModelFiles) -> dict[str, Any]:
    return next(filter(None, map(model.optional_json, _ENCODER_CONFIGS)), {})


def module_order(model: ModelFiles) -> str:
    """The classes of the model's steps, such as "Transformer Pooling"."""
    return " ".join(module.kind for module in _list_modules(model))


def _list_modules(model: ModelFiles) -> list[Module]:
    path = model.folder / MODULES
    if not path.is_file():
        return []
    try:
        entries = json.loads(path.read_bytes())
        modules = [Module(_class_name(entry["type"]), entry["path"]) for entry in entries]
        stay_inside = all(re.fullmatch(r"(\w[\w.-]*)?", module.path) for module in modules)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise UserError(f"{model.source}: {MODULES} is not a list of modules with a type and a path.") from None
    if not stay_inside:
        raise UserError(f"{model.source}: {MODULES} names a path that is not one of the model's own folders.")
    return modules


def _check_modules(model: ModelFiles, modules: list[Module], order: str) -> None:
    for module in modules:
        if module.kind not in ("Transformer", "Pooling", "Dense", "Normalize"):
            raise unsupported(model, f"the module {shorten(module.kind)}")
    if modules and not re.fullmatch(order, module_order(model)):
        raise unsupported(model, f"modules in the order '{shorten(module_order(model))}'")


def _class_name(path: str) -> str:
    """The library's own classes have moved between its releases. Any other class keeps its whole path."""
    return path.rpartition(".")[2] if path.startswith("sentence_transformers.") else path


def read_prompts(model: ModelFiles) -> NamedPrompts | None:
    """The prompts that the library finds when it loads the model as what it was saved as, if there are any."""
    modules = _list_modules(model)
    model_config = model.optional_json(MODEL_CONFIG)
    is_embedder = len(modules) > 1
    if not (is_embedder or (modules and model_config.get("model_type") == CROSS_ENCODER)):
        return None
    where = f"{model.source}: {MODEL_CONFIG}"
    texts = schema.convert(model_config.get("prompts") or {}, dict[str, Any], f"{where}: prompts")
    values = {
        "texts": {name: text or "" for name, text in texts.items()},
        "default": model_config.get("default_prompt_name"),
        "pooled": not is_embedder or bool(_module_config(model, modules[1]).get("include_prompt", True)),
    }
    prompts = schema.build(NamedPrompts, values, where)
    prompts.check_default(where)
    return prompts if any(prompts.texts.values()) else None


def _module_config(model: ModelFiles, module: Module) -> dict[str, Any]:
    model.fetch([f"{module.path}/config.json"])
    return files.read_json(model.folder / module.path / "config.json")


def _pooling_modes(config: Mapping[str, Any]) -> Any:
    if config.get("pooling_mode"):
        return config["pooling_mode"]
    return [mode for mode, flag in POOLING_FLAGS.items() if config.get(flag)] or ["mean"]


def _read_dense(model: ModelFiles, module: Module) -> DenseLayer:
    config = _module_config(model, module)
    if config.get("use_residual"):
        raise unsupported(model, "a Dense module with use_residual")
    if any(config.get(key) not in (None, _VECTOR) for key in ("module_input_name", "module_output_name")):
        raise unsupported(model, f"a Dense module on anything but the {_VECTOR}")
    values = {
        "inputs": config.get("in_features"),
        "units": config.get("out_features"),
        "bias": config.get("bias", True),
        "activation": _our_activation(model, config.get("activation_function", TORCH_ACTIVATIONS["tanh"])),
    }
    return schema.build(DenseLayer, values, str(model.folder / module.path / "config.json"))


def _our_activation(model: ModelFiles, torch_class: object) -> str:
    package, _, name = str(torch_class).rpartition(".")
    for ours, theirs in TORCH_ACTIVATIONS.items():
        if package.startswith("torch.nn") and theirs.endswith(f".{name}"):
            return ours
    raise unsupported(model, f"the activation {shorten(torch_class)}")


def unsupported(model: ModelFiles, what: str) -> UserError:
    return UserError(
        f"{model.source}: its sentence-transformers pipeline has {what}, which is not supported. "
        "`bert-zoo convert --noheads` gives its encoder alone."
    )


def read_tensors(model: ModelFiles) -> dict[str, weight_names.ReadTensor]:
    """The weights of the pipeline's dense layers, under our names."""
    tensors: dict[str, weight_names.ReadTensor] = {}
    dense_modules = [module for module in _list_modules(model) if module.kind == "Dense"]
    for index, module in enumerate(dense_modules):
        name = f"{module.path}/model.safetensors"
        model.fetch([name])
        if not (model.folder / name).is_file():
            raise unsupported(model, f"a Dense module with no {name}")
        tensors |= weight_names.rename(safetensors_file.open_tensors(model.folder / name), dense_table(index))
    return tensors


def dense_table(index: int) -> weight_names.WeightTable:
    return weight_names.linear(f"sentence/dense_{index}", "linear")


def read_cross_encoder(model: ModelFiles, config: Mapping[str, Any]) -> CrossEncoder | None:
    """What marks a classifier as a cross-encoder, if anything does. `config` is its `config.json`."""
    model_config = model.optional_json(MODEL_CONFIG)
    notes = config.get("sentence_transformers")
    notes = notes if isinstance(notes, dict) else {}
    named = (
        model_config.get("activation_fn"),
        notes.get("activation_fn"),
        config.get("sbert_ce_default_activation_function"),
    )
    if not any(named) and model_config.get("model_type") != CROSS_ENCODER:
        return None
    torch_class = next(filter(None, named), TORCH_ACTIVATIONS["sigmoid"])
    activation = _our_activation(model, torch_class)
    if activation not in ("linear", "sigmoid"):
        raise unsupported(model, f"the activation {torch_class} on its score")
    return CrossEncoder("sigmoid" if activation == "sigmoid" else None)


def unread_head(model: ModelFiles) -> str | None:
    """If the folder has a task head beside its pipeline, why that is not read."""
    if not (model.folder / _SETFIT_HEAD).is_file():
        return None
    return f"SetFit's pickled head, {_SETFIT_HEAD}, is not read, as loading it can run code."
