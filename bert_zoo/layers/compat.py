"""Every private name of TensorFlow and Keras that the project uses, each with its reason.

When an upgrade of either library breaks one of them, this is the only file to mend.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.framework import op_callbacks, op_def_registry

INT8_CONVOLUTION = "_MklQuantizedConv2DWithBias"


def under_xla() -> bool:
    """Whether the code being traced will be compiled by XLA, and so needs shapes that do not depend on the data.

    TensorFlow has no public way to ask this.
    """
    return tf.__internal__.get_enclosing_xla_context() is not None


def tape_is_recording() -> bool:
    """Whether a `tf.GradientTape` is open. The public API can only ask a tape that the caller holds."""
    return record.could_possibly_record()


def record_gradient(outputs: Sequence[tf.Tensor], inputs: Sequence[tf.Tensor], gradient: Callable[..., Any]) -> None:
    """Tells the open tapes that `gradient` maps the gradients of `outputs` to those of `inputs`.

    The public way is `tf.custom_gradient`. In a graph, that adds every use to a global registry which is never
    cleared, so the graph and the weights that it has captured would stay in memory until the process ends.
    """

    def listed_gradients(*upstream: tf.Tensor) -> list[tf.Tensor]:
        return tf.nest.flatten(gradient(*upstream))

    record.record_operation("CustomGradient", list(outputs), list(inputs), listed_gradients)


@contextlib.contextmanager
def watching_ops(callback: Callable[..., None]) -> Iterator[None]:
    """Calls `callback(op_type, inputs, attributes, outputs, ...)` after each op that runs in this block.

    TensorFlow's public profiler counts operations only in graphs whose shapes are static, and ours are not.
    """
    op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)


def child_layers(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The layers directly inside `layer`. Keras makes that list public only for a `Model`."""
    return layer._flatten_layers(include_self=False, recursive=False)


def step_counter(optimizer: keras.optimizers.Optimizer) -> keras.Variable:
    """The variable that counts an optimizer's steps. The public `iterations` may be a value worked out from it."""
    return optimizer._iterations


def learning_rate_schedule(optimizer: keras.optimizers.Optimizer) -> keras.optimizers.schedules.LearningRateSchedule:
    """An optimizer's schedule. The public `learning_rate` gives only its value at the current step."""
    return optimizer._learning_rate


def variable_index(optimizer: keras.optimizers.Optimizer, variable: keras.Variable) -> int:
    """The place of `variable` in an optimizer's lists of moments. Keras's own optimizers find it this way."""
    return optimizer._get_variable_index(variable)


def sum_over_replicas(values: Any) -> Any:
    """Sums a structure of tensors over all replicas, with no gradient.

    The public `ReplicaContext.all_reduce` wraps this in `tf.custom_gradient`, whose entry in TensorFlow's global
    registry would keep the step's graph in memory until the process ends.
    """
    return tf.distribute.get_strategy().extended._replica_ctx_all_reduce(tf.distribute.ReduceOp.SUM, values)


def has_int8_convolution() -> bool:
    """Whether this TensorFlow was built with oneDNN, as that for x86 Linux is and that for macOS is not."""
    return op_def_registry.get(INT8_CONVOLUTION) is not None


def int8_convolution(**inputs: Any) -> tf.Tensor:
    """The sums of `tf.raw_ops.QuantizedConv2DWithBias` at stride 1, by oneDNN. Give its seven inputs in their order.

    TensorFlow turns the public op into this one, but only if the filter is a constant of the graph. It copies such
    constants many times as it loads a model. The filter may be a variable here, but must never change.
    """
    tensors = [tf.convert_to_tensor(value) for value in inputs.values()]
    value = tf.compat.v1.AttrValue
    attributes = {
        "Tinput": value(type=tensors[0].dtype.as_datatype_enum),
        "Tfilter": value(type=tensors[1].dtype.as_datatype_enum),
        "strides": value(list=value.ListValue(i=[1, 1, 1, 1])),
        "padding": value(s=b"VALID"),
        "_kernel": value(s=b"QuantizedMklOp"),
    }
    graph = tf.compat.v1.get_default_graph()
    return graph._create_op_internal(INT8_CONVOLUTION, tensors, name="convolution", attrs=attributes).outputs[0]
