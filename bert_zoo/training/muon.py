"""Muon (Jordan et al. 2024), an optimizer that makes the update of each weight matrix nearly orthogonal."""

import collections
import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from bert_zoo.layers import compat
from bert_zoo.layers.base import assign_here
from bert_zoo.training.optimizer import BertAdam

_MOMENTUM = 0.95
_ITERATIONS = 5
_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # of the polynomial that each iteration applies to the singular values
_TYPICAL_ADAM_STEP = 0.2  # as a share of the learning rate


class Muon(BertAdam):
    """Muon for the matrices of dense layers, and `BertAdam` for embeddings, biases, norms and all other weights.

    A matrix's update is scaled to the size of Adam's (Liu et al. 2025), so that both take one learning rate. Its
    momentum is kept as Adam's first moment, so a checkpoint has the same form under either optimizer.
    """

    def apply_summed(
        self, gradients: Sequence[tf.Tensor], variables: Sequence[keras.Variable], skip: Any, factor: Any = 1.0
    ) -> None:
        gradients_for_adam, variables_for_adam = [], []
        matrices_by_shape = collections.defaultdict(list)
        for gradient, variable in zip(gradients, variables, strict=True):
            if variable.name == "kernel" and variable.ndim == 2:
                direction = self._with_momentum(gradient * factor, variable, skip)
                matrices_by_shape[tuple(variable.shape)].append((variable, direction))
            else:
                gradients_for_adam.append(gradient)
                variables_for_adam.append(variable)

        learning_rate = (1 - tf.cast(skip, tf.float32)) * self.learning_rate
        for shape, matrices in matrices_by_shape.items():  # one product for many matrices is faster than one for each
            weights, directions = zip(*matrices, strict=True)
            updates = orthogonalized(tf.stack(directions)) * (_TYPICAL_ADAM_STEP * math.sqrt(max(shape)))
            for weight, update in zip(weights, tf.unstack(updates, len(weights)), strict=True):
                assign_here(weight.value, weight.value - learning_rate * (update + self.decay_rate * weight.value))
        super().apply_summed(gradients_for_adam, variables_for_adam, skip, factor)  # which also counts the step

    def _with_momentum(self, gradient: tf.Tensor, variable: keras.Variable, skip: Any) -> tf.Tensor:
        """Adds the gradient to the weight's momentum, and returns Nesterov's mix of the two."""
        stored = self.first_moments[compat.variable_index(self, variable)].value
        momentum = tf.where(skip, 1.0, _MOMENTUM) * stored + gradient
        assign_here(stored, momentum)
        return gradient + _MOMENTUM * momentum


def orthogonalized(matrices: tf.Tensor) -> tf.Tensor:
    """Brings the singular values of `matrices` [K, rows, columns] close to 1, by Newton and Schulz's iteration."""
    _, rows, columns = matrices.shape
    if rows > columns:  # the work grows with the square of the rows
        return tf.linalg.matrix_transpose(orthogonalized(tf.linalg.matrix_transpose(matrices)))
    linear, cubic, quintic = _COEFFICIENTS
    matrices /= tf.maximum(tf.norm(matrices, axis=(1, 2), keepdims=True), 1e-7)
    for _ in range(_ITERATIONS):
        gram = tf.matmul(matrices, matrices, transpose_b=True)
        matrices = linear * matrices + (cubic * gram + quintic * gram @ gram) @ matrices
    return matrices
