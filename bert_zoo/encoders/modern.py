"""ModernBERT (Warner et al. 2024): pre-norm, rotary positions, gated feed-forward maps, local and global attention."""

import keras
import tensorflow as tf

from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.attention import MASKED_SCORE, Attention
from bert_zoo.layers.base import ACTIVATIONS, ConfiguredLayer, initializer, norm
from bert_zoo.layers.block import PreNormBlock
from bert_zoo.layers.chunks import Chunks
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Queries
from bert_zoo.layers.rotary import Rotation
from bert_zoo.settings.encoder import EncoderConfig


class Modern(Variant):
    """The first block, and every `global_attn_every_n_layers`-th after it, attends globally. The rest are local."""

    absolute_positions = False
    pooler_feeds_token_heads = True

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        options = config.options
        self.require(config.head_size % 2 == 0, "an even head size, which is hidden_size / num_attention_heads")
        self.require(options["global_attn_every_n_layers"] >= 1, "a global_attn_every_n_layers of at least 1")
        self.require(options["local_attention"] >= 2, "a local_attention of at least 2")
        self.require(options["global_rope_theta"] >= 1, "a global_rope_theta of at least 1")
        self.require(options["local_rope_theta"] >= 1, "a local_rope_theta of at least 1")
        self.output_norm = norm(config, "final_norm")

    def block(self, index: int) -> keras.layers.Layer:
        # The embeddings end in a norm, so the first block needs none before its attention.
        return PreNormBlock(self.config, self.attention(index), f"block_{index}", normalize_input=index > 0)

    def attention(self, index: int) -> keras.layers.Layer:
        options = self.config.options
        if index % options["global_attn_every_n_layers"] == 0:
            return RotaryAttention(self.config, options["global_rope_theta"])
        return LocalAttention(self.config, options["local_rope_theta"], reach=options["local_attention"] // 2)

    def pooler(self) -> keras.layers.Layer:
        return NormedPooler(self.config)

    def final_norm(self, states: tf.Tensor) -> tf.Tensor:
        return self.output_norm(states)


class RotaryAttention(Attention):
    """Attention whose queries and keys are turned according to their positions.

    Args:
        config: The encoder's sizes and options.
        theta: The base of the rotation's wavelengths.
    """

    single_query_shortcut = False

    def __init__(self, config: EncoderConfig, theta: float) -> None:
        super().__init__(config)
        self.theta = theta

    def encode_positions(self, query: tf.Tensor, key: tf.Tensor, queries: Queries) -> tuple[tf.Tensor, tf.Tensor]:
        rotate_keys = queries.shared(("rotation", self.theta), lambda: self._rotation(queries.keys.coordinates))
        rotate_queries = rotate_keys if queries.everywhere else self._rotation(queries.coordinates)
        return rotate_queries(query), rotate_keys(key)

    def _rotation(self, coordinates: tf.Tensor) -> Rotation:
        return Rotation(coordinates[:, 1], self.heads, self.config.head_size, self.theta, self.compute_dtype)


class LocalAttention(RotaryAttention):
    """Rotary attention in which a token sees only itself and `reach` tokens on either side."""

    def __init__(self, config: EncoderConfig, theta: float, reach: int) -> None:
        super().__init__(config, theta)
        self.reach = reach

    def score_bias(self, queries: Queries) -> tf.Tensor:
        def window_bias() -> tf.Tensor:
            visible = (tf.abs(queries.distances()) <= self.reach) & queries.keys.mask[:, None]  # [B, P, L]
            return tf.where(visible, 0.0, MASKED_SCORE)[:, None]

        return queries.shared("window bias", window_bias)

    def weighted_values(
        self, query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, queries: Queries, drop: Dropout
    ) -> tf.Tensor:
        """Scores only the keys near each chunk of queries. Under XLA, or for a few queries, it scores all and masks."""
        if queries.everywhere and not queries.keys.static:
            chunks = queries.shared("chunks", lambda: Chunks(queries.keys, self.reach))
            key, value, queries = chunks.with_margins(key), chunks.with_margins(value), chunks.queries
        return super().weighted_values(query, key, value, queries, drop)


class NormedPooler(ConfiguredLayer):
    """ModernBERT's prediction head: a dense layer, an activation and a norm, from [R, N] to [R, N]."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config, "pooler")
        # These are the layer's own weights, so that they are stored under the same names as in BERT's pooler.
        self.kernel = self.add_weight((config.hidden_size, config.hidden_size), initializer(config), name="kernel")
        self.bias = self.add_weight((config.hidden_size,), "zeros", name="bias") if config.use_bias else None
        self.norm = norm(config, "norm")

    def call(self, states: tf.Tensor) -> tf.Tensor:
        states = tf.matmul(states, self.kernel)
        if self.bias is not None:
            states += self.bias
        return self.norm(ACTIVATIONS[self.config.pooler_act](states))
