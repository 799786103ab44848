"""RNN: a bidirectional LSTM between the embeddings and the first block."""

import functools
import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.encoders.variant import Variant
from bert_zoo.layers import compat, lstm
from bert_zoo.layers.base import ConfiguredLayer
from bert_zoo.layers.custom_gradients import linear_map
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Packing
from bert_zoo.settings.encoder import EncoderConfig


class RNN(Variant):
    """Adds the LSTM's output to the embeddings, with no norm after the sum.

    The paper says only "LSTM". As in the author's code it is bidirectional, with N / 2 units each way.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.require(config.hidden_size % 2 == 0, "an even hidden_size")
        self.require(0 <= (config.options["rnn_dropout"] or 0) < 1, "an rnn_dropout from 0 to below 1")
        self.first = BiLSTM(config, "lstm_0")

    def after_embeddings(self, states: tf.Tensor, packing: Packing, drop: Dropout) -> tuple[tf.Tensor, Packing]:
        return states + self.first(states, packing=packing, drop=drop), packing


class BiLSTM(ConfiguredLayer):
    """Keras's `Bidirectional(LSTM)` with a mask, on packed tokens, with U = N / 2 units each way.

    Keras's layer would project padding too, one time step and one direction at a time. Here real tokens are
    projected in one product, and both directions share a loop. Each weight is Keras's with a leading axis for the
    direction: forward, then backward.

    In a warm start, the candidate's part of the input kernel begins at zero. The cell and the output then stay zero,
    while the gates stand partly open, so that this part has a gradient from the first step.
    """

    def __init__(self, config: EncoderConfig, name: str) -> None:
        super().__init__(config, name)
        width = config.hidden_size
        units = width // 2
        limit = math.sqrt(6 / (3.5 * width))  # Glorot's, for the input and recurrent kernels as one [N + U, 4U] matrix

        def kernel(inputs: int, name: str, zero_candidate: bool = False) -> keras.Variable:
            uniform = keras.initializers.RandomUniform(-limit, limit)

            def without_candidate(shape: Sequence[int], dtype: str) -> tf.Tensor:
                return uniform(shape, dtype) * tf.constant(np.repeat([1.0, 1.0, 0.0, 1.0], units), dtype)

            return self.add_weight((2, inputs, 4 * units), without_candidate if zero_candidate else uniform, name=name)

        def open_forget_gate(shape: Sequence[int], dtype: str) -> tf.Tensor:
            one_direction = np.repeat([0.0, 1.0, 0.0, 0.0], units)
            return tf.constant(np.stack([one_direction, one_direction]), dtype)

        self.kernel = kernel(width, "kernel", zero_candidate=config.is_warm_start)
        self.recurrent_kernel = kernel(units, "recurrent_kernel")
        self.bias = self.add_weight((2, 4 * units), open_forget_gate, name="bias")

    def call(self, states: tf.Tensor, packing: Packing, drop: Dropout) -> tf.Tensor:
        """[T, N] to [T, N]: the forward direction's output, then the backward one's."""
        rate = self.config.options["rnn_dropout"]
        if rate is None:
            rate = self.config.hidden_dropout_prob
        if packing.static:
            run = self._run_padded
        elif _is_training_graph_on_gpu():
            run = self._run_cudnn
        else:
            run = self._run_packed
        by_direction = run(drop(states, rate), packing)
        return drop(tf.concat(by_direction, axis=-1), rate)

    def _project(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Each direction's inputs [T, N] to its gates [T, 4U]."""
        kernels = tf.unstack(tf.convert_to_tensor(self.kernel))
        biases = tf.unstack(tf.convert_to_tensor(self.bias))
        return [tf.nn.bias_add(inputs[direction] @ kernels[direction], biases[direction]) for direction in (0, 1)]

    def _run_packed(self, states: tf.Tensor, packing: Packing) -> list[tf.Tensor]:
        """Each direction's output [T, U], with the tokens put in the order that `lstm.packed` needs, and back."""
        lengths = packing.lengths()
        longest_first = tf.argsort(lengths, direction="DESCENDING", stable=True)
        running = tf.cast(tf.transpose(tf.sequence_mask(tf.gather(lengths, longest_first))), tf.int32)  # [L, B]
        time, rank = tf.unstack(tf.cast(tf.where(running), tf.int32), 2, axis=1)  # each [T]
        example = tf.gather(longest_first, rank)
        end_row = tf.gather(tf.cumsum(lengths), example)
        start_row = end_row - tf.gather(lengths, example)
        orders = [_Permutation(start_row + time), _Permutation(end_row - 1 - time)]

        gates = self._project([order.apply(states) for order in orders])
        outputs = lstm.packed(gates, tf.convert_to_tensor(self.recurrent_kernel), tf.reduce_sum(running, axis=1))
        return [order.undo(output) for order, output in zip(orders, tf.unstack(outputs, 2, axis=1), strict=True)]

    def _run_cudnn(self, states: tf.Tensor, packing: Packing) -> list[tf.Tensor]:
        """Each direction's output [T, U], from one call of cuDNN for each."""
        lengths = packing.lengths()
        example = packing.coordinates[:, 0]
        forward_time = tf.range(tf.size(example)) - tf.gather(tf.cumsum(lengths, exclusive=True), example)
        backward_time = tf.gather(lengths, example) - 1 - forward_time
        weights = [tf.convert_to_tensor(weight) for weight in (self.kernel, self.recurrent_kernel, self.bias)]

        outputs = []
        for direction, time in enumerate((forward_time, backward_time)):
            places = tf.stack([time, example], axis=1)  # [T, 2]
            by_time = tf.scatter_nd(places, states, [packing.length, packing.batch, states.shape[-1]])
            hidden = lstm.by_cudnn(by_time, lengths, *(weight[direction] for weight in weights))
            outputs.append(tf.gather_nd(hidden, places))
        return outputs

    def _run_padded(self, states: tf.Tensor, packing: Packing) -> list[tf.Tensor]:
        """Each direction's output [T, U], at the fixed shapes that XLA needs."""
        example, position = tf.unstack(packing.coordinates, 2, axis=1)
        length = tf.gather(packing.lengths(), example)
        # Padding comes last in both directions, so it never reaches a real token, and the loop needs no mask.
        backward_time = tf.where(position < length, length - 1 - position, position)
        forward_places = tf.stack([position, tf.zeros_like(example), example], axis=1)
        backward_places = tf.stack([backward_time, tf.ones_like(example), example], axis=1)
        places = tf.stack([forward_places, backward_places])  # [2, T, 3]: time, direction and example

        gates = tf.stack(self._project([states, states]))
        by_time = tf.scatter_nd(places, gates, [packing.length, 2, packing.batch, gates.shape[-1]])
        outputs = lstm.padded(by_time, tf.convert_to_tensor(self.recurrent_kernel))
        return tf.unstack(tf.gather_nd(outputs, places), 2)


def _is_training_graph_on_gpu() -> bool:
    """Only such a graph may hold cuDNN's op. An export must run anywhere, and FLOPs are counted op by op, eagerly."""
    return compat.tape_is_recording() and not tf.executing_eagerly() and bool(tf.config.get_visible_devices("GPU"))


class _Permutation:
    """Puts the rows of a matrix in the given `order`, [T], and back. The gradients are gathers too."""

    def __init__(self, order: tf.Tensor) -> None:
        self._reorder = functools.partial(tf.gather, indices=order)
        self._restore = functools.partial(tf.gather, indices=tf.math.invert_permutation(order))

    def apply(self, rows: tf.Tensor) -> tf.Tensor:
        return linear_map(rows, forward=self._reorder, adjoint=self._restore)

    def undo(self, rows: tf.Tensor) -> tf.Tensor:
        return linear_map(rows, forward=self._restore, adjoint=self._reorder)
