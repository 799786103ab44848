"""The hooks through which a variant differs from BERT."""

import importlib

import keras
import tensorflow as tf

from bert_zoo.architecture import EncoderConfig
from bert_zoo.errors import UserError
from bert_zoo.layers.attention import Attention
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.layout import Layout
from bert_zoo.layers.parts import Part, dense


class Variant(Part):
    """Plain BERT. A subclass overrides some hooks and owns the layers that only it needs.

    States are packed, [T, N]; `layout.unpack` gives [B, L, N] with zeros at padding.
    """

    absolute_positions = True

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config, "variant")

    def after_embeddings(self, states: tf.Tensor, layout: Layout, drop: Dropout) -> tuple[tf.Tensor, Layout]:
        """The stack's input. The sequence may grow, so long as the original tokens stay first."""
        return states, layout

    def before_block(
        self, index: int, outputs: list[tf.Tensor], layout: Layout, drop: Dropout
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """A block's residual input and attention input, from the stack's input and all earlier outputs."""
        return outputs[-1], outputs[-1]

    def attention(self, index: int) -> keras.layers.Layer:
        """A new attention layer for a block."""
        return Attention(self.config)

    def linear(self, inputs: int, units: int, name: str) -> keras.layers.Layer:
        """A new feed-forward map for a block."""
        return dense(self.config, inputs, units, name)

    def require(self, condition: bool, need: str) -> None:
        """Refuses sizes or options that this variant cannot be built with."""
        if not condition:
            raise UserError(f"The {self.config.variant} encoder needs {need}. Change that with --set.")


def create(config: EncoderConfig) -> Variant:
    """An instance of the one Variant subclass that the module `encoders/<variant>.py` defines."""
    module = importlib.import_module(f"bert_zoo.encoders.{config.variant}")
    (variant,) = (
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Variant) and value.__module__ == module.__name__
    )
    return variant(config)
