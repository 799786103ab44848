"""The Transformer block, in BERT's post-norm form and in ModernBERT's pre-norm form."""

import math
from typing import Protocol

import keras
import tensorflow as tf

from bert_zoo.layers.base import ConfiguredLayer, dense, dense_of_activated, norm
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Queries
from bert_zoo.settings.encoder import EncoderConfig


class FeedForwardMaps(Protocol):
    """Makes and applies the two maps of a feed-forward network. An encoder's `Variant` does this for its blocks."""

    def linear(self, inputs: int, units: int, name: str) -> keras.layers.Layer: ...

    def activate_and_map(self, layer: keras.layers.Layer, states: tf.Tensor) -> tf.Tensor: ...


class Block(ConfiguredLayer):
    """BERT's block:

        y = norm(x + attention(x))
        output = norm(y + contract(activation(expand(y))))

    Args:
        config: The encoder's sizes and options.
        attention: The block's attention layer.
        maps: Makes `expand` and `contract`.
        name: The block's part of the names under which its weights are stored.
    """

    def __init__(self, config: EncoderConfig, attention: keras.layers.Layer, maps: FeedForwardMaps, name: str) -> None:
        super().__init__(config, name)
        self.attention = attention
        self.attention_output = dense(config, config.hidden_size, config.hidden_size, "attention_output")
        self.attention_norm = norm(config, "attention_norm")
        self.expand = maps.linear(config.hidden_size, config.intermediate_size, "expand")
        self.contract = maps.linear(config.intermediate_size, config.hidden_size, "contract")
        self.output_norm = norm(config, "output_norm")
        # Only the method is kept. Keras would take the weights of a layer in an attribute for this block's own.
        self._activate_and_map = maps.activate_and_map

    def call(self, residual: tf.Tensor, attention_input: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        """Two inputs [T, N], which are the same x in most encoders, to the queries' outputs [R, N]."""
        rate = self.config.hidden_dropout_prob
        attended = self.attention_output(self.attention(attention_input, queries=queries, drop=drop))
        states = self.attention_norm(queries.take(residual) + drop(attended, rate))
        transformed = self._activate_and_map(self.contract, self.expand(states))
        return self.output_norm(states + drop(transformed, rate))


class PreNormBlock(ConfiguredLayer):
    """ModernBERT's block, with a gated feed-forward network:

        y = x + attention(norm(x))
        z = norm(y)
        output = y + contract(activation(expand(z)) * gate(z))

    Args:
        config: The encoder's sizes and options.
        attention: The block's attention layer.
        name: The block's part of the names under which its weights are stored.
        normalize_input: Whether there is a norm before the attention.
    """

    def __init__(self, config: EncoderConfig, attention: keras.layers.Layer, name: str, normalize_input: bool) -> None:
        super().__init__(config, name)
        width, inner = config.hidden_size, config.intermediate_size
        # Every block adds two terms to one running sum. They start small, so that its size does not grow with depth.
        term_scale = 1 / math.sqrt(2 * config.num_hidden_layers)
        self.attention_norm = norm(config, "attention_norm") if normalize_input else None
        self.attention = attention
        self.attention_output = dense(config, width, width, "attention_output", initial_scale=term_scale)
        self.feed_forward_norm = norm(config, "feed_forward_norm")
        self.expand = dense(config, width, inner, "expand")
        self.gate = dense(config, width, inner, "gate")
        self.contract = dense(config, inner, width, "contract", initial_scale=term_scale)

    def call(self, residual: tf.Tensor, attention_input: tf.Tensor, queries: Queries, drop: Dropout) -> tf.Tensor:
        """Two inputs [T, N], which are the same x in most encoders, to the queries' outputs [R, N]."""
        rate = self.config.hidden_dropout_prob
        if self.attention_norm is not None:
            attention_input = self.attention_norm(attention_input)
        attended = self.attention_output(self.attention(attention_input, queries=queries, drop=drop))
        states = queries.take(residual) + drop(attended, rate)
        normed = self.feed_forward_norm(states)
        transformed = dense_of_activated(self.contract, self.config.hidden_act, self.expand(normed), self.gate(normed))
        return states + drop(transformed, rate)
