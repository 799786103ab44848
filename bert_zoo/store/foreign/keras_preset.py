"""Reads and writes KerasHub presets, with keras-nlp.

Both ways, we build KerasHub's model from sizes that we have checked, and it loads or saves its own weights. So no class
that a preset names is ever imported.
"""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bert_zoo.errors import UserError, shorten, some
from bert_zoo.fileio import faults, files
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings import schema
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import size_check, weight_names
from bert_zoo.store.families.base import KerasBackbone
from bert_zoo.store.families.registry import FAMILIES
from bert_zoo.store.foreign import format_limits, keras_tokenizers, task_cards
from bert_zoo.store.foreign.hub import ModelFiles
from bert_zoo.store.sentence_pipeline import SentencePipeline
from bert_zoo.store.stored_model import POOLER, POSITIONS, SEGMENTS, ModelCard, StoredModel
from bert_zoo.tokenization import tokenizer_files

_CONFIG = "config.json"
_TASK = "task.json"
_PREPROCESSOR = "preprocessor.json"
_WEIGHTS = "model.weights.h5"
_TASK_WEIGHTS = "task.weights.h5"
_FORMAT = "keras_hub"


_BACKBONES = {name: family.keras_backbone for name, family in FAMILIES.items() if family.keras_backbone}
# Its masked-LM head is the same whatever the backbone.
MASKED_LM_CONFIG: Mapping[str, Any] = {"masked_lm_act": "gelu_exact", "layer_norm_eps": 1e-5}

# Our name for each of its layers outside the blocks, and within one.
_LAYERS = {
    "token_embedding": "encoder/embeddings/words",
    "position_embedding": "encoder/embeddings/positions",
    "segment_embedding": "encoder/embeddings/segments",
    "embeddings_layer_norm": "encoder/embeddings/norm",
    "embeddings_projection": "encoder/embeddings/projection",
    "pooled_dense": "encoder/pooler",
    "logits": "classifier",
    "mlm_head": "masked_lm",
    "mlm_head/intermediate_dense": "masked_lm/transform",
    "mlm_head/intermediate_layer_norm": "masked_lm/norm",
}
_BLOCK = {
    "self_attention_layer/query": "attention/query",
    "self_attention_layer/key": "attention/key",
    "self_attention_layer/value": "attention/value",
    "self_attention_layer/attention_output": "attention_output",
    "self_attention_layer_norm": "attention_norm",
    "feedforward_intermediate_dense": "expand",
    "feedforward_output_dense": "contract",
    "feedforward_layer_norm": "output_norm",
}


def _keras_class(architecture: KerasBackbone, suffix: str) -> Any:
    import keras_nlp

    return getattr(keras_nlp.models, architecture.class_prefix + suffix)


def _build_backbone(architecture: KerasBackbone, encoder: EncoderConfig) -> Any:
    encoder = dataclasses.replace(encoder, embedding_size=encoder.embedding_width)
    arguments = {theirs: getattr(encoder, ours) for ours, theirs in architecture.sizes.items()}
    return _keras_class(architecture, "Backbone")(**arguments, dtype="float32")


def _weights_by_our_names(model: Any, encoder: EncoderConfig) -> dict[str, Any]:
    layers = weight_names.keras_layers(_LAYERS, _BLOCK, encoder.num_hidden_layers, "transformer_layer_{}")
    return {weight_names.for_keras_weight(weight.path, layers): weight for weight in model.weights}


def is_preset(model: ModelFiles) -> bool:
    """Whether its config.json is Keras's, and not Hugging Face's."""
    return "registered_name" in model.optional_json(_CONFIG)


def _read_card(model: ModelFiles) -> ModelCard:
    """The card of a preset's encoder and tokenizer, for which no weights are needed."""
    class_name, arguments = keras_tokenizers.read_layer(model, _CONFIG)
    family_names = {f"{known.class_prefix}Backbone": name for name, known in _BACKBONES.items()}
    if class_name not in family_names:
        raise UserError(
            f"{model.source}: it is a KerasHub {shorten(class_name)}, which cannot be read. "
            f"Choose one of these: {some(family_names)}."
        )
    family_name = family_names[class_name]
    architecture = _BACKBONES[family_name]
    values = {ours: arguments.get(theirs) for ours, theirs in architecture.sizes.items()}
    values["attention_probs_dropout_prob"] = values["hidden_dropout_prob"]
    encoder = encoder_settings.parse({**values, **architecture.fixed}, f"{model.source}: {_CONFIG}")
    return ModelCard(encoder=encoder, tokenizer=keras_tokenizers.read(model), family_name=family_name)


