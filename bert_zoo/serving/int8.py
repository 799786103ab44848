"""Dense layers and word vectors that an export stores in 8 bits.

Each column of a kernel has its own scale, and so has each token's vector as it enters a layer. No scale is shared
between tokens, so the other rows of a batch have no say in how a row is rounded.

The fast integer product is a kernel of oneDNN, and some servers have oneDNN switched off. Those multiply
the same whole numbers in float32.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from bert_zoo.layers import compat
from bert_zoo.serving import onednn

_LARGEST = 127
# A processor without VNNI instructions adds each pair of products in 16 bits, which hold 2 * 255 * 64 but no more.
_LARGEST_WEIGHT = 64
_ZERO_POINT = 128  # the kernel takes unsigned inputs, so this stands for 0
_SMALLEST_RANGE = 1e-12  # keeps a vector of zeros from being divided by zero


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
        self._integers = tf.Variable(integers, trainable=False)
        self._scales = scales[0] / _LARGEST
        self._bias = bias
        offsets = -_ZERO_POINT * integers.sum(axis=0, dtype=np.float32)
        # A server looks for the kernels of a function that is never inlined only when it first runs, so one that
        # lacks them still loads the model. Each layer needs its own function, as the op keeps its rearranged weights.
        self._onednn_sums = tf.function(
            lambda unsigned, kernel: _onednn_product(unsigned, kernel, offsets),
            input_signature=[tf.TensorSpec([None, len(integers)], tf.uint8), tf.TensorSpec(integers.shape, tf.int8)],
            autograph=False,
            experimental_attributes={"_noinline": True},
        )

    def __call__(self, states: tf.Tensor) -> tf.Tensor:
        ranges = tf.maximum(tf.reduce_max(tf.abs(states), axis=1, keepdims=True), _SMALLEST_RANGE)  # [T, 1]
        # The cast rounds down, so a half is added.
        unsigned = tf.cast(states * (_LARGEST / ranges) + (_ZERO_POINT + 0.5), tf.uint8)
        outputs = self._sums(unsigned) * ranges * self._scales
        return outputs if self._bias is None else tf.nn.bias_add(outputs, self._bias)

    def _sums(self, unsigned: tf.Tensor) -> tf.Tensor:
        """The product of the whole numbers, from uint8 [T, I] to float32 [T, N]."""
        kernel = tf.convert_to_tensor(self._integers)

        def in_float32() -> tf.Tensor:
            return tf.matmul(tf.cast(unsigned, tf.float32) - _ZERO_POINT, tf.cast(kernel, tf.float32))

        if not compat.has_int8_convolution():
            return in_float32()
        return onednn.either(lambda: self._onednn_sums(unsigned, kernel), in_float32)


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


def _onednn_product(unsigned: tf.Tensor, kernel: tf.Tensor, offsets: np.ndarray) -> tf.Tensor:
    """uint8 [T, I] times int8 [I, N], plus `offsets` [N], in float32. With these ranges, the op scales nothing.

    It is a convolution of width 1. The op for a plain product is 400 times slower on a processor with only AVX2.
    """
    inputs, units = kernel.shape
    sums = compat.int8_convolution(
        input=tf.reshape(tf.bitcast(unsigned, tf.quint8), [1, 1, -1, inputs]),
        filter=tf.reshape(tf.bitcast(kernel, tf.qint8), [1, 1, inputs, units]),
        bias=offsets,
        min_input=0.0,
        max_input=255.0,
        min_filter=-float(_LARGEST),
        max_filter=float(_LARGEST),
    )
    return tf.cast(tf.reshape(tf.bitcast(sums, tf.int32), [-1, units]), tf.float32)
