"""Lets an int8 export take one way on a server that has oneDNN switched on, and another on any other server.

oneDNN is Intel's library of fast kernels.
"""

import contextvars
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_is_on: contextvars.ContextVar[tf.Tensor] = contextvars.ContextVar("onednn_is_on")


class Detector:
    """Finds out, in the graph, whether the server has oneDNN switched on."""

    def __init__(self) -> None:
        # The question starts from a variable. From a constant, it would be worked out before oneDNN had its say.
        self._one = tf.Variable([1.0], trainable=False)

    def run(self, compute: Callable[[Any], Any], inputs: Any) -> Any:
        """`compute(inputs)`, which may call `either`."""
        token = _is_on.set(self._ask())
        try:
            return compute(inputs)
        finally:
            _is_on.reset(token)

    def _ask(self) -> tf.Tensor:
        """Asks an op that every build has. TensorFlow's own kernel for it widens the range, and oneDNN's does not."""
        quantized = tf.raw_ops.QuantizeV2(
            input=self._one, min_range=-1.0, max_range=1.0, T=tf.qint8, mode="SCALED", round_mode="HALF_TO_EVEN"
        )
        return quantized.output_min == -1.0


def either(with_it: Callable[[], tf.Tensor], without_it: Callable[[], tf.Tensor]) -> tf.Tensor:
    """The result of the function that suits the server. Call this inside `Detector.run`."""
    return tf.cond(_is_on.get(), with_it, without_it)
