"""Turns texts into vectors: by pooling the raw states, or by a sentence-transformers model's own pipeline."""

from collections.abc import Iterable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import long_texts
from bert_zoo.formatting.prefixed import PrefixedFormatter
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.models.embedder import pooled_states
from bert_zoo.store.sentence_pipeline import DenseLayer
from bert_zoo.store.stored_model import ModelCard, StoredModel

_KERAS_ACTIVATIONS = {"gelu_exact": "gelu"}  # where Keras has another name


class Embedder:
    """Pools the last layer's states, and does nothing more.

    Args:
        backbone: the encoder.
        card: its card.
        poolings: the ways of pooling, whose results are joined.
        max_length: most tokens in an example.
    """

    def __init__(self, backbone: Backbone, card: ModelCard, poolings: Sequence[str], max_length: int) -> None:
        self.backbone, self._card, self._poolings, self._max_length = backbone, card, poolings, max_length
        self._runner = Runner(self.vectors)

    @property
    def width(self) -> int:
        return self._card.encoder.hidden_size * len(self._poolings)

    def formatter(self, text_count: int) -> Formatter:
        template = self._card.plain_template(pair=text_count == 2)
        return long_texts.formatter(self._card.tokenizer, template, self._max_length, self._card.long_text)

    def vectors(self, rows: Rows) -> tf.Tensor:
        """The formatter's rows to float32 [B, width], in the graph. `embed` and exports both call this."""
        return pooled_states(self.backbone, rows, self._poolings, self.formatter(1).window)

    def embed(
        self, examples: Iterable[Example], text_count: int, batch_size: int, source: str | None
    ) -> Iterator[np.ndarray]:
        """One vector for each example, in order. `source` names the examples in the log."""
        for _, vectors in self._runner.stream(self.formatter(text_count), examples, batch_size, source):
            yield from vectors


class PipelineEmbedder(Embedder):
    """Gives what sentence-transformers gives, by the pipeline on the model's card.

    Args:
        backbone: the encoder.
        card: its card, which has the pipeline.
        stored: the model, which holds the dense layers' weights.
        max_length: most tokens in an example, in place of the pipeline's own.
    """

    def __init__(self, backbone: Backbone, card: ModelCard, stored: StoredModel, max_length: int | None) -> None:
        pipeline = card.sentence
        assert pipeline is not None
        super().__init__(backbone, card, pipeline.pooling, max_length or pipeline.max_length)
        self._pipeline = pipeline
        self._dense_layers = [_load_dense(stored, index, layer) for index, layer in enumerate(pipeline.dense)]

    @property
    def width(self) -> int:
        return self._pipeline.width(self._card.encoder.hidden_size)

    def formatter(self, text_count: int) -> Formatter:
        return PrefixedFormatter(super().formatter(text_count), self._pipeline.prefix, self._pipeline.lower_case)

    def vectors(self, rows: Rows) -> tf.Tensor:
        vectors = super().vectors(rows)
        for layer in self._dense_layers:
            vectors = layer(vectors)
        if self._pipeline.normalize:
            vectors = tf.math.l2_normalize(vectors, axis=1)
        return vectors


def _load_dense(stored: StoredModel, index: int, config: DenseLayer) -> keras.layers.Dense:
    activation = _KERAS_ACTIVATIONS.get(config.activation, config.activation)
    layer = keras.layers.Dense(config.units, activation, use_bias=config.bias, dtype="float32")
    layer.build((None, config.inputs))
    stored.load_into(layer, f"sentence/dense_{index}/", quiet=True)
    return layer
