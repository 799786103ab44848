"""GELU, layer normalization and linear maps, with gradients derived by hand.

TensorFlow's automatic gradients of these functions take several times as many passes over memory.
"""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from bert_zoo.layers import compat

# A function's result, and the function that maps the result's gradient to the gradients of the arguments.
WithGradient = tuple[Any, Callable[..., Any]]
TensorMap = Callable[[tf.Tensor], tf.Tensor]

# Google's GELU is x * (1 + tanh(u)) / 2, which equals x * sigmoid(2u). Here 2u = _LINEAR * x + _CUBIC * x ** 3.
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def call_with_gradient(function: Callable[..., WithGradient], *inputs: tf.Tensor) -> Any:
    """Calls a function that is written for `tf.custom_gradient`, and returns its result.

    The gradient is recorded only on an open tape, so an exported model holds no trace of it.
    """
    result, gradient = function(*inputs)
    if not compat.tape_is_recording():
        return result
    # The result may be one of the inputs, and a tape needs a tensor of its own to attach the gradient to.
    result = tf.nest.map_structure(tf.identity, result)
    compat.record_gradient(tf.nest.flatten(result), inputs, gradient)
    return result


def once_ready(upstream: tf.Tensor, saved: tf.Tensor) -> tf.Tensor:
    """Returns `saved`, but not before the gradient `upstream` has been computed.

    A backward pass uses this to recompute a value. Without the wait, TensorFlow would compute that value during the
    forward pass, and hold it in memory all the same.
    """
    with tf.control_dependencies([upstream]):
        return tf.identity(saved)


def linear_map(values: tf.Tensor, forward: TensorMap, adjoint: TensorMap) -> tf.Tensor:
    """`forward(values)` for a linear function, whose gradient is its `adjoint` applied to the upstream gradient.

    If `forward` rearranges rows, the adjoint puts them back. Both can then be gathers, whereas the automatic gradient
    of a gather is a scatter, which is several times slower.
    """

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        return adjoint(tf.convert_to_tensor(upstream))

    return call_with_gradient(lambda values: (forward(values), gradient), values)


def _gelu_factor(x: tf.Tensor, exact: bool) -> tf.Tensor:
    """The factor in GELU(x) = x * factor: the normal distribution function, or Google's approximation of it."""
    if exact:
        return tf.math.erf(x * math.sqrt(0.5)) * 0.5 + 0.5
    return tf.sigmoid(x * (tf.square(x) * _CUBIC + _LINEAR))


def _gelu_slope(x: tf.Tensor, factor: tf.Tensor, exact: bool) -> tf.Tensor:
    """GELU's derivative at `x`, given `_gelu_factor(x)`."""
    if exact:
        normal_density = tf.exp(tf.square(x) * -0.5 - math.log(2 * math.pi) / 2)
        return x * normal_density + factor
    inner_slope = tf.square(x) * (3 * _CUBIC) + _LINEAR
    return tf.raw_ops.SigmoidGrad(y=factor, dy=x * inner_slope) + factor


def gelu(x: tf.Tensor, exact: bool = False) -> tf.Tensor:
    """GELU of a tensor of any shape. Unless `exact`, it is Google's tanh approximation."""

    def forward(x: tf.Tensor) -> WithGradient:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            saved = once_ready(upstream, x)
            return upstream * _gelu_slope(saved, _gelu_factor(saved, exact), exact)

        return x * _gelu_factor(x, exact), gradient

    return call_with_gradient(forward, x)


def gelu_matmul(x: tf.Tensor, kernel: tf.Tensor, exact: bool) -> tf.Tensor:
    """`gelu(x) @ kernel`, from [T, I] and [I, N] to [T, N].

    The activation is recomputed in the backward pass instead of stored, which saves one [T, I] tensor a block.
    """

    def forward(x: tf.Tensor, kernel: tf.Tensor) -> WithGradient:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            saved = once_ready(upstream, x)
            factor = _gelu_factor(saved, exact)
            grad_kernel = tf.matmul(saved * factor, upstream, transpose_a=True)
            grad_activated = tf.matmul(upstream, kernel, transpose_b=True)
            grad_input = grad_activated * _gelu_slope(saved, factor, exact)
            return grad_input, grad_kernel

        return tf.matmul(x * _gelu_factor(x, exact), kernel), gradient

    return call_with_gradient(forward, x, kernel)


def gated_gelu_matmul(x: tf.Tensor, gate: tf.Tensor, kernel: tf.Tensor, exact: bool) -> tf.Tensor:
    """`(gelu(x) * gate) @ kernel`, from [T, I], [T, I] and [I, N] to [T, N]. Only the arguments are stored."""

    def forward(x: tf.Tensor, gate: tf.Tensor, kernel: tf.Tensor) -> WithGradient:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            saved = once_ready(upstream, x)
            factor = _gelu_factor(saved, exact)
            activated = saved * factor
            grad_kernel = tf.matmul(activated * gate, upstream, transpose_a=True)
            grad_gated = tf.matmul(upstream, kernel, transpose_b=True)
            grad_input = grad_gated * gate * _gelu_slope(saved, factor, exact)
            grad_gate = grad_gated * activated
            return grad_input, grad_gate, grad_kernel

        return tf.matmul(x * _gelu_factor(x, exact) * gate, kernel), gradient

    return call_with_gradient(forward, x, gate, kernel)


def layer_norm(
    states: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor | None, epsilon: float, root_dtype: tf.DType = tf.float32
) -> tf.Tensor:
    """Normalizes each row of `states` [T, N], scales it by `gamma` [N], and adds `beta` [N] if there is one.

    The square root of each row's variance is taken in `root_dtype`.
    """

    def forward(x: tf.Tensor, gamma: tf.Tensor) -> WithGradient:
        centred = x - _row_mean(x)
        variance = _row_mean(tf.square(centred)) + epsilon
        inverse_deviation = tf.cast(tf.math.rsqrt(tf.cast(variance, root_dtype)), x.dtype)
        normalized = centred * inverse_deviation

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
            grad_normalized = upstream * gamma
            through_mean = _row_mean(grad_normalized)
            through_deviation = normalized * _row_mean(grad_normalized * normalized)
            grad_input = (grad_normalized - through_mean - through_deviation) * inverse_deviation
            grad_gamma = tf.reduce_sum(upstream * normalized, axis=0)
            return grad_input, grad_gamma

        return normalized * gamma, gradient

    def add_beta(scaled: tf.Tensor, beta: tf.Tensor) -> WithGradient:
        return tf.nn.bias_add(scaled, beta), lambda upstream: (upstream, tf.reduce_sum(upstream, axis=0))

    scaled = call_with_gradient(forward, states, gamma)
    if beta is None:
        return scaled
    return call_with_gradient(add_beta, scaled, beta)


def _row_mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, axis=1, keepdims=True)
