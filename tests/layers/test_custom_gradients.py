"""Hand-derived gradients against TensorFlow's own, on TensorFlow's and Keras's own layers."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from bert_zoo.encoders.modern import LocalAttention
from bert_zoo.encoders.rnn import BiLSTM
from bert_zoo.layers import custom_gradients, dropout, lstm
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.embeddings import WordVectors
from bert_zoo.layers.packing import Packing, Queries
from bert_zoo.layers.rotary import Rotation
from bert_zoo.settings import encoder as encoder_settings
from tests import helpers

MASK = tf.sequence_mask([3, 6, 1, 6, 0], 7)


def normal(*shape):
    return tf.constant(np.random.default_rng(shape).normal(0, 2, shape), tf.float32)


def with_gradients(compute, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = compute(*inputs)
    upstream = tf.sin(tf.reshape(tf.range(tf.size(output), dtype=tf.float32), tf.shape(output)))
    return [output, *map(tf.convert_to_tensor, tape.gradient(output, list(inputs), upstream))]


def assert_alike(ours, theirs, *inputs):
    traced = tf.function(lambda: with_gradients(ours, *inputs), autograph=False)
    for found in (with_gradients(ours, *inputs), traced()):
        for actual, expected in zip(found, with_gradients(theirs, *inputs), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("approximate", [True, False])
def test_gelu(approximate):
    inputs = tf.concat([normal(200), [0, 60, -60]], 0)
    ours = functools.partial(custom_gradients.gelu, exact=not approximate)
    assert_alike(ours, lambda x: tf.nn.gelu(x, approximate), inputs)


@pytest.mark.parametrize("approximate", [True, False])
def test_gelu_with_the_product_that_follows_it(approximate):
    x, gate, kernel = normal(5, 8), tf.cos(normal(5, 8)), normal(8, 3)
    plain = functools.partial(custom_gradients.gelu_matmul, exact=not approximate)
    assert_alike(plain, lambda x, kernel: tf.nn.gelu(x, approximate) @ kernel, x, kernel)
    gated = functools.partial(custom_gradients.gated_gelu_matmul, exact=not approximate)
    assert_alike(gated, lambda x, gate, kernel: (tf.nn.gelu(x, approximate) * gate) @ kernel, x, gate, kernel)


def test_layer_norm():
    def plain(x, gamma, beta):
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, 1, keepdims=True), beta, gamma, 1e-3)

    assert_alike(
        lambda *inputs: custom_gradients.layer_norm(*inputs, 1e-3), plain, normal(5, 8), normal(8), normal(8) ** 2
    )
    assert_alike(
        lambda x, gamma: custom_gradients.layer_norm(x, gamma, None, 1e-3),
        lambda x, gamma: plain(x, gamma, None),
        normal(5, 8),
        normal(8),
    )


def test_rotation_is_a_product_of_complex_numbers():
    positions = tf.constant([0, 1, 2, 0, 7])
    angles = tf.cast(positions, tf.float32)[:, None, None] * [1.0, 0.1, 0.01]

    def plain(vectors):
        real, imaginary = tf.split(tf.reshape(vectors, [5, 2, 6]), 2, axis=2)
        turned = tf.complex(real, imaginary) * tf.complex(tf.cos(angles), tf.sin(angles))
        return tf.reshape(tf.concat([tf.math.real(turned), tf.math.imag(turned)], axis=2), [5, 12])

    assert_alike(Rotation(positions, 2, 6, 1000.0, "float32"), plain, normal(5, 12))


def test_local_attention_in_chunks_equals_masking_the_whole():
    layer = helpers.randomize(LocalAttention(encoder_settings.resolve("modern", helpers.TINY), 100.0, reach=2))
    mask = tf.sequence_mask([11, 3, 0, 8], 11)
    every_position = tf.broadcast_to(tf.range(11), mask.shape)  # queries that are named are never cut into chunks

    def attend(*named_queries):
        return lambda states: layer(states, queries=Queries(Packing(mask), *named_queries), drop=Dropout(None))

    assert_alike(attend(), attend(every_position, Packing(mask)), normal(22, 16) / 4)


@pytest.mark.parametrize(
    "use", [lambda rows, whole: tf.matmul(rows, whole, transpose_b=True), lambda rows, _: 2 * rows]
)
def test_rows_beside_their_table(use):
    ids = tf.constant([4, 1, 4])

    def ours(table):
        words = WordVectors(table)
        rows = words.rows(ids)
        return use(rows, words.whole)

    assert_alike(ours, lambda table: use(tf.gather(table, ids), table), normal(6, 3))


def test_heads_move_as_a_scatter_and_a_transpose_would():
    def split(packed):
        return tf.transpose(tf.reshape(tf.scatter_nd(tf.where(MASK), packed, [5, 7, 6]), [5, 7, 2, 3]), [0, 2, 1, 3])

    def join(padded):
        return tf.reshape(tf.transpose(padded, [0, 2, 1, 3])[MASK], [-1, 6])

    assert_alike(lambda packed: Packing(MASK).split_heads(packed, 2), split, normal(16, 6))
    assert_alike(lambda padded: Packing(MASK).join_heads(padded, 2, 3), join, normal(5, 2, 7, 3))


@pytest.mark.smoke
@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_the_lstm_equals_keras(fixed_shapes, monkeypatch):
    if fixed_shapes:
        monkeypatch.setattr(BiLSTM, "_run_packed", BiLSTM._run_padded)
    ours = helpers.randomize(BiLSTM(encoder_settings.resolve("rnn", helpers.TINY), "lstm"))
    weights = [ours.kernel.value, ours.recurrent_kernel.value, ours.bias.value]
    ways = [keras.layers.LSTM(8, return_sequences=True) for _ in range(2)]
    lengths = tf.reduce_sum(tf.cast(MASK, tf.int32), 1)

    def theirs(states, *weights):
        padded, outputs = tf.scatter_nd(tf.where(MASK), states, [5, 7, 16]), []
        for way, layer in enumerate(ways):
            turned = (lambda x: tf.reverse_sequence(x, lengths, 1)) if way else tf.identity
            layer.build(padded.shape)
            with keras.StatelessScope(list(zip(layer.weights, (weight[way] for weight in weights), strict=True))):
                outputs.append(turned(layer(turned(padded))))
        return tf.concat(outputs, -1)[MASK]

    assert_alike(lambda x, *_: ours(x, packing=Packing(MASK), drop=Dropout(None)), theirs, normal(16, 16), *weights)


def test_xla_counts_the_rounds_of_the_lstms_loops_so_that_a_gpu_need_not_wait_for_its_host():
    compiled = tf.function(functools.partial(with_gradients, lstm.padded), jit_compile=True, autograph=False)
    program = compiled.experimental_get_compiler_ir(normal(7, 2, 5, 32), normal(2, 8, 32))(stage="optimized_hlo")
    assert program.count(" while(") == program.count('"known_trip_count":{"n":"7"}') == 2


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.25, 0.5, 0.9, 0.98])
def test_every_place_of_a_run_drops_at_the_rate_and_independently(rate):
    patterns, chosen = dropout.run_patterns(rate)
    dropped = 1 - patterns[chosen]
    np.testing.assert_allclose(dropped.mean(0), rate, rtol=0.01)
    np.testing.assert_allclose(np.corrcoef(dropped.T), np.eye(8), atol=0.01)


def test_dropouts_gradient_has_the_same_mask():
    output, gradient = with_gradients(lambda x: Dropout(keras.random.SeedGenerator(0))(x, 0.5), tf.ones([9, 7]))
    np.testing.assert_allclose(gradient, output * np.sin(np.arange(63.0)).reshape(9, 7), atol=1e-5)


@pytest.mark.parametrize("rate", [0.001, 0.1])
def test_each_use_draws_a_new_mask_of_any_shape(rate):
    drop = Dropout(keras.random.SeedGenerator(0))
    first, second = (drop(tf.ones([301, 333]), rate).numpy() for _ in range(2))
    assert np.unique(first).tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).mean() == pytest.approx(rate, abs=4 * np.sqrt(rate / first.size))
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_compiled_dropout_drops_at_the_rate_and_independently_of_neighbours_uses_and_steps(rate):
    generator = keras.random.SeedGenerator(0)

    @tf.function(jit_compile=True)
    def two_uses(values):
        drop = Dropout(generator)
        return drop(values, rate), drop(values, rate)

    first, second, next_step, _ = (each.numpy() for _ in range(2) for each in two_uses(tf.ones([48, 64, 128])))
    assert np.unique(first).tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).mean() == pytest.approx(rate, abs=4 * np.sqrt(rate / first.size))
    neighbours = [np.roll(first, shift, axis) for axis in range(3) for shift in (1, 2, 16)]
    correlations = np.corrcoef([each.ravel() for each in (first, second, next_step, *neighbours)])[0, 1:]
    assert np.abs(correlations).max() < 4 / np.sqrt(first.size)


def test_compiled_dropout_puts_no_table_into_the_program():
    generator = keras.random.SeedGenerator(0)
    dropped = tf.function(lambda values: Dropout(generator)(values, 0.1), jit_compile=True)
    assert len(dropped.experimental_get_compiler_ir(tf.zeros([512, 768]))(stage="hlo_serialized")) < 100_000
