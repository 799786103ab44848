"""Writes what sentence-transformers adds to a Hugging Face folder, in the oldest form that can say it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy

from bert_zoo.fileio import files
from bert_zoo.store import weight_names
from bert_zoo.store.foreign.sentence_transformers import (
    CROSS_ENCODER,
    ENCODER_CONFIG,
    MODEL_CONFIG,
    MODULES,
    POOLING_FLAGS,
    SIMILARITY,
    TORCH_ACTIVATIONS,
    dense_table,
)
from bert_zoo.store.sentence_pipeline import DenseLayer, NamedPrompts, SentencePipeline
from bert_zoo.store.stored_model import ModelCard

# What makes the library run the folder's classifier, where it would otherwise run only the encoder.
_SCORING_TRANSFORMER = {
    "transformer_task": "sequence-classification",
    "modality_config": {"text": {"method": "forward", "method_output_name": "logits"}},
    "module_output_name": "scores",
}


def cross_encoder_config(score_activation: Literal["sigmoid"] | None) -> dict[str, Any]:
    """The keys of `config.json` that make `CrossEncoder` give the same score as we do."""
    return {"sbert_ce_default_activation_function": TORCH_ACTIVATIONS[score_activation or "linear"]}


def write_cross_encoder(folder: Path, prompts: NamedPrompts) -> None:
    """Writes a classifier's prompts, which `CrossEncoder` reads only from a folder that lists its modules."""
    _write_modules(folder, ["Transformer"])
    files.write_json(folder / ENCODER_CONFIG, _SCORING_TRANSFORMER)
    files.write_json(folder / MODEL_CONFIG, {"model_type": CROSS_ENCODER, **_prompt_config(prompts)})


def write_pipeline(
    folder: Path, card: ModelCard, arrays: Mapping[str, np.ndarray], normalize_first: bool = False
) -> None:
    """Writes a card's pipeline and prompts.

    Args:
        folder: Holds the encoder, as `transformers` reads it.
        card: Has the pipeline.
        arrays: Has the weights of its dense layers.
        normalize_first: Whether the vector is scaled to length 1 before those layers.
    """
    pipeline, prompts = card.sentence, card.named_prompts
    assert pipeline is not None
    if prompts is None and pipeline.prefix:  # a card of version 2 has no name for its prompt
        prompts = NamedPrompts(texts={"default": pipeline.prefix}, default="default")
    kinds = ["Transformer", "Pooling", *(["Normalize"] if normalize_first else [])]
    pooling_config = _pooling_config(pipeline, card.encoder.hidden_size)
    if prompts and not prompts.pooled:
        pooling_config["include_prompt"] = False
    files.write_json(folder / _module_path(1, "Pooling") / "config.json", pooling_config)
    for index, layer in enumerate(pipeline.dense):
        _write_dense(folder / _module_path(len(kinds), "Dense"), layer, dense_table(index), arrays)
        kinds.append("Dense")
    if pipeline.normalize:
        kinds.append("Normalize")
    _write_modules(folder, kinds)
    encoder_config = {"max_seq_length": pipeline.max_length, "do_lower_case": pipeline.lower_case}
    files.write_json(folder / ENCODER_CONFIG, encoder_config)
    model_config = _prompt_config(prompts) if prompts else {}
    if pipeline.similarity != "cosine":
        model_config[SIMILARITY] = pipeline.similarity
    if model_config:
        files.write_json(folder / MODEL_CONFIG, model_config)


def _module_path(index: int, kind: str) -> str:
    return f"{index}_{kind}" if index else ""


def _write_modules(folder: Path, kinds: Sequence[str]) -> None:
    entries = [
        {
            "idx": index,
            "name": str(index),
            "path": _module_path(index, kind),
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, kind in enumerate(kinds)
    ]
    files.write_json(folder / MODULES, entries)


def _prompt_config(prompts: NamedPrompts) -> dict[str, Any]:
    return {"prompts": prompts.texts, "default_prompt_name": prompts.default}


def _pooling_config(pipeline: SentencePipeline, hidden_size: int) -> dict[str, Any]:
    config: dict[str, Any] = {"word_embedding_dimension": hidden_size}
    in_order_of_flags = tuple(mode for mode in POOLING_FLAGS if mode in pipeline.pooling)
    if pipeline.pooling != in_order_of_flags:
        return config | {"pooling_mode": pipeline.pooling}
    return config | {flag: mode in pipeline.pooling for mode, flag in POOLING_FLAGS.items()}


def _write_dense(
    folder: Path, layer: DenseLayer, table: weight_names.WeightTable, arrays: Mapping[str, np.ndarray]
) -> None:
    config = {
        "in_features": layer.inputs,
        "out_features": layer.units,
        "bias": layer.bias,
        "activation_function": TORCH_ACTIVATIONS[layer.activation],
    }
    files.write_json(folder / "config.json", config)
    tensors = weight_names.foreign({name: arrays[name] for name in table if name in arrays}, table)
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))