def read(model: ModelFiles) -> StoredModel:
    """A preset's backbone and tokenizer, with the head of its task if it has one."""
    card = _read_card(model)
    architecture = _BACKBONES[card.family.name]
    model.fetch([_TASK, _PREPROCESSOR])
    task, task_arguments = _read_task(model, architecture)
    if task == "TextClassifier":
        card = _classifier_card(model, card, task_arguments)
    elif task == "TextEmbedder":
        card = _embedder_card(model, card, task_arguments)
    elif task == "MaskedLM":
        encoder = dataclasses.replace(card.encoder, masked_lm_act=MASKED_LM_CONFIG["masked_lm_act"])
        card = dataclasses.replace(card, encoder=encoder)

    has_head = task in ("TextClassifier", "MaskedLM")
    names = [_WEIGHTS, _TASK_WEIGHTS] if has_head else [_WEIGHTS]
    model.fetch(names, show_progress=True)
    weight_files = tuple(files.existing_file(model.folder / name) for name in names)
    size_check.check(card.encoder, f"{model.source}: {_CONFIG}", weight_files)
    size_check.check_vocabulary(card.encoder, card.tokenizer.size, model.source)
    keras_model = _load_weights(model, card, task)
    tensors = {
        name: functools.partial(weight_names.without_head_axis, name, weight.numpy())
        for name, weight in _weights_by_our_names(keras_model, card.encoder).items()
    }
    stored = StoredModel(model.source, card, tensors, weight_files, pooler_is_optional=True, is_foreign=True)
    if card.family.name == "electra":  # ELECTRA has no pooler, so KerasHub's was never trained
        return stored.without(POOLER)
    return stored


def _read_task(model: ModelFiles, architecture: KerasBackbone) -> tuple[str | None, dict[str, Any]]:
    """The task's class without the backbone's prefix, such as "MaskedLM", and its arguments."""
    if not (model.folder / _TASK).is_file():
        return None, {}
    class_name, arguments = keras_tokenizers.read_layer(model, _TASK)
    task = class_name.removeprefix(architecture.class_prefix)
    if task == "Classifier":  # its name in older presets
        task = "TextClassifier"
    if not architecture.has_tasks or task not in ("TextClassifier", "TextEmbedder", "MaskedLM"):
        raise UserError(
            f"{model.source}: its KerasHub task {shorten(class_name)} cannot be read. "
            "Save its backbone and tokenizer alone with `save_to_preset`."
        )
    return task, arguments


def _usual_length(model: ModelFiles, card: ModelCard) -> int:
    longest = card.encoder.max_position_embeddings
    if not (model.folder / _PREPROCESSOR).is_file():
        return longest
    _, arguments = keras_tokenizers.read_layer(model, _PREPROCESSOR)
    length = schema.convert(arguments.get("sequence_length"), int | None, f"{model.source}: sequence_length")
    return length if length and 0 < length < longest else longest


def _classifier_card(model: ModelFiles, card: ModelCard, arguments: Mapping[str, Any]) -> ModelCard:
    outputs = schema.convert(arguments.get("num_classes"), int, f"{model.source}: num_classes")
    activation = arguments.get("activation") or "linear"
    pooler_width = arguments.get("hidden_dim") or card.encoder.hidden_size
    if not 0 < outputs <= 100_000 or activation not in ("linear", "softmax", "sigmoid"):
        raise card.family.unsupported(model.source, f"{outputs} outputs and the activation {shorten(activation)}")
    if pooler_width != card.encoder.hidden_size:
        raise card.family.unsupported(model.source, "a classifier whose hidden_dim is not the backbone's")
    problem: task_cards.Problem = "multi_label" if activation == "sigmoid" else "classes"
    card = task_cards.classifier(card, task_cards.numbered(outputs), problem)
    return dataclasses.replace(card, max_length=_usual_length(model, card))


def _embedder_card(model: ModelFiles, card: ModelCard, arguments: Mapping[str, Any]) -> ModelCard:
    values = {
        "max_length": _usual_length(model, card),
        "pooling": [arguments.get("pooling_mode", "mean")],
        "normalize": arguments.get("normalize", True),
    }
    return dataclasses.replace(card, sentence=schema.build(SentencePipeline, values, f"{model.source}: {_TASK}"))


