"""The LSTM's path through cuDNN. A stand-in takes the kernel's place, and Keras's own use of cuDNN checks it."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.src.backend.tensorflow.rnn import _cudnn_lstm

from bert_zoo.models.pretrainer import Pretrainer
from tests import helpers
from tests.encoders import small
from tests.encoders.test_accelerators import ops_without_gpu_kernel, pretraining_batch


def stand_in(*, input, input_h, input_c, params, sequence_lengths, time_major=True, **_):
    """`CudnnRNNV3` for one LSTM layer, with its weights in cuDNN's canonical order."""
    inputs = input if time_major else tf.transpose(input, [1, 0, 2])
    width, units = inputs.shape[-1], input_h.shape[-1]
    kernel, recurrent, first_bias, second_bias = tf.split(params, [4 * units * n for n in (width, units, 1, 1)])

    def step(state, row):
        gates = row @ tf.transpose(tf.reshape(kernel, [-1, width])) + first_bias
        gates += state[0] @ tf.transpose(tf.reshape(recurrent, [-1, units])) + second_bias
        input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=1)
        cell = tf.sigmoid(forget_gate) * state[1] + tf.sigmoid(input_gate) * tf.tanh(candidate)
        return tf.sigmoid(output_gate) * tf.tanh(cell), cell

    hidden, _ = tf.scan(step, inputs, (tf.reshape(input_h, [-1, units]), tf.reshape(input_c, [-1, units])))
    hidden *= tf.transpose(tf.sequence_mask(sequence_lengths, tf.shape(inputs)[0], hidden.dtype))[..., None]
    return hidden if time_major else tf.transpose(hidden, [1, 0, 2]), input_h, input_c, None, None


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["GPU:0"])


def op_types(graph):
    return {op.type for op in graph.get_operations()}


def test_keras_gets_its_own_results_from_the_stand_in(monkeypatch):
    layer = keras.layers.LSTM(4, return_sequences=True, bias_initializer="random_normal", use_cudnn=False)
    inputs = tf.constant(np.random.default_rng(0).normal(size=(3, 5, 6)), tf.float32)
    expected = layer(inputs)
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNV3", stand_in)
    zeros = tf.zeros([3, 4])
    weights = [weight.value for weight in layer.weights]
    _, found, _ = _cudnn_lstm(inputs, zeros, zeros, *weights, None, False, False, True)
    small.assert_close(found, expected)


def test_cudnn_gives_the_loss_and_gradients_of_the_packed_path(gpu, monkeypatch):
    model = helpers.randomize(Pretrainer(small.backbone("rnn_in", num_hidden_layers=2)))
    batch = pretraining_batch()
    batch["padding_mask"] &= np.arange(13) != 4  # cuDNN takes no gap in a row, so the gap has to be closed
    batch = model.add_loss_weights(batch)
    logs, gradients = model.gradients(batch)

    calls = []
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNV3", lambda **inputs: calls.append(inputs) or stand_in(**inputs))
    cudnn_logs, cudnn_gradients = tf.function(model.gradients, autograph=False)(batch)
    assert calls
    small.assert_close(cudnn_logs["loss"], logs["loss"])
    for index, gradient in gradients.items():
        small.assert_close(cudnn_gradients[index], gradient, 1e-4)


def test_only_training_holds_the_real_op(gpu):
    model = Pretrainer(small.backbone("rnn", num_hidden_layers=1))
    batch = model.add_loss_weights(pretraining_batch())
    training = tf.function(model.gradients, autograph=False).get_concrete_function(batch).graph
    assert {"CudnnRNNV3", "CudnnRNNBackpropV3"} <= op_types(training)
    assert not ops_without_gpu_kernel(training)
    inference = tf.function(model, autograph=False).get_concrete_function(batch).graph
    assert "CudnnRNNV3" not in op_types(inference)
