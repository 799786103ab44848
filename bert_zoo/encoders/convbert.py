"""ConvBERT: half of the heads are span-based dynamic convolutions, and feed-forward maps are grouped."""

import keras
import tensorflow as tf

from bert_zoo.architecture import EncoderConfig
from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.attention import Attention
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.layout import Queries
from bert_zoo.layers.parts import Part, dense, initializer


class ConvBERT(Variant):
    """Unlike the official code, convolutions see zeros at padding; on unpadded input the two agree."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        taps, groups = config.options["conv_kernel_size"], config.options["linear_groups"]
        self.require(config.num_attention_heads % 2 == 0, "an even num_attention_heads")
        self.require(taps > 0 and taps % 2 == 1, "an odd conv_kernel_size")
        self.require(
            groups > 0 and config.hidden_size % groups == config.intermediate_size % groups == 0,
            "a linear_groups that divides hidden_size and intermediate_size",
        )

    def attention(self, index: int) -> keras.layers.Layer:
        return MixedAttention(self.config)

    def linear(self, inputs: int, units: int, name: str) -> keras.layers.Layer:
        if self.config.options["linear_groups"] == 1:
            return super().linear(inputs, units, name)
        return GroupedDense(self.config, inputs, units, name)


class MixedAttention(Attention):
    """H / 2 heads of attention beside H / 2 heads of convolution, whose k taps are made for each token."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config, heads=config.num_attention_heads // 2)
        self.taps = config.options["conv_kernel_size"]
        spread = keras.initializers.TruncatedNormal(stddev=1 / self.taps)
        self.depthwise = self.add_weight((self.taps, config.hidden_size), spread, name="span_depthwise")
        self.span_key = dense(config, config.hidden_size, self.width, "span_key")
        self.tap_weights = dense(config, self.width, self.heads * self.taps, "taps")
        self.span_value = dense(config, config.hidden_size, self.width, "span_value")

    def call(self, states: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        query = self.query(queries.take(states))  # [R, M]
        span = self.span_key(tf.reduce_sum(self._windows(states, queries) * self.depthwise, axis=1))
        taps = tf.nn.softmax(tf.reshape(self.tap_weights(span * query), [-1, self.heads, self.taps]))
        values = self._windows(self.span_value(states), queries)
        values = tf.reshape(values, [-1, self.taps, self.heads, self.config.head_size])
        convolved = tf.reduce_sum(tf.transpose(taps, [0, 2, 1])[..., None] * values, axis=1)
        attended = self.attend(query, states, queries, drop)
        return tf.concat([attended, tf.reshape(convolved, [-1, self.width])], axis=-1)

    def _windows(self, packed: tf.Tensor, queries: Queries) -> tf.Tensor:
        """The k rows centred on each query, [R, k, features], with zeros outside its sequence."""
        reach = self.taps // 2
        padded = tf.pad(queries.keys.unpack(packed), [[0, 0], [reach, reach], [0, 0]])
        return tf.gather_nd(padded, queries.coordinates[:, None] + [[0, tap] for tap in range(self.taps)])


class GroupedDense(Part):
    """Maps each of g contiguous slices of the input by its own kernel."""

    def __init__(self, config: EncoderConfig, inputs: int, units: int, name: str) -> None:
        super().__init__(config, name)
        groups = config.options["linear_groups"]
        self.kernel = self.add_weight((groups, inputs // groups, units // groups), initializer(config), name="kernel")
        self.bias = self.add_weight((units,), "zeros", name="bias")

    def call(self, states: tf.Tensor) -> tf.Tensor:
        kernels = tf.unstack(tf.convert_to_tensor(self.kernel))
        slices = tf.split(states, len(kernels), axis=-1)
        return tf.concat(list(map(tf.matmul, slices, kernels)), axis=-1) + self.bias
