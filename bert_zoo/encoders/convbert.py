"""ConvBERT: half of the heads are span-based dynamic convolutions, and feed-forward maps are grouped."""

import keras
import tensorflow as tf

from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.attention import Attention
from bert_zoo.layers.base import ACTIVATIONS, ConfiguredLayer, dense, initializer
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Queries
from bert_zoo.settings.encoder import EncoderConfig


class ConvBERT(Variant):
    """ConvBERT (Jiang et al. 2020).

    Its convolutions see zeros at padding. In the official code they see the padding's states, so the two agree only on
    unpadded input. A published config's `head_ratio` is folded into `num_attention_heads`, which counts both kinds.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        taps = config.options["conv_kernel_size"]
        self.groups = config.options["linear_groups"]
        self.require(config.num_attention_heads % 2 == 0, "an even num_attention_heads")
        self.require(taps > 0 and taps % 2 == 1, "an odd conv_kernel_size")
        self.require(
            self.groups > 0 and config.hidden_size % self.groups == 0 and config.intermediate_size % self.groups == 0,
            "a linear_groups that divides hidden_size and intermediate_size",
        )
        self.warn_of_lossy_start("it replaces half of the attention heads", "Pre-train it before fine-tuning.")

    def attention(self, index: int) -> keras.layers.Layer:
        return MixedAttention(self.config)

    def linear(self, inputs: int, units: int, name: str) -> keras.layers.Layer:
        if self.groups == 1:
            return super().linear(inputs, units, name)
        return GroupedDense(self.config, inputs, units, name)

    def activate_and_map(self, layer: keras.layers.Layer, states: tf.Tensor) -> tf.Tensor:
        if self.groups == 1:
            return super().activate_and_map(layer, states)
        return layer(ACTIVATIONS[self.config.hidden_act](states))


class MixedAttention(Attention):
    """H / 2 heads of attention beside H / 2 heads of convolution. Each half gives M = N / 2 features.

    A convolution head averages the values of the k tokens around a query. The k weights, or taps, are made afresh for
    each token, from its query and from a key that sums up the span around it.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config, heads=config.num_attention_heads // 2)
        self.taps = config.options["conv_kernel_size"]
        depthwise_initializer = keras.initializers.TruncatedNormal(stddev=1 / self.taps)
        self.depthwise = self.add_weight((self.taps, config.hidden_size), depthwise_initializer, name="span_depthwise")
        self.span_key = dense(config, config.hidden_size, self.width, "span_key")
        self.tap_weights = dense(config, self.width, self.heads * self.taps, "taps")
        self.span_value = dense(config, config.hidden_size, self.width, "span_value")

    def call(self, states: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        """All tokens' states [T, N] to the queries' outputs [R, N]."""
        query = self.query(queries.take(states))  # [R, M]
        convolved = self._convolve(query, states, queries)
        attended = self.attend(query, states, queries, drop)
        return tf.concat([attended, convolved], axis=-1)

    def _convolve(self, query: tf.Tensor, states: tf.Tensor, queries: Queries) -> tf.Tensor:
        span = tf.reduce_sum(self._windows(states, queries) * self.depthwise, axis=1)  # [R, N]
        tap_logits = self.tap_weights(self.span_key(span) * query)
        taps = tf.nn.softmax(tf.reshape(tap_logits, [-1, self.heads, self.taps]))
        values = self._windows(self.span_value(states), queries)
        values = tf.reshape(values, [-1, self.taps, self.heads, self.config.head_size])
        by_head = tf.reduce_sum(tf.transpose(taps, [0, 2, 1])[..., None] * values, axis=1)  # [R, H / 2, d]
        return tf.reshape(by_head, [-1, self.width])

    def _windows(self, packed: tf.Tensor, queries: Queries) -> tf.Tensor:
        """The k rows centred on each query, [R, k, features], with zeros outside its sequence."""
        reach = self.taps // 2
        padded = tf.pad(queries.keys.unpack(packed), [[0, 0], [reach, reach], [0, 0]])
        offsets = [[0, tap] for tap in range(self.taps)]  # to the example and to the position
        return tf.gather_nd(padded, queries.coordinates[:, None] + offsets)


class GroupedDense(ConfiguredLayer):
    """Maps each of g contiguous slices of the input by its own kernel, from [T, inputs] to [T, units]."""

    def __init__(self, config: EncoderConfig, inputs: int, units: int, name: str) -> None:
        super().__init__(config, name)
        groups = config.options["linear_groups"]
        self.kernel = self.add_weight((groups, inputs // groups, units // groups), initializer(config), name="kernel")
        self.bias = self.add_weight((units,), "zeros", name="bias") if config.use_bias else None

    def call(self, states: tf.Tensor) -> tf.Tensor:
        kernels = tf.unstack(tf.convert_to_tensor(self.kernel))
        slices = tf.split(states, len(kernels), axis=-1)
        outputs = tf.concat([tf.matmul(part, kernel) for part, kernel in zip(slices, kernels, strict=True)], axis=-1)
        return outputs if self.bias is None else outputs + self.bias
