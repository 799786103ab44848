"""The recurrence of an LSTM with U units, with both directions in one loop.

Except for cuDNN, inputs come already projected, as the four gates in Keras's order: input, forget, candidate, output.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from bert_zoo.layers.custom_gradients import WithGradient, call_with_gradient


class _State(NamedTuple):
    """What one time step hands to the next, or the gradients of those values."""

    hidden: tf.Tensor
    cell: tf.Tensor


class _Activations(NamedTuple):
    """What the gradient of one time step needs: as tensors, or as a `tf.TensorArray` of each over all steps."""

    input_gate: Any
    forget_gate: Any
    candidate: Any
    output_gate: Any
    previous_cell: Any
    squashed_cell: Any


class _History(NamedTuple):
    """What the packed recurrence records at every time step."""

    outputs: tf.TensorArray
    previous_hidden: list[tf.TensorArray]  # one for each direction
    activations: _Activations


def _cell(gates: tf.Tensor, previous_cell: tf.Tensor) -> tuple[_State, _Activations]:
    """One time step, from the gates before their activations, [..., 4U], and the previous cell, [..., U]."""
    input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=-1)
    input_gate = tf.sigmoid(input_gate)
    forget_gate = tf.sigmoid(forget_gate)
    candidate = tf.tanh(candidate)
    output_gate = tf.sigmoid(output_gate)
    cell = forget_gate * previous_cell + input_gate * candidate
    squashed_cell = tf.tanh(cell)
    activations = _Activations(input_gate, forget_gate, candidate, output_gate, previous_cell, squashed_cell)
    return _State(output_gate * squashed_cell, cell), activations


def _cell_gradient(upstream: _State, saved: _Activations) -> tuple[tf.Tensor, tf.Tensor]:
    """From the gradient of the state that `_cell` returned to the gradients of its gates and its previous cell."""
    through_sigmoid, through_tanh = tf.raw_ops.SigmoidGrad, tf.raw_ops.TanhGrad
    grad_cell = upstream.cell + through_tanh(y=saved.squashed_cell, dy=upstream.hidden * saved.output_gate)
    grad_gates = [
        through_sigmoid(y=saved.input_gate, dy=grad_cell * saved.candidate),
        through_sigmoid(y=saved.forget_gate, dy=grad_cell * saved.previous_cell),
        through_tanh(y=saved.candidate, dy=grad_cell * saved.input_gate),
        through_sigmoid(y=saved.output_gate, dy=upstream.hidden * saved.squashed_cell),
    ]
    return tf.concat(grad_gates, axis=-1), grad_cell * saved.forget_gate


def padded(gates: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """The recurrence at the fixed shapes that XLA needs.

    Args:
        gates: [L, 2, B, 4U], the projected inputs by time and direction.
        kernel: [2, U, 4U], each direction's recurrent kernel.

    Returns:
        The hidden states, [L, 2, B, U].
    """

    def forward(gates: tf.Tensor, kernel: tf.Tensor) -> WithGradient:
        zeros = tf.zeros([2, tf.shape(gates)[2], kernel.shape[1]], gates.dtype)

        def step(state: _State, inputs: tf.Tensor) -> tuple[_State, Any]:
            state, activations = _cell(inputs + state.hidden @ kernel, state.cell)
            return state, (state.hidden, activations)

        def step_back(grad_state: _State, inputs: tuple[tf.Tensor, _Activations]) -> tuple[_State, tf.Tensor]:
            upstream, saved = inputs
            grad_gates, grad_cell = _cell_gradient(_State(grad_state.hidden + upstream, grad_state.cell), saved)
            return _State(tf.matmul(grad_gates, kernel, transpose_b=True), grad_cell), grad_gates

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            grad_gates = _scan(step_back, _State(zeros, zeros), (upstream, activations), backwards=True)
            return grad_gates, tf.einsum("ldbu,ldbg->dug", hidden[:-1], grad_gates[1:])

        hidden, activations = _scan(step, _State(zeros, zeros), gates)
        return hidden, gradient

    return call_with_gradient(forward, gates, kernel)


def _scan(
    step: Callable[[_State, Any], tuple[_State, Any]], state: _State, inputs: Any, backwards: bool = False
) -> Any:
    """Repeats `state, outputs = step(state, inputs[time])`, and stacks the outputs by time.

    XLA can count this loop's rounds beforehand. It cannot count those of `tf.scan` or of its gradient, and a GPU then
    waits for its host in every round.
    """
    length = tf.shape(tf.nest.flatten(inputs)[0])[0]

    def inputs_at(time: int | tf.Tensor) -> Any:
        return tf.nest.map_structure(lambda values: tf.gather(values, time), inputs)

    def one_round(done: tf.Tensor, state: _State, arrays: Any) -> tuple[tf.Tensor, _State, Any]:
        time = length - 1 - done if backwards else done
        state, outputs = step(state, inputs_at(time))
        return done + 1, state, _write(arrays, time, outputs)

    _, example = step(state, inputs_at(0))  # only for its shapes
    empty = tf.nest.map_structure(lambda each: tf.TensorArray(each.dtype, length, element_shape=each.shape), example)
    _, _, arrays = tf.while_loop(lambda done, *_: done < length, one_round, (0, state, empty))
    return tf.nest.map_structure(lambda array: array.stack(), arrays)


def by_cudnn(
    inputs: tf.Tensor, lengths: tf.Tensor, kernel: tf.Tensor, recurrent_kernel: tf.Tensor, bias: tf.Tensor
) -> tf.Tensor:
    """One direction of the LSTM, with its projection, by NVIDIA's kernel. It runs only on a GPU, and not under XLA.

    Args:
        inputs: [L, B, N], with each example's padding last.
        lengths: [B], the real tokens of each example.
        kernel: [N, 4U].
        recurrent_kernel: [U, 4U].
        bias: [4U].

    Returns:
        The hidden states, [L, B, U].
    """
    # cuDNN takes one vector of weights, with the gates in Keras's order. It has two biases, which it adds up.
    weights = [tf.transpose(kernel), tf.transpose(recurrent_kernel), tf.zeros_like(bias), bias]
    parameters = tf.concat([tf.reshape(weight, [-1]) for weight in weights], axis=0)
    dtype = tf.float32 if inputs.dtype == tf.bfloat16 else inputs.dtype  # not every GPU's cuDNN has bfloat16
    zeros = tf.zeros([1, tf.size(lengths), recurrent_kernel.shape[0]], dtype)
    hidden, *_ = tf.raw_ops.CudnnRNNV3(
        input=tf.cast(inputs, dtype),
        input_h=zeros,
        input_c=zeros,
        params=tf.cast(parameters, dtype),
        sequence_lengths=tf.maximum(lengths, 1),  # it refuses an empty example
        rnn_mode="lstm",
    )
    return tf.cast(hidden, inputs.dtype)


def packed(gates: list[tf.Tensor], kernel: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """The recurrence over real tokens only.

    Rows are ordered by time step, and within a step from the longest example to the shortest. So the examples that
    are still running at any step are the first ones of the step before.

    Args:
        gates: Each direction's projected inputs, [T, 4U].
        kernel: [2, U, 4U], each direction's recurrent kernel.
        counts: [L], the number of examples that are still running at each time step.

    Returns:
        The hidden states, [T, 2, U].
    """

    def forward(forward_gates: tf.Tensor, backward_gates: tf.Tensor, kernel: tf.Tensor) -> WithGradient:
        recurrence = _PackedRecurrence(kernel, counts)
        history = recurrence.run([forward_gates, backward_gates])
        return history.outputs.concat(), lambda upstream: recurrence.gradient(upstream, history)

    return call_with_gradient(forward, *gates, kernel)


class _PackedRecurrence:
    """The forward and backward passes of `packed`. A state is [running examples, 2, U]."""

    def __init__(self, kernel: tf.Tensor, counts: tf.Tensor) -> None:
        self._kernels = tf.unstack(kernel)
        self._units = kernel.shape[1]
        self._dtype = kernel.dtype
        self._counts = counts
        self._starts = tf.cumsum(counts, exclusive=True)
        self._steps = tf.size(counts)

    def run(self, gates: list[tf.Tensor]) -> _History:
        """Runs both directions over their projected inputs, each [T, 4U]."""
        # With only a few rows on the left, a product is fastest if the matrix on the right is stored transposed.
        transposed_kernels = [tf.transpose(kernel) for kernel in self._kernels]

        def step(time: tf.Tensor, state: _State, history: _History) -> tuple[_State, _History]:
            running = self._counts[time]
            previous_hidden = tf.unstack(state.hidden[:running], 2, axis=1)
            step_gates = [
                self._rows_at(time, inputs) + tf.matmul(hidden, kernel, transpose_b=True)
                for inputs, hidden, kernel in zip(gates, previous_hidden, transposed_kernels, strict=True)
            ]
            state, activations = _cell(tf.stack(step_gates, axis=1), state.cell[:running])
            return state, _write(history, time, _History(state.hidden, previous_hidden, activations))

        empty = _History(
            outputs=self._array(2, self._units),
            previous_hidden=[self._array(self._units), self._array(self._units)],
            activations=_Activations(*(self._array(2, self._units) for _ in _Activations._fields)),
        )
        return self._loop(step, first_rows=self._counts[0], arrays=empty)

    def gradient(self, upstream: tf.Tensor, history: _History) -> tuple[tf.Tensor, ...]:
        """From the outputs' gradient, [T, 2, U], to those of each direction's inputs and of the kernel."""

        def step(done: tf.Tensor, grad_state: _State, arrays: list[tf.TensorArray]) -> tuple[_State, Any]:
            time = self._steps - 1 - done
            # The examples that end at this step join the loop here, with no gradient from a later step.
            joining = [[0, self._counts[time] - tf.shape(grad_state.cell)[0]], [0, 0], [0, 0]]
            grad_state = _State(
                hidden=tf.pad(grad_state.hidden, joining) + self._rows_at(time, upstream),
                cell=tf.pad(grad_state.cell, joining),
            )
            saved = _Activations(*(array.read(time) for array in history.activations))
            grad_gates, grad_cell = _cell_gradient(grad_state, saved)
            by_direction = tf.unstack(grad_gates, 2, axis=1)
            grad_hidden = [
                tf.matmul(grad, kernel, transpose_b=True)
                for grad, kernel in zip(by_direction, self._kernels, strict=True)
            ]
            return _State(tf.stack(grad_hidden, axis=1), grad_cell), _write(arrays, time, by_direction)

        empty = [self._array(4 * self._units), self._array(4 * self._units)]
        grad_inputs = [array.concat() for array in self._loop(step, first_rows=0, arrays=empty)]
        # The kernel's gradient is one large product, which is faster than a small one at every step.
        grad_kernels = [
            tf.matmul(hidden.concat(), grad_input, transpose_a=True)
            for hidden, grad_input in zip(history.previous_hidden, grad_inputs, strict=True)
        ]
        return *grad_inputs, tf.stack(grad_kernels)

    def _rows_at(self, time: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        start = self._starts[time]
        return rows[start : start + self._counts[time]]

    def _array(self, *row_shape: int) -> tf.TensorArray:
        """An array with room for any number of rows at each time step."""
        return tf.TensorArray(self._dtype, self._steps, element_shape=[None, *row_shape], infer_shape=False)

    def _loop(self, step: Callable[..., tuple[_State, Any]], first_rows: int | tf.Tensor, arrays: Any) -> Any:
        """Repeats `state, arrays = step(index, state, arrays)` from a state of zeros, and returns the last arrays."""
        zeros = tf.zeros([first_rows, 2, self._units], self._dtype)
        state_shape = tf.TensorShape([None, 2, self._units])
        array_shapes = tf.nest.map_structure(lambda _: tf.TensorShape(None), arrays)
        _, _, arrays = tf.while_loop(
            cond=lambda index, state, arrays: index < self._steps,
            body=lambda index, state, arrays: (index + 1, *step(index, state, arrays)),
            loop_vars=(0, _State(zeros, zeros), arrays),
            shape_invariants=(tf.TensorShape([]), _State(state_shape, state_shape), array_shapes),
        )
        return arrays


def _write(arrays: Any, time: tf.Tensor, values: Any) -> Any:
    """Writes each of `values` into the array at the same place in the structure `arrays`."""
    return tf.nest.map_structure(lambda array, value: array.write(time, value), arrays, values)
