"""Multi-head self-attention over packed tokens."""

import math

import tensorflow as tf

from bert_zoo.layers.base import ConfiguredLayer, dense
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Queries
from bert_zoo.settings.encoder import EncoderConfig

# Added to the score of a key that a query may not see. It is Google's value.
MASKED_SCORE = -10000.0


class Attention(ConfiguredLayer):
    """BERT's attention, softmax(q k / sqrt(d) + bias) v for each head, without the output projection.

    A subclass changes it through the hooks `encode_positions`, `scores`, `score_bias` and `mix`.

    Args:
        config: The encoder's sizes and options.
        heads: The number of heads, H. By default it is the config's.
    """

    # Where each example has one query, `_attend_from_single_query` saves projecting the keys and values. It calls no
    # hook but `score_bias`, so a subclass that overrides another one must switch it off.
    single_query_shortcut = True
    # An int8 export replaces these two, so that a row's result does not depend on its padding.
    softmax_dtype = tf.float32
    multiply = staticmethod(tf.matmul)

    def __init__(self, config: EncoderConfig, heads: int | None = None) -> None:
        super().__init__(config, "attention")
        self.heads = heads or config.num_attention_heads
        self.width = self.heads * config.head_size
        self.query_scale = 1 / math.sqrt(config.head_size)
        self.query = dense(config, config.hidden_size, self.width, "query")
        self.key = dense(config, config.hidden_size, self.width, "key")
        self.value = dense(config, config.hidden_size, self.width, "value")

    def call(self, states: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        """All tokens' states [T, N] to the queries' outputs [R, H * d]."""
        return self.attend(self.query(queries.take(states)), states, queries, drop)

    def attend(self, query: tf.Tensor, states: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        """Projected queries [R, H * d] and all tokens' states [T, N] to outputs [R, H * d]."""
        query *= self.query_scale
        if queries.single and self.single_query_shortcut:
            return self._attend_from_single_query(query, states, queries, drop)
        query, key = self.encode_positions(query, self.key(states), queries)
        return self.weighted_values(query, key, self.value(states), queries, drop)

    def weighted_values(
        self, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, queries: Queries, drop: Dropout
    ) -> tf.Tensor:
        """Scaled queries [R, H * d], and keys and values [T, H * d], to outputs [R, H * d]."""
        query = queries.packing.split_heads(query, self.heads)  # [B, H, P, d]
        key = queries.keys.split_heads(key, self.heads)  # [B, H, L, d]
        value = queries.keys.split_heads(value, self.heads)
        return self.attend_by_head(query, key, value, queries, drop)

    def attend_by_head(
        self, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, queries: Queries, drop: Dropout
    ) -> tf.Tensor:
        """Scaled queries [B, H, P, d], and keys and values [B, H, L, d], to packed outputs [R, H * d]."""
        return self.attend_by_scores(self.scores(query, key, queries), value, queries, drop)

    def attend_by_scores(self, scores: tf.Tensor, value: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        """Scores [B, H, P, L] and values [B, H, L, d] to packed outputs [R, H * d]."""
        weights = self._softmax(scores, self.score_bias(queries), drop)
        return queries.packing.join_heads(self.mix(weights, value, queries), self.heads, self.config.head_size)

    def encode_positions(self, query: tf.Tensor, key: tf.Tensor, queries: Queries) -> tuple[tf.Tensor, tf.Tensor]:
        """Hook: changes the packed queries [R, H * d] and keys [T, H * d] according to their positions."""
        return query, key

    def scores(self, query: tf.Tensor, key: tf.Tensor, queries: Queries) -> tf.Tensor:
        """Hook: scaled queries [B, H, P, d] and keys [B, H, L, d] to scores [B, H, P, L]."""
        return self.multiply(query, key, transpose_b=True)

    def score_bias(self, queries: Queries) -> tf.Tensor:
        """Hook: what is added to the scores, in float32, [B, H or 1, P or 1, L]. It masks the padded keys."""
        return tf.where(queries.keys.mask[:, None, None], 0.0, MASKED_SCORE)

    def mix(self, weights: tf.Tensor, value: tf.Tensor, queries: Queries) -> tf.Tensor:
        """Hook: attention weights [B, H, P, L] and values [B, H, L, d] to outputs [B, H, P, d]."""
        return self.multiply(weights, value)

    def _softmax(self, scores: tf.Tensor, bias: tf.Tensor, drop: Dropout) -> tf.Tensor:
        weights = tf.nn.softmax(tf.cast(tf.cast(scores, tf.float32) + bias, self.softmax_dtype))
        return drop(tf.cast(weights, scores.dtype), self.config.attention_probs_dropout_prob)

    def _attend_from_single_query(
        self, query: tf.Tensor, states: tf.Tensor, queries: Queries, drop: Dropout
    ) -> tf.Tensor:
        """The same result as `weighted_values` for one query in each example, [B, H * d], at far less cost.

        A score is q · (x Wk) = (Wk q) · x, so the one query is projected back instead of every token forward.
        Likewise the states are averaged first, and the value projection is applied to the average. The key's bias adds
        the same amount to all of a head's scores, which the softmax ignores.
        """
        hidden_size = self.config.hidden_size
        padded = queries.keys.unpack(states)  # [B, L, N]
        # Each head is held as a row of full width that is zero outside the head's columns. The kernels can then be
        # multiplied as they are, whereas an einsum over heads would transpose both.
        head_columns = tf.repeat(tf.eye(self.heads, dtype=query.dtype), self.config.head_size, axis=1)  # [H, H * d]

        query_by_head = tf.reshape(query[:, None] * head_columns, [-1, self.width])  # [B * H, H * d]
        projected_back = tf.transpose(tf.matmul(self.key.kernel, query_by_head, transpose_b=True))
        projected_back = tf.reshape(projected_back, [-1, self.heads, hidden_size])
        scores = tf.matmul(projected_back, padded, transpose_b=True)  # [B, H, L]
        weights = self._softmax(scores, self.score_bias(queries)[:, :, 0], drop)

        averages = tf.reshape(tf.matmul(weights, padded), [-1, hidden_size])  # [B * H, N]
        values = tf.reshape(tf.matmul(averages, self.value.kernel), [-1, self.heads, self.width])
        if self.value.use_bias:
            # After dropout, the weights no longer sum to 1.
            values += tf.reduce_sum(weights, axis=2, keepdims=True) * self.value.bias
        return tf.reduce_sum(values * head_columns, axis=1)