def _load_weights(model: ModelFiles, card: ModelCard, task: str | None) -> Any:
    architecture = _BACKBONES[card.family.name]
    keras_model = backbone = _build_backbone(architecture, card.encoder)
    if task == "TextClassifier":
        keras_model = _keras_class(architecture, task)(backbone, max(len(card.labels), 1), compile=False)
    elif task == "MaskedLM":
        keras_model = _keras_class(architecture, task)(backbone, compile=False)
    try:
        backbone.load_weights(str(model.folder / _WEIGHTS))
        if keras_model is not backbone:
            keras_model.load_task_weights(str(model.folder / _TASK_WEIGHTS))
    except (OSError, ValueError, KeyError) as error:
        if faults.is_passing(error):
            raise
        cause = shorten(str(error).partition("\n")[0])
        raise UserError(
            f"{model.source}: its weights are damaged, quantized, or not those that its config describes ({cause}). "
            "Save the preset again, unquantized."
        ) from None
    return keras_model


def check(stored: StoredModel) -> None:
    """Refuses a model that none of KerasHub's classes computes."""
    card = stored.card
    if card.family.name not in _BACKBONES:
        raise format_limits.cannot_hold(stored, _FORMAT, f"a {card.family.title} model")
    architecture = _BACKBONES[card.family.name]
    format_limits.check_architecture(stored, _FORMAT, computed_config(card))
    if not keras_tokenizers.can_write(card):
        raise format_limits.cannot_hold(stored, _FORMAT, f"any tokenizer but {card.family.title}'s plain one")
    if card.reads_second_segment() and "type_vocab_size" not in architecture.sizes:
        what = f"segment embeddings in a {card.family.title} model"
        raise format_limits.cannot_hold(stored, _FORMAT, what, "Keep the model in our format.")
    if not card.encoder.hidden_act.startswith("gelu"):
        raise format_limits.cannot_hold(stored, _FORMAT, f"the activation {card.encoder.hidden_act}")
    if stored.has("span"):
        raise format_limits.cannot_hold(stored, _FORMAT, "a span head", "--noheads converts the encoder.")
    if not architecture.has_tasks and (stored.has("classifier") or stored.has("masked_lm")):
        what = f"the heads of a {card.family.title} model"
        raise format_limits.cannot_hold(stored, _FORMAT, what, "--noheads converts the encoder.")


def computed_config(card: ModelCard) -> EncoderConfig:
    """What KerasHub's backbone computes in place of the card's encoder."""
    architecture = _BACKBONES[card.family.name]
    sizes = {key: getattr(card.encoder, key) for key in architecture.sizes}
    return EncoderConfig(**sizes, **architecture.fixed)


def write(folder: Path, stored: StoredModel) -> None:
    """Writes a model that has passed `check`: as a task if it has a head, or else as a backbone and a tokenizer."""
    card = stored.card
    architecture = _BACKBONES[card.family.name]
    keras_class = functools.partial(_keras_class, architecture)
    tokenizer = keras_tokenizers.to_keras(card.tokenizer, keras_class("Tokenizer"))
    model = _build_backbone(architecture, card.encoder)
    length = card.max_length or card.encoder.max_position_embeddings
    if stored.has("classifier"):
        # "waterfall" would let the first text crowd out the second.
        preprocessor = keras_class("TextClassifierPreprocessor")(tokenizer, length, truncate="round_robin")
        model = keras_class("TextClassifier")(model, stored.output_count("classifier"), preprocessor, compile=False)
    elif stored.has("masked_lm"):
        preprocessor = keras_class("MaskedLMPreprocessor")(tokenizer, sequence_length=length)
        model = keras_class("MaskedLM")(model, preprocessor, compile=False)
    else:
        tokenizer.save_to_preset(str(folder))
    arrays = _arrays(stored, architecture)
    for name, weight in _weights_by_our_names(model, card.encoder).items():
        if name in arrays:  # a pooler may be absent
            weight.assign(arrays[name].reshape(weight.shape))
    model.save_to_preset(str(folder))
    tokenizer_files.write(
        card.tokenizer, folder
    )  # for opening it here again, with options that KerasHub does not store


def _arrays(stored: StoredModel, architecture: KerasBackbone) -> dict[str, np.ndarray]:
    arrays = stored.arrays_with_segments()
    if "type_vocab_size" not in architecture.sizes:
        # It has no segments. The one row that every token reads is added to the positions instead.
        arrays[POSITIONS] = arrays[POSITIONS] + arrays[SEGMENTS][0]
    return arrays
