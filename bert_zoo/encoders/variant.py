"""The hooks through which a variant differs from BERT."""

import importlib
from typing import NamedTuple

import keras
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.layers.attention import Attention
from bert_zoo.layers.base import ConfiguredLayer, dense, dense_of_activated
from bert_zoo.layers.block import Block
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Packing
from bert_zoo.settings.encoder import EncoderConfig


class BlockInputs(NamedTuple):
    """The two inputs of a block, each [T, N]."""

    residual: tf.Tensor  # what the attention's output is added to
    attention_input: tf.Tensor


class Variant(ConfiguredLayer):
    """Plain BERT. A subclass overrides some hooks, and owns the layers that only it needs.

    The hooks that make layers are called once, when the backbone is built. The others are called in every forward
    pass, on packed states [T, N]; `packing.unpack` gives [B, L, N] with zeros at padding.

    Args:
        config: The encoder's sizes and options.
    """

    # Whether position embeddings are added. Without them, the encoder takes texts of any length.
    absolute_positions = True
    # Whether the span and tagging heads read each token through the pooler.
    pooler_feeds_token_heads = False
    # Whether the variant's own weights are frozen along with the embeddings and the lower blocks.
    frozen_with_lower_blocks = False

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config, "variant")

    def block(self, index: int) -> keras.layers.Layer:
        """Makes the block at this depth. Its name must be `block_<index>`."""
        return Block(self.config, self.attention(index), maps=self, name=f"block_{index}")

    def attention(self, index: int) -> keras.layers.Layer:
        """Makes the attention layer of the block at this depth."""
        return Attention(self.config)

    def linear(self, inputs: int, units: int, name: str) -> keras.layers.Layer:
        """Makes one of a block's two feed-forward maps. If it is not a dense layer, override `activate_and_map` too."""
        return dense(self.config, inputs, units, name)

    def pooler(self) -> keras.layers.Layer:
        """Makes the layer between the last block and a classifier, from [..., N] to [..., N]."""
        width = self.config.hidden_size
        return dense(self.config, width, width, "pooler", activation=self.config.pooler_act)

    def after_embeddings(self, states: tf.Tensor, packing: Packing, drop: Dropout) -> tuple[tf.Tensor, Packing]:
        """The first block's input and its packing. The sequence may grow, so long as the original tokens stay first."""
        return states, packing

    def before_block(self, index: int, outputs: list[tf.Tensor], packing: Packing, drop: Dropout) -> BlockInputs:
        """A block's inputs. `outputs` holds the result of `after_embeddings`, and then each earlier block's."""
        return BlockInputs(outputs[-1], outputs[-1])

    def activate_and_map(self, layer: keras.layers.Layer, states: tf.Tensor) -> tf.Tensor:
        """`layer(activation(states))`, for a block's second feed-forward map."""
        return dense_of_activated(layer, self.config.hidden_act, states)

    def final_norm(self, states: tf.Tensor) -> tf.Tensor:
        """The encoder's output, from the last block's. BERT's blocks end in a norm, so it needs no other."""
        return states

    def warn_of_lossy_start(self, cause: str, remedy: str) -> None:
        """Says, if the weights come from a plain BERT, that no initial values make this encoder compute what it did."""
        if self.config.warm_start_from == "origin":
            message = "The %s encoder does not begin by computing what --model does, as %s. %s"
            log.warning(message, self.config.variant, cause, remedy)

    def require(self, condition: bool, need: str) -> None:
        """Refuses sizes or options that this variant cannot be built with. `need` completes "The encoder needs"."""
        if not condition:
            raise UserError(f"The {self.config.variant} encoder needs {need}. Change that with --set.")


def create(config: EncoderConfig) -> Variant:
    """An instance of the one Variant subclass that the module `encoders/<variant>.py` defines."""
    module = importlib.import_module(f"bert_zoo.encoders.{config.variant}")
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    (variant_class,) = (cls for cls in classes if issubclass(cls, Variant) and cls.__module__ == module.__name__)
    return variant_class(config)
