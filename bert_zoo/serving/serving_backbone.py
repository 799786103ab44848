"""A backbone as an export runs it: with layers that are quicker, but cannot be trained."""

from collections.abc import Callable
from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.layers.attention import Attention
from bert_zoo.layers.base import Norm
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.embeddings import Embeddings
from bert_zoo.layers.packing import Queries
from bert_zoo.serving import onednn
from bert_zoo.serving.int8 import Int8Dense, Int8Words

Original = TypeVar("Original")
MakeDense = Callable[[np.ndarray, np.ndarray | None], Callable[[tf.Tensor], tf.Tensor]]

# In float32, the last bit of a softmax depends on a row's padding, and that of a square root on its place in the batch.
# Rounding to 8 bits would magnify that bit to as much as 0.01 in a probability, so an int8 export takes both in this.
_STEADY = tf.float64


def of(backbone: Backbone, in_int8: bool) -> Backbone:
    """A copy of `backbone` for tracing an export. It shares the weights that it leaves as they are.

    In int8, it must be called inside `onednn.Detector.run`.

    Args:
        backbone: The trained encoder, which is not changed.
        in_int8: Whether the word table and the blocks' dense layers are rounded to 8 bits.
    """
    make_dense: MakeDense = Int8Dense if in_int8 else _FloatDense
    blocks = []
    for block in backbone.blocks:
        attention = _steady_attention(block.attention) if in_int8 else block.attention
        # A classifier's last block has one query for each example, so its keys and values are better left apart.
        if type(block.attention) is Attention and block is not backbone.blocks[-1]:
            attention = _JoinedAttention(attention, make_dense)
        elif in_int8:
            attention = copy_with(attention, single_query_shortcut=False, **_dense_layers(attention, make_dense))
        norms = _steady_norms(block) if in_int8 else {}
        blocks.append(copy_with(block, attention=attention, **norms, **_dense_layers(block, make_dense)))
    embeddings = _Int8Embeddings.of(backbone.embeddings) if in_int8 else backbone.embeddings
    return copy_with(backbone, embeddings=embeddings, blocks=blocks)


def copy_with(original: Original, as_class: type | None = None, **attributes: Any) -> Original:
    """A shallow copy with some attributes replaced. `copy.copy` would save and reload a Keras layer's weights."""
    copy: Original = object.__new__(as_class or type(original))
    vars(copy).update(vars(original), **attributes)
    return copy


def _dense_layers(parent: keras.layers.Layer, make_dense: MakeDense) -> dict[str, Any]:
    """A replacement for each plain dense layer that is an attribute of `parent`, by the attribute's name."""
    return {
        name: make_dense(*_kernel_and_bias(layer))
        for name, layer in vars(parent).items()
        if isinstance(layer, keras.layers.Dense) and layer.activation is keras.activations.linear
    }


def _steady_norms(parent: keras.layers.Layer) -> dict[str, Norm]:
    """The same for each norm."""
    return {
        name: copy_with(layer, root_dtype=_STEADY) for name, layer in vars(parent).items() if isinstance(layer, Norm)
    }


def _steady_attention(attention: Attention) -> Attention:
    return copy_with(attention, softmax_dtype=_STEADY, multiply=_steady_product)


def _steady_product(first: tf.Tensor, second: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    """Without oneDNN, the last bit of a product depends on the padding too."""

    def product(dtype: tf.DType) -> tf.Tensor:
        return tf.cast(tf.matmul(tf.cast(first, dtype), tf.cast(second, dtype), transpose_b=transpose_b), tf.float32)

    return onednn.either(lambda: product(tf.float32), lambda: product(_STEADY))


def _kernel_and_bias(layer: keras.layers.Dense) -> tuple[np.ndarray, np.ndarray | None]:
    return layer.kernel.numpy(), layer.bias.numpy() if layer.use_bias else None


class _FloatDense:
    """`states @ kernel + bias`, from [T, I] to [T, N], in the type of `states`.

    The kernel stays a variable: as a constant it is faster for one row, but a server then needs ten times the memory to
    load it. The bias is negated and subtracted, or a server would fuse it with the product into a slower op.
    """

    def __init__(self, kernel: np.ndarray, bias: np.ndarray | None) -> None:
        self._kernel = tf.Variable(kernel, trainable=False)
        self._negated_bias = None if bias is None else tf.Variable(-bias, trainable=False)

    def __call__(self, states: tf.Tensor) -> tf.Tensor:
        outputs = tf.matmul(states, tf.cast(self._kernel, states.dtype))
        return outputs if self._negated_bias is None else outputs - tf.cast(self._negated_bias, states.dtype)


class _JoinedAttention:
    """Plain attention from every token, with one product for the queries, keys and values in place of three."""

    def __init__(self, attention: Attention, make_dense: MakeDense) -> None:
        self._attention = attention
        layers = (attention.query, attention.key, attention.value)
        kernels, biases = zip(*map(_kernel_and_bias, layers), strict=True)
        scales = np.ones(3 * attention.width, np.float32)
        scales[: attention.width] = attention.query_scale
        bias = np.concatenate(biases) * scales if attention.query.use_bias else None
        self._project = make_dense(np.concatenate(kernels, axis=1) * scales, bias)

    def __call__(self, states: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        """All tokens' states [T, N] to their outputs [T, H * d]."""
        attention, packing = self._attention, queries.keys
        all_heads = packing.split_heads(self._project(states), 3 * attention.heads)  # [B, 3H, L, d]
        query, key, value = tf.split(all_heads, 3, axis=1)
        return attention.attend_by_head(query, key, value, queries, drop)


class _Int8Embeddings(Embeddings):
    """The embeddings, with `words` as `Int8Words`."""

    @classmethod
    def of(cls, embeddings: Embeddings) -> Embeddings:
        return copy_with(
            embeddings, as_class=cls, words=Int8Words(embeddings.words.numpy()), **_steady_norms(embeddings)
        )

    def word_table(self) -> Any:
        return self.words

    def _word_vectors(self, ids: tf.Tensor, words: Any) -> tf.Tensor:
        return self.words.rows(ids)
