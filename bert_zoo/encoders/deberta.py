"""DeBERTa-v3 (He et al. 2021, 2023): attention that keeps a token's content and its relative position apart."""

import math
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.attention import Attention
from bert_zoo.layers.base import initializer, norm
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Packing, Queries
from bert_zoo.settings.encoder import EncoderConfig

_TERMS = 3  # a score adds content to content, content to position, and position to content


class PositionVectors(NamedTuple):
    """The part of the table of relative positions that a batch of length L reads."""

    vectors: tf.Tensor  # [C, N]: one for each of the C buckets that its distances fall in
    rows: tf.Tensor  # [2L + 1]: the row of `vectors` for each distance from a query to a key, from -L to L


class DeBERTa(Variant):
    """All blocks share one table, with a vector for each bucket of distances. There are no absolute positions."""

    absolute_positions = False
    # Every block reads the table, so its gradient would need a backward pass through the frozen ones.
    frozen_with_lower_blocks = True

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.buckets = config.options["position_buckets"]
        self.reach = config.options["max_relative_positions"]
        self.require(self.buckets >= 4 and self.buckets % 2 == 0, "an even position_buckets of at least 4")
        self.require(self.reach > self.buckets // 2 + 1, "a max_relative_positions above position_buckets / 2 + 1")
        shape = (2 * self.buckets, config.hidden_size)
        self.table = self.add_weight(shape, initializer(config), name="relative_positions", autocast=False)
        self.table_norm = norm(config, "relative_norm")

    def attention(self, index: int) -> keras.layers.Layer:
        return DisentangledAttention(self.config, self.position_vectors)

    def position_vectors(self, packing: Packing) -> PositionVectors:
        """Leaves out the buckets that no two real tokens are in, so that no block has to project them."""
        longest = packing.length if packing.static else tf.reduce_max(packing.lengths())
        farthest = tf.clip_by_value(longest, 0, self.reach)
        distances = tf.clip_by_value(tf.range(-packing.length, packing.length + 1), -farthest, farthest)
        rows = tf.gather(row_of_each_distance(self.buckets, self.reach), distances + self.reach)
        highest, lowest = rows[0], rows[-1]
        vectors = self.table_norm(tf.convert_to_tensor(self.table))
        return PositionVectors(vectors[lowest : highest + 1], rows - lowest)


def row_of_each_distance(buckets: int, reach: int) -> np.ndarray:
    """The table's row for each distance from a query to a key, from `-reach` to `reach`. Later keys have lower rows.

    Each direction has `buckets` rows. Half of them hold one distance each, and the rest widen by a constant factor.
    """
    distances = np.arange(-reach, reach + 1)
    sizes = np.abs(distances)
    exact = buckets // 2
    share_of_reach = np.log(np.maximum(sizes, exact) / exact) / np.log((reach - 1) / exact)
    within_direction = np.where(sizes <= exact, sizes, exact + np.ceil(share_of_reach * (exact - 1)))
    return np.clip(buckets - np.sign(distances) * within_direction, 0, 2 * buckets - 1).astype(np.int32)


class DisentangledAttention(Attention):
    """With r the vector of their distance, a query q and a key k score (q · k + q · key(r) + query(r) · k) / √(3d).

    Args:
        config: The encoder's sizes and options.
        position_vectors: Gives the vectors r for a batch. It is called once for all blocks.
    """

    single_query_shortcut = False

    def __init__(self, config: EncoderConfig, position_vectors: Callable[[Packing], PositionVectors]) -> None:
        super().__init__(config)
        self._position_vectors = position_vectors
        self.query_scale = 1 / math.sqrt(_TERMS * config.head_size)

    def attend_by_head(
        self, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, queries: Queries, drop: Dropout
    ) -> tf.Tensor:
        vectors, rows = queries.shared("position vectors", lambda: self._position_vectors(queries.keys))
        vectors = drop(vectors, self.config.hidden_dropout_prob)
        position_keys = self._by_distance(self.key(vectors), rows)
        position_queries = self._by_distance(self.query(vectors) * self.query_scale, rows[::-1])
        scores = self.scores(query, key, queries)
        scores += self._content_to_position(query, position_keys, queries)
        scores += self._position_to_content(position_queries, key, queries)
        return self.attend_by_scores(scores, value, queries, drop)

    def _by_distance(self, projected: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """The buckets' vectors [C, H * d] to each head's vector for each distance, [H, 2L + 1, d]."""
        by_head = tf.transpose(tf.reshape(projected, [-1, self.heads, self.config.head_size]), [1, 0, 2])
        return tf.gather(by_head, rows, axis=1)

    def _content_to_position(self, query: tf.Tensor, position_keys: tf.Tensor, queries: Queries) -> tf.Tensor:
        """Queries [B, H, P, d] and the distances' keys [H, 2L + 1, d] to scores [B, H, P, L]."""
        by_distance = self.multiply(query, position_keys, transpose_b=True)  # [B, H, P, 2L + 1]
        if queries.everywhere:
            return _by_pair(by_distance)
        columns = tf.repeat(queries.distances()[:, None] + queries.keys.length, self.heads, axis=1)
        return tf.gather(by_distance, columns, batch_dims=3)

    def _position_to_content(self, position_queries: tf.Tensor, key: tf.Tensor, queries: Queries) -> tf.Tensor:
        """The queries [H, 2L + 1, d] of the distances from a key, and keys [B, H, L, d], to scores [B, H, P, L]."""
        by_key = _by_pair(self.multiply(key, position_queries, transpose_b=True))
        scores = tf.transpose(by_key, [0, 1, 3, 2])
        return scores if queries.everywhere else tf.gather(scores, queries.positions, axis=2, batch_dims=1)


def _by_pair(by_distance: tf.Tensor) -> tf.Tensor:
    """Each token's score for the distances from -L to L, [B, H, L, 2L + 1], to its score for each token, [B, H, L, L].

    Row i must move left by L - i places. Reading the same values in rows that are one shorter does that with no
    gather, whose gradient would be a slow scatter (Huang et al. 2018).
    """
    batch, heads, length, columns = tf.unstack(tf.shape(by_distance), 4)
    flat = tf.reshape(by_distance, [batch, heads, length * columns])
    shifted = tf.reshape(flat[:, :, length:], [batch, heads, length, columns - 1])
    return shifted[:, :, :, :length]
