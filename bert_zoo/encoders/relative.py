"""Relative position representations (Shaw et al. 2018), the paper's RTE-BERT."""

import keras
import tensorflow as tf

from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.attention import Attention
from bert_zoo.layers.packing import Queries
from bert_zoo.settings.encoder import EncoderConfig


class Relative(Variant):
    """Relative positions replace absolute ones, as the paper says, which also lifts the length limit."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.require(config.options["max_relative_position"] >= 1, "a max_relative_position of at least 1")
        self.absolute_positions = config.options["use_absolute_positions"]
        if not self.absolute_positions:
            remedy = "With --set=use_absolute_positions=true, it does."
            self.warn_of_lossy_start("it drops the position embeddings", remedy)

    def attention(self, index: int) -> keras.layers.Layer:
        return RelativeAttention(self.config)


class RelativeAttention(Attention):
    """Adds a vector for the clipped distance to each key and value. The heads share the C = 2c + 1 vectors."""

    single_query_shortcut = False

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.reach = config.options["max_relative_position"]
        shape = (2 * self.reach + 1, config.head_size)
        initial_values = "zeros" if config.is_warm_start else "glorot_uniform"
        self.relative_keys = self.add_weight(shape, initial_values, name="relative_keys")
        self.relative_values = self.add_weight(shape, initial_values, name="relative_values")

    def scores(self, query: tf.Tensor, key: tf.Tensor, queries: Queries) -> tf.Tensor:
        by_distance = tf.einsum("bhpd,cd->bphc", query, self.relative_keys)
        by_key = tf.matmul(by_distance, self._one_hot_distances(queries), transpose_b=True)  # [B, P, H, L]
        return super().scores(query, key, queries) + tf.transpose(by_key, [0, 2, 1, 3])

    def mix(self, weights: tf.Tensor, value: tf.Tensor, queries: Queries) -> tf.Tensor:
        by_distance = tf.matmul(tf.transpose(weights, [0, 2, 1, 3]), self._one_hot_distances(queries))  # [B, P, H, C]
        return super().mix(weights, value, queries) + tf.einsum("bphc,cd->bhpd", by_distance, self.relative_values)

    def _one_hot_distances(self, queries: Queries) -> tf.Tensor:
        """The distance from each query to each key, clipped to the reach c and one-hot, [B or 1, P, L, C]."""
        clipped = tf.clip_by_value(queries.distances(), -self.reach, self.reach)
        return tf.one_hot(clipped + self.reach, 2 * self.reach + 1, dtype=self.compute_dtype)
