"""A classifier whose one dense layer reads a text's normalised vector, as `sflm train --method=embedding` makes.

No class of `transformers` computes that. In the hf format it is a sentence-transformers pipeline of `ORDER`, whose
vectors are the logits, and whose `config.json` names the classes as a classifier's does.
"""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bert_zoo.store.foreign import sentence_transformers, sentence_transformers_writer
from bert_zoo.store.foreign.hub import ModelFiles
from bert_zoo.store.sentence_pipeline import DenseLayer, SentencePipeline
from bert_zoo.store.stored_model import POOLER, ModelCard, StoredModel

ORDER = "Transformer Pooling Normalize Dense"

_KERNEL, _BIAS = "classifier/kernel", "classifier/bias"
_DENSE_KERNEL, _DENSE_BIAS = "sentence/dense_0/kernel", "sentence/dense_0/bias"
_POOLINGS: Mapping[tuple[str, ...], Literal["cls", "mean"]] = {("cls",): "cls", ("mean",): "mean"}


def is_head_of(stored: StoredModel) -> bool:
    """Whether a model is such a classifier."""
    card = stored.card
    reads_vector = card.encoder.classifier_normalize and not card.encoder.use_pooler
    return reads_vector and stored.has("classifier") and card.reading is None


def is_in(model: ModelFiles, config: Mapping[str, Any]) -> bool:
    """Whether a folder, whose `config.json` is `config`, holds such a classifier."""
    return bool(config.get("problem_type")) and sentence_transformers.module_order(model) == ORDER


def _vector_length(card: ModelCard) -> float:
    """The length of the vector that our head reads. That of `Normalize` is 1."""
    return math.sqrt(card.encoder.hidden_size)


def write(folder: Path, card: ModelCard, arrays: Mapping[str, np.ndarray], max_length: int) -> None:
    """Writes the head, whose weights are among `arrays`, beside its encoder."""
    inputs, units = arrays[_KERNEL].shape
    dense = DenseLayer(inputs=inputs, units=units, activation="linear")
    pipeline = SentencePipeline(max_length=max_length, pooling=(card.encoder.classifier_pooling,), dense=(dense,))
    weights = {_DENSE_KERNEL: arrays[_KERNEL] * _vector_length(card), _DENSE_BIAS: arrays[_BIAS]}
    card = dataclasses.replace(card, sentence=pipeline)
    sentence_transformers_writer.write_pipeline(folder, card, weights, normalize_first=True)


def from_pipeline(stored: StoredModel, model: ModelFiles) -> StoredModel:
    """A model that was read with a pipeline of `ORDER`, with that pipeline as its classifier."""
    card, pipeline = stored.card, stored.card.sentence
    assert pipeline is not None
    is_linear = pipeline.dense[0].activation == "linear" and {_DENSE_KERNEL, _DENSE_BIAS} <= stored.tensors.keys()
    if pipeline.pooling not in _POOLINGS or not is_linear or pipeline.lower_case or pipeline.prefix:
        raise sentence_transformers.unsupported(model, "a Normalize before a Dense that is no plain linear head")
    encoder = dataclasses.replace(
        card.encoder, use_pooler=False, classifier_pooling=_POOLINGS[pipeline.pooling], classifier_normalize=True
    )
    head = {_KERNEL: lambda: stored.tensors[_DENSE_KERNEL]() / _vector_length(card), _BIAS: stored.tensors[_DENSE_BIAS]}
    tensors = {**stored.without("sentence").without(POOLER).tensors, **head}
    return dataclasses.replace(stored, card=dataclasses.replace(card, encoder=encoder, sentence=None), tensors=tensors)
