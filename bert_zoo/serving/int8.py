"""Dense layers and word vectors that an export stores in 8 bits.

Each column of a kernel has its own scale, and so has each token's vector as it enters a layer. No scale is shared
between tokens, so the other rows of a batch have no say in how a row is rounded.

The fast integer product is a kernel of oneDNN, and some servers have oneDNN switched off or left out. So an export
holds the model twice over the same weights, with that kernel and with a float32 product of the same whole numbers,
and `ProductChoice` picks one where it runs.
"""

import contextvars
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

_LARGEST = 127
# A processor without VNNI instructions adds each pair of products in 16 bits, which hold 2 * 255 * 64 but no more.
_LARGEST_WEIGHT = 64
_ZERO_POINT = 128  # the kernel takes unsigned inputs, so this stands for 0
_SMALLEST_RANGE = 1e-12  # keeps a vector of zeros from being divided by zero

tracing_for_onednn = contextvars.ContextVar("tracing_for_onednn", default=False)


class Rounded(NamedTuple):
    """A matrix as `integers * scales`."""

    integers: np.ndarray  # int8
    scales: np.ndarray  # float32, with a size of 1 along the axis that shares a scale


def rounded(matrix: np.ndarray, axis: int, largest: int) -> Rounded:
    """Rounds a matrix to whole numbers from `-largest` to `largest`, with one scale for all the values along `axis`."""
    scales = np.maximum(np.abs(matrix).max(axis=axis, keepdims=True), _SMALLEST_RANGE) / largest
    return Rounded(np.rint(matrix / scales).astype(np.int8), scales.astype(np.float32))


class Int8Dense:
    """`states @ kernel + bias`, from float32 [T, I] to float32 [T, N], with both factors rounded to 8 bits.

    Args:
        kernel: [I, N].
        bias: [N], or None.
    """

    def __init__(self, kernel: np.ndarray, bias: np.ndarray | None) -> None:
        integers, scales = rounded(kernel, axis=0, largest=_LARGEST_WEIGHT)
        self._scales = scales[0]
        self._bias = bias
        zero_point_share = _ZERO_POINT * integers.sum(axis=0, dtype=np.float32)
        # oneDNN's op insists on a constant kernel, which it rearranges once. In a function of its own, the
        # constant is stored once however many graphs read it. It is plain int8, since TensorFlow takes a quarter of a
        # minute to load constants of type qint8.
        constant = tf.function(lambda: tf.constant(integers[None, None]), autograph=False).get_concrete_function()
        self._integers = _apart(lambda: constant()[0, 0])
        self._onednn_sums = _apart(
            lambda unsigned: _onednn_product(unsigned, constant(), -zero_point_share),
            tf.TensorSpec([None, len(integers)], tf.uint8),
        )

    def __call__(self, states: tf.Tensor) -> tf.Tensor:
        ranges = tf.maximum(tf.reduce_max(tf.abs(states), axis=1, keepdims=True), _SMALLEST_RANGE)  # [T, 1]
        # The cast rounds down, so a half is added.
        unsigned = tf.cast(states * (_LARGEST / ranges) + (_ZERO_POINT + 0.5), tf.uint8)
        if tracing_for_onednn.get():
            sums = self._onednn_sums(unsigned)
        else:
            sums = tf.matmul(tf.cast(unsigned, tf.float32) - _ZERO_POINT, tf.cast(self._integers(), tf.float32))
        outputs = sums * ranges * (self._scales / _LARGEST)
        return outputs if self._bias is None else tf.nn.bias_add(outputs, self._bias)


class Int8Words:
    """A word embedding table [V, E] in int8, with a scale for each word. It is read as `WordVectors` is."""

    def __init__(self, table: np.ndarray) -> None:
        integers, scales = rounded(table, axis=1, largest=_LARGEST)
        self._integers = tf.Variable(integers, trainable=False)
        self._scales = tf.Variable(scales, trainable=False)

    @property
    def whole(self) -> tf.Tensor:
        return tf.cast(self._integers, tf.float32) * self._scales

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        """Ids [T] to their vectors [T, E]."""
        integers, scales = (tf.gather(tf.convert_to_tensor(each), ids) for each in (self._integers, self._scales))
        return tf.cast(integers, tf.float32) * scales


class ProductChoice:
    """Decides, in the graph, whether `Int8Dense` layers can use oneDNN's kernel."""

    def __init__(self) -> None:
        # The question starts from a variable. From a constant, it would be worked out before oneDNN had its say.
        self._one = tf.Variable([1.0], trainable=False)

    def run(self, compute: Callable[[Any], Any], inputs: Any) -> Any:
        """`compute(inputs)`, with oneDNN's kernel if the server has it, and otherwise without it."""

        def traced(for_onednn: bool) -> Any:
            token = tracing_for_onednn.set(for_onednn)
            try:
                return compute(inputs)
            finally:
                tracing_for_onednn.reset(token)

        return tf.cond(self.onednn_is_on(), lambda: traced(for_onednn=True), lambda: traced(for_onednn=False))

    def onednn_is_on(self) -> tf.Tensor:
        """Asks an op that every build has. TensorFlow's own kernel for it widens the range, and oneDNN's does not."""
        quantized = tf.raw_ops.QuantizeV2(
            input=self._one, min_range=-1.0, max_range=1.0, T=tf.qint8, mode="SCALED", round_mode="HALF_TO_EVEN"
        )
        return quantized.output_min == -1.0


def _onednn_product(unsigned: tf.Tensor, kernel: tf.Tensor, offsets: np.ndarray) -> tf.Tensor:
    """uint8 [T, I] times int8 [1, 1, I, N], plus `offsets` [N], in float32. With these ranges, the op scales nothing.

    It is a convolution of width 1. The op for a plain product is 400 times slower on a processor with only AVX2.
    """
    _, _, inputs, units = kernel.shape
    sums, _, _ = tf.raw_ops.QuantizedConv2DWithBias(
        input=tf.reshape(tf.bitcast(unsigned, tf.quint8), [1, 1, -1, inputs]),
        filter=tf.bitcast(kernel, tf.qint8),
        bias=offsets,
        min_input=0.0,
        max_input=255.0,
        min_filter=-float(_LARGEST),
        max_filter=float(_LARGEST),
        strides=[1, 1, 1, 1],
        padding="VALID",
    )
    return tf.cast(tf.reshape(tf.bitcast(sums, tf.int32), [-1, units]), tf.float32)


def _apart(compute: Callable[..., tf.Tensor], *specs: tf.TensorSpec) -> Callable[..., tf.Tensor]:
    """`compute` as a function of the graph that is never merged into its callers.

    A server looks for such a function's kernels only when it first runs, so one that lacks them still loads the model.
    Nor does it copy the function's constants each time that it optimizes a caller.
    """
    function = tf.function(compute, autograph=False, experimental_attributes={"_noinline": True})
    return function.get_concrete_function(*specs)
