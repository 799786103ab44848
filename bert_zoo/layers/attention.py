"""Multi-head self-attention over packed tokens."""

import math

import tensorflow as tf

from bert_zoo.architecture import EncoderConfig
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.layout import Layout, Queries
from bert_zoo.layers.parts import Part, dense


class Attention(Part):
    """BERT's attention, without its output projection. H heads of size d; only keys are masked."""

    def __init__(self, config: EncoderConfig, heads: int | None = None) -> None:
        super().__init__(config, "attention")
        self.heads = heads or config.num_attention_heads
        self.width = self.heads * config.head_size
        self.query = dense(config, config.hidden_size, self.width, "query")
        self.key = dense(config, config.hidden_size, self.width, "key")
        self.value = dense(config, config.hidden_size, self.width, "value")

    def call(self, states: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        """All tokens' states [T, N] to the queries' outputs [R, H * d]."""
        return self.attend(self.query(queries.take(states)), states, queries, drop)

    def attend(self, query: tf.Tensor, states: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        query = self._split(query / math.sqrt(self.config.head_size), queries.layout)
        key = self._split(self.key(states), queries.keys)
        value = self._split(self.value(states), queries.keys)
        scores = tf.cast(self.scores(query, key, queries), tf.float32)
        scores += tf.where(queries.keys.mask, 0.0, -10000.0)[:, None, None, :]
        weights = drop(tf.cast(tf.nn.softmax(scores), value.dtype), self.config.attention_probs_dropout_prob)
        mixed = tf.transpose(self.mix(weights, value, queries), [0, 2, 1, 3])
        return tf.reshape(queries.layout.pack(mixed), [-1, self.width])

    def scores(self, query: tf.Tensor, key: tf.Tensor, queries: Queries) -> tf.Tensor:
        """Scaled queries [B, H, P, d] and keys [B, H, L, d] to scores [B, H, P, L]."""
        return tf.matmul(query, key, transpose_b=True)

    def mix(self, weights: tf.Tensor, value: tf.Tensor, queries: Queries) -> tf.Tensor:
        """Weights [B, H, P, L] and values [B, H, L, d] to [B, H, P, d]."""
        return tf.matmul(weights, value)

    def _split(self, packed: tf.Tensor, layout: Layout) -> tf.Tensor:
        shape = [layout.batch, layout.length, self.heads, self.config.head_size]
        return tf.transpose(tf.reshape(layout.unpack(packed), shape), [0, 2, 1, 3])
