"""One vector for each text, from the last layer."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch, mean_over_tokens
from bert_zoo.formatting.batching import pad
from bert_zoo.formatting.template import Formatter, Rows, Template
from bert_zoo.models import windows
from bert_zoo.tokenization.tokenizer import Tokenizer

_SIMILARITY_MAX_LENGTH = 256
_KERAS_ACTIVATIONS = {"gelu_exact": "gelu"}  # where Keras has another name


def pooled_states(backbone: Backbone, rows: Rows, poolings: Sequence[str], window: int | None = None) -> tf.Tensor:
    """Pools the last layer's states over each row's tokens, the special ones too.

    Args:
        backbone: the encoder, of width N.
        rows: ragged `token_ids`, and perhaps `segment_ids`.
        poolings: one or more of sentence-transformers' names for a way of pooling, such as "cls" and "mean".
        window: the formatter's `window`. A row of several windows gets the mean of their vectors.

    Returns:
        Float32 [B, N * len(poolings)], the results side by side.
    """
    return windows.pooled(lambda batch: pooled_batch(backbone, batch, poolings), pad(rows), window, "mean")


def pooled_batch(backbone: Backbone, batch: Batch, poolings: Sequence[str], training: bool = False) -> tf.Tensor:
    """As `pooled_states`, for a padded batch with one window in each row."""
    if list(poolings) == ["cls"]:  # the last block then runs at one position only
        return tf.cast(backbone.first_token_state(batch, backbone.dropout(training)), tf.float32)
    states = tf.cast(backbone.layer_outputs(batch, training)[-1], tf.float32)
    return tf.concat([_pool(states, batch["padding_mask"], pooling) for pooling in poolings], axis=1)


def _pool(states: tf.Tensor, is_token: tf.Tensor, pooling: str) -> tf.Tensor:
    """States [B, L, N], which are zero at padding, to [B, N]."""
    token_counts = tf.reduce_sum(tf.cast(is_token, tf.float32), axis=1, keepdims=True)
    match pooling:
        case "cls":
            return states[:, 0]
        case "mean":
            return mean_over_tokens(states, is_token)
        case "mean_sqrt_len_tokens":
            return tf.reduce_sum(states, axis=1) / tf.sqrt(token_counts)
        case "max":
            return tf.reduce_max(tf.where(is_token[:, :, None], states, tf.float32.min), axis=1)
        case "weightedmean":
            weights = tf.cumsum(tf.ones_like(states[:, :, :1]), axis=1)  # 1 to L
            return tf.reduce_sum(states * weights, axis=1) / (token_counts * (token_counts + 1) / 2)
        case "lasttoken":
            return tf.gather(states, tf.cast(token_counts[:, 0], tf.int32) - 1, batch_dims=1)
    raise ValueError(f"Unknown pooling: {pooling}")


class VectorHead(keras.layers.Layer):
    """What follows the pooling in a sentence-transformers model, in float32.

    Args:
        dense: The dense layers, each with its `inputs`, `units`, `bias` and `activation`.
        normalize: Whether the vector is scaled to length 1 at the end.
    """

    def __init__(self, dense: Sequence[Any], normalize: bool) -> None:
        super().__init__(name="sentence", dtype="float32")
        self.normalize = normalize
        self.dense_layers = []
        for index, config in enumerate(dense):
            activation = _KERAS_ACTIVATIONS.get(config.activation, config.activation)
            layer = keras.layers.Dense(config.units, activation, config.bias, name=f"dense_{index}", dtype="float32")
            layer.build((None, config.inputs))
            self.dense_layers.append(layer)
        self.built = True

    def call(self, vectors: tf.Tensor) -> tf.Tensor:
        for layer in self.dense_layers:
            vectors = layer(vectors)
        return tf.math.l2_normalize(vectors, axis=1) if self.normalize else vectors


class SentenceEmbedder:
    """Mean embeddings of length 1, by which few-shot learning tells how alike texts are.

    Args:
        backbone: the encoder.
        tokenizer: its tokenizer.
        template: its plain template for one text.
    """

    def __init__(self, backbone: Backbone, tokenizer: Tokenizer, template: Template) -> None:
        self.backbone = backbone
        max_length = min(_SIMILARITY_MAX_LENGTH, backbone.config.max_position_embeddings)
        self.formatter = Formatter(tokenizer, template, max_length)

    def token_ids(self, texts: Sequence[tf.Tensor]) -> tf.RaggedTensor:
        """One or two string tensors [B] to ragged ids. A pair is joined by a space."""
        return self.formatter([tf.strings.join(list(texts), " ")])["token_ids"]

    def __call__(self, rows: Rows) -> tf.Tensor:
        """Ragged `token_ids` to vectors [B, N]."""
        return tf.math.l2_normalize(pooled_states(self.backbone, rows, ["mean"]), axis=1)
