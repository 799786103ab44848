"""Counts the multiplications and additions of matrix products, which are nearly all of a step's arithmetic."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from bert_zoo.layers import compat


def count(compute: Callable[[], Any]) -> int:
    """Runs `compute` eagerly and watches its ops, so any encoder is counted at the shapes that it really has."""
    counts = []

    def watch(op: str, inputs: Any, attributes: Sequence[Any], outputs: Any, *_: Any, **__: Any) -> None:
        flat = attributes or ()  # a name, its value, the next name, and so on
        named_attributes = dict(zip(flat[::2], flat[1::2], strict=True))
        counts.append(2 * _multiplications(tf.compat.as_str(op), inputs, named_attributes, outputs))

    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        with compat.watching_ops(watch):
            compute()
    finally:
        tf.config.run_functions_eagerly(was_eager)
    return sum(counts)


def _multiplications(
    op: str, inputs: Sequence[tf.Tensor], attributes: dict[str, Any], outputs: Sequence[tf.Tensor]
) -> int:
    if op == "Einsum":
        input_terms = tf.compat.as_str(attributes["equation"]).partition("->")[0].split(",")
        size_by_letter: dict[str, int] = {}
        for letters, tensor in zip(input_terms, inputs, strict=True):
            size_by_letter.update(zip(letters, tensor.shape, strict=True))
        return math.prod(size_by_letter.values())
    if "MatMul" in op:
        is_transposed = attributes.get("transpose_a") or attributes.get("adj_x")
        inner_size = inputs[0].shape[-2 if is_transposed else -1]
        return math.prod(outputs[0].shape) * inner_size
    return 0


def of_step(model: keras.Model, batch: Any) -> int:
    """The count for a forward and a backward pass. No weight changes, but dropout's seed moves on."""
    return count(lambda: model.gradients(model.add_loss_weights(batch)))
