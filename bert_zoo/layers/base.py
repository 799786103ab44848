"""BERT's dense layer, norm and activations, and the fixed names under which weights are stored."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator

import keras
import tensorflow as tf

from bert_zoo.layers import compat, custom_gradients
from bert_zoo.settings.encoder import EncoderConfig

# A layer whose name starts with this is saved in checkpoints, but not in the model folder.
TRAINING_STATE = "training_state"

_is_blank = contextvars.ContextVar("is_blank", default=False)

ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "gelu": custom_gradients.gelu,
    "gelu_exact": functools.partial(custom_gradients.gelu, exact=True),
    "relu": tf.nn.relu,
    "tanh": tf.tanh,
    "linear": tf.identity,
}


class ConfiguredLayer(keras.layers.Layer):
    """A layer that makes its weights in `__init__`, since the config fixes every size.

    Args:
        config: The encoder's sizes and options.
        name: The layer's part of the names under which its weights are stored.
    """

    def __init__(self, config: EncoderConfig, name: str) -> None:
        super().__init__(name=name)
        self.config = config
        self.built = True


def initializer(config: EncoderConfig, scale: float = 1.0) -> keras.Initializer:
    """BERT's truncated normal. Call this for each weight: a Keras initializer that is reused repeats its draws."""
    normal = keras.initializers.TruncatedNormal(stddev=config.initializer_range * scale)
    # That has taken a seed either way, so the weights that are drawn later do not depend on `left_blank`.
    return keras.initializers.Zeros() if _is_blank.get() else normal


@contextlib.contextmanager
def left_blank(is_blank: bool) -> Iterator[None]:
    """If `is_blank`, `initializer` gives zeros in this block. Drawing BERT-base's weights takes seconds."""
    token = _is_blank.set(is_blank)
    try:
        yield
    finally:
        _is_blank.reset(token)


def dense(
    config: EncoderConfig,
    inputs: int,
    units: int,
    name: str,
    *,
    use_bias: bool | None = None,
    activation: str = "linear",
    initial_scale: float = 1.0,
    starts_as_identity: bool = False,
) -> keras.layers.Dense:
    """A Keras dense layer from [..., inputs] to [..., units], with its weights already made.

    Args:
        use_bias: By default, as the config says.
        activation: A key of `ACTIVATIONS`.
        initial_scale: Multiplies the standard deviation of the kernel's initial values.
        starts_as_identity: Whether it begins by passing on its first `units` inputs, and ignoring the others.
    """
    layer = keras.layers.Dense(
        units,
        activation=None if activation == "linear" else ACTIVATIONS[activation],
        use_bias=config.use_bias if use_bias is None else use_bias,
        kernel_initializer="identity" if starts_as_identity else initializer(config, initial_scale),
        name=name,
    )
    layer.build((None, inputs))
    return layer


def dense_of_activated(
    layer: keras.layers.Dense, activation: str, states: tf.Tensor, gate: tf.Tensor | None = None
) -> tf.Tensor:
    """`layer(activation(states))`, or `layer(activation(states) * gate)`, from [T, I] to [T, N].

    These are the widest values in a block. With GELU, the backward pass recomputes them instead of storing them.
    """
    has_float_kernel = isinstance(layer, keras.layers.Dense) and not layer.quantization_mode
    if activation not in ("gelu", "gelu_exact") or not has_float_kernel:
        activated = ACTIVATIONS[activation](states)
        return layer(activated if gate is None else activated * gate)
    exact = activation == "gelu_exact"
    kernel = tf.cast(tf.convert_to_tensor(layer.kernel), states.dtype)
    if gate is None:
        outputs = custom_gradients.gelu_matmul(states, kernel, exact)
    else:
        outputs = custom_gradients.gated_gelu_matmul(states, gate, kernel, exact)
    if layer.use_bias:
        outputs = tf.nn.bias_add(outputs, tf.cast(tf.convert_to_tensor(layer.bias), states.dtype))
    return outputs


class Norm(keras.layers.LayerNormalization):
    """Keras's layer normalization over the last axis, with a faster gradient. It always computes in float32."""

    root_dtype = tf.float32

    def call(self, states: tf.Tensor) -> tf.Tensor:
        if states.shape.rank == 2:
            return self._normalize_rows(states)
        rows = tf.reshape(states, [-1, states.shape[-1]])
        return tf.reshape(self._normalize_rows(rows), tf.shape(states))

    def _normalize_rows(self, rows: tf.Tensor) -> tf.Tensor:
        gamma = tf.convert_to_tensor(self.gamma)
        beta = tf.convert_to_tensor(self.beta) if self.center else None
        normalized = custom_gradients.layer_norm(tf.cast(rows, tf.float32), gamma, beta, self.epsilon, self.root_dtype)
        return tf.cast(normalized, self.compute_dtype)


def norm(config: EncoderConfig, name: str, width: int | None = None) -> Norm:
    """A layer normalization of `width` features, by default the hidden size, with its weights already made."""
    layer = Norm(epsilon=config.layer_norm_eps, center=config.use_bias, name=name)
    layer.build((None, width or config.hidden_size))
    return layer


def assign_here(variable: tf.Variable, value: tf.Tensor) -> None:
    """Sets this replica's copy of a variable, without waiting for other replicas. All must compute the same value."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)


def _stored_name(layer: keras.layers.Layer) -> str:
    """A layer's `name`, unless users may choose that and the layer has a fixed `stored_name` beside it."""
    return getattr(layer, "stored_name", layer.name)


def named_layers(layer: keras.layers.Layer) -> dict[str, keras.layers.Layer]:
    """Every layer inside `layer` by its path, such as `block_0/attention`. A parent comes before its children."""
    named = {}
    for child in compat.child_layers(layer):
        named[_stored_name(child)] = child
        for path, descendant in named_layers(child).items():
            named[f"{_stored_name(child)}/{path}"] = descendant
    return named


def named_weights(layer: keras.layers.Layer) -> dict[str, keras.Variable]:
    """A layer's weights by stored name: the `name=` of each layer on the way down, then the weight's.

    Class and attribute names play no part, so renaming them does not change a model folder.
    """
    named: dict[str, keras.Variable] = {}
    for child in compat.child_layers(layer):
        for name, weight in named_weights(child).items():
            named[f"{_stored_name(child)}/{name}"] = weight
    in_children = {id(weight) for weight in named.values()}
    for weight in layer.weights:
        if id(weight) not in in_children:
            named[weight.name] = weight
    if len(named) != len(layer.weights):
        raise ValueError(f"Two layers or weights inside '{layer.name}' share a name.")
    return named


def stored_weights(layer: keras.layers.Layer) -> dict[str, keras.Variable]:
    """The named weights that belong in a model folder: all but those of `TRAINING_STATE` layers."""
    return {name: weight for name, weight in named_weights(layer).items() if not name.startswith(TRAINING_STATE)}
