"""RNN: a bidirectional LSTM between the embeddings and the first block."""

import math

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.architecture import EncoderConfig
from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.layout import Layout
from bert_zoo.layers.parts import Part


class RNN(Variant):
    """Adds the LSTM's output to the embeddings, with no norm after the sum.

    The paper says only "LSTM". As in the author's code it is bidirectional, with N / 2 units each way.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.require(config.hidden_size % 2 == 0, "an even hidden_size")
        self.require(0 <= (config.options["rnn_dropout"] or 0) < 1, "an rnn_dropout from 0 to below 1")
        self.first = BiLSTM(config, "lstm_0")

    def after_embeddings(self, states: tf.Tensor, layout: Layout, drop: Dropout) -> tuple[tf.Tensor, Layout]:
        return states + self.first(states, layout=layout, drop=drop), layout


class BiLSTM(Part):
    """Keras's `Bidirectional(LSTM)` with a mask, on packed tokens.

    That layer would project padding too, one time step and one direction at a time. Here real tokens are
    projected in one product and both directions share a loop. Each weight is Keras's (gates i, f, g, o)
    with a leading axis: forward, then backward.
    """

    def __init__(self, config: EncoderConfig, name: str) -> None:
        super().__init__(config, name)
        width, units = config.hidden_size, config.hidden_size // 2
        limit = math.sqrt(6 / (3.5 * width))  # Glorot on the joint input and recurrent matrix

        def kernel(inputs: int, name: str) -> keras.Variable:
            return self.add_weight((2, inputs, 4 * units), keras.initializers.RandomUniform(-limit, limit), name=name)

        self.kernel = kernel(width, "kernel")
        self.recurrent_kernel = kernel(units, "recurrent_kernel")
        unit_forget_bias = np.tile(np.repeat([0.0, 1.0, 0.0, 0.0], units), (2, 1))
        self.bias = self.add_weight(
            (2, 4 * units), lambda shape, dtype: tf.constant(unit_forget_bias, dtype), name="bias"
        )

    def call(self, states: tf.Tensor, layout: Layout, drop: Dropout) -> tf.Tensor:
        """[T, N] to [T, N]."""
        rate = self.config.options["rnn_dropout"]
        rate = self.config.hidden_dropout_prob if rate is None else rate
        states = drop(states, rate)
        # Each token's place in each direction's time-major loop. Padding comes last in both, so it
        # never reaches a real token and the loop needs no mask.
        example, position = tf.unstack(layout.coordinates, 2, axis=1)
        length = tf.gather(tf.reduce_sum(tf.cast(layout.mask, tf.int32), axis=1), example)
        times = (position, tf.where(position < length, length - 1 - position, position))
        places = tf.stack([tf.stack([times[way], tf.fill(tf.shape(example), way), example], 1) for way in (0, 1)])
        gates = tf.stack([states @ self.kernel[way] + self.bias[way] for way in (0, 1)])
        gates = tf.scatter_nd(places, gates, [layout.length, 2, layout.batch, gates.shape[-1]])
        forward, backward = tf.unstack(tf.gather_nd(self._recur(gates), places), 2)
        return drop(tf.concat([forward, backward], axis=-1), rate)

    def _recur(self, gates: tf.Tensor) -> tf.Tensor:
        """Projected inputs [L, 2, B, 4U] to hidden states [L, 2, B, U]."""
        recurrent = tf.convert_to_tensor(self.recurrent_kernel)

        def step(state: tuple[tf.Tensor, tf.Tensor], projected: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            hidden, cell = state
            enter, forget, candidate, leave = tf.split(projected + hidden @ recurrent, 4, axis=-1)
            cell = tf.sigmoid(forget) * cell + tf.sigmoid(enter) * tf.tanh(candidate)
            return tf.sigmoid(leave) * tf.tanh(cell), cell

        zeros = tf.zeros([2, tf.shape(gates)[2], recurrent.shape[1]], gates.dtype)
        return tf.scan(step, gates, (zeros, zeros))[0]
