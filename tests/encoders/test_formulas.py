"""Each variant against its formulas, written out plainly for one unpadded example."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.encoders import deberta
from bert_zoo.layers.base import named_weights
from bert_zoo.layers.packing import Packing, Queries
from bert_zoo.training import flops
from tests.encoders import small

DEPTH, LENGTH, HEADS, HEAD_SIZE = 4, 15, 2, 8
IDS, SEGMENTS = np.arange(3, 18), np.repeat([0, 1], [9, 6])
INPUTS = {"token_ids": IDS[None], "segment_ids": SEGMENTS[None], "padding_mask": np.ones((1, LENGTH), bool)}


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


class Formulas:
    """The layers that all encoders share, in float64."""

    def __init__(self, encoder, epsilon):
        self.weights = {name: weight.numpy().astype(np.float64) for name, weight in named_weights(encoder).items()}
        self.epsilon = epsilon

    def affine(self, x, name):
        return x @ self.weights[f"{name}/kernel"] + self.weights.get(f"{name}/bias", 0)

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.epsilon)
        return x * self.weights[f"{name}/gamma"] + self.weights.get(f"{name}/beta", 0)

    def heads(self, x, name):
        parts = ("query", "key", "value")
        return [self.affine(x, f"{name}/{part}").reshape(len(x), HEADS, HEAD_SIZE) for part in parts]


class PaperFormulas(Formulas):
    def embeddings(self):
        positions = self.weights.get("embeddings/positions", np.zeros((LENGTH, 16)))[:LENGTH]
        total = self.weights["embeddings/words"][IDS] + self.weights["embeddings/segments"][SEGMENTS] + positions
        return self.norm(total, "embeddings/norm")

    def attention(self, x, name):
        query, key, value = self.heads(x, name)
        relative_keys = self.weights.get(f"{name}/relative_keys", np.zeros((21, HEAD_SIZE)))
        relative_values = self.weights.get(f"{name}/relative_values", np.zeros((21, HEAD_SIZE)))
        output = np.zeros_like(query)
        for token, head in np.ndindex(len(x), HEADS):
            distance = np.clip(np.arange(len(x)) - token, -10, 10) + 10
            scores = (key[:, head] + relative_keys[distance]) @ query[token, head] / np.sqrt(HEAD_SIZE)
            output[token, head] = softmax(scores) @ (value[:, head] + relative_values[distance])
        return output.reshape(len(x), 16)

    def block(self, index, residual, attention_input):
        name = f"block_{index}"
        attended = self.affine(self.attention(attention_input, f"{name}/attention"), f"{name}/attention_output")
        states = self.norm(residual + attended, f"{name}/attention_norm")
        wide = self.affine(states, f"{name}/expand")
        activated = 0.5 * wide * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3)))
        return self.norm(states + self.affine(activated, f"{name}/contract"), f"{name}/output_norm")

    def lstm(self, index, x):
        layer = keras.layers.Bidirectional(keras.layers.LSTM(8, return_sequences=True))
        layer.build((1, None, 16))
        parts = [self.weights[f"variant/lstm_{index}/{part}"] for part in ("kernel", "recurrent_kernel", "bias")]
        layer.set_weights([part[direction] for direction in (0, 1) for part in parts])
        return layer(x[None].astype(np.float32)).numpy()[0]

    def stack_input(self, name, options):
        embeddings = self.embeddings()
        if name in ("textcnn", "ngram"):
            window = 2 if name == "ngram" else options.get("textcnn_kernel_size", 1)
            extended = np.pad(embeddings, [(0, window), (0, 0)])
            windows = np.stack([extended[start : start + window].ravel() for start in range(LENGTH)])
            return np.concatenate([embeddings, self.affine(windows, "variant/convolution")])
        if name in ("rnn", "rnn_in"):
            return embeddings + self.lstm(0, embeddings)
        return embeddings

    def layers(self, name, options):
        first, outputs = self.stack_input(name, options), []
        for index in range(DEPTH):
            x = outputs[-1] if outputs else first
            if name == "dense" and not options:
                x = first + sum(outputs)
            elif name == "dense" and index:
                for earlier in [first, *(outputs[older] for older in range(index - 2, -1, -1))]:
                    x = self.affine(np.concatenate([x, earlier], -1), f"variant/merge_{index}")
            attention_input = x + self.lstm(index, x) if name == "rnn_in" and index else x
            outputs.append(self.block(index, x, attention_input))
        return [output[:LENGTH] for output in outputs]


class ModernFormulas(Formulas):
    def attention(self, x, name, theta, reach):
        query, key, value = self.heads(x, name)
        half, positions = HEAD_SIZE // 2, np.arange(LENGTH)
        turn = np.exp(1j * positions[:, None] / theta ** (np.arange(half) / half))
        output = np.zeros_like(query)
        for head in range(HEADS):
            # Features i and i + d / 2 are one complex number, and the rotation is a product.
            turned_query = (query[:, head, :half] + 1j * query[:, head, half:]) * turn
            turned_key = (key[:, head, :half] + 1j * key[:, head, half:]) * turn
            scores = (turned_query @ turned_key.conj().T).real / np.sqrt(HEAD_SIZE)
            scores[np.abs(positions - positions[:, None]) > reach] = -np.inf
            output[:, head] = softmax(scores) @ value[:, head]
        return output.reshape(LENGTH, 16)

    def layers(self, local_attention):
        x, outputs = self.norm(self.weights["embeddings/words"][IDS], "embeddings/norm"), []
        for index in range(DEPTH):
            name = f"block_{index}"
            theta, reach = (10_000, local_attention // 2) if index % 3 else (160_000, LENGTH)
            normed = self.norm(x, f"{name}/attention_norm") if index else x
            x = x + self.affine(self.attention(normed, f"{name}/attention", theta, reach), f"{name}/attention_output")
            normed = self.norm(x, f"{name}/feed_forward_norm")
            wide = self.affine(normed, f"{name}/expand")
            activated = 0.5 * wide * (1 + np.vectorize(math.erf)(wide / np.sqrt(2)))
            x = x + self.affine(activated * self.affine(normed, f"{name}/gate"), f"{name}/contract")
            outputs.append(x)
        return [*outputs[:-1], self.norm(x, "variant/final_norm")]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("origin", "bort", "textcnn", "ngram", "dense", "relative", "rnn", "rnn_in")),
        ("textcnn", {"textcnn_kernel_size": 3}),
        ("dense", {"dense_mode": "concat"}),
    ],
)
def test_every_layer_follows_the_formulas(name, options):
    encoder = small.backbone(name, num_hidden_layers=DEPTH, **options)
    actual = np.concatenate(encoder.layer_outputs(INPUTS))
    np.testing.assert_allclose(actual, PaperFormulas(encoder, 1e-12).layers(name, options), atol=5e-5)


# The example is cut into chunks with a last one that is short, or full; or is masked whole; or lies in one window.
@pytest.mark.parametrize("local_attention", [4, 6, 10, 128])
def test_every_layer_of_modern_follows_the_formulas(local_attention):
    encoder = small.backbone("modern", num_hidden_layers=DEPTH, local_attention=local_attention)
    assert not [name for name in named_weights(encoder) if name.endswith(("bias", "beta", "positions", "segments"))]
    actual = np.concatenate(encoder.layer_outputs(INPUTS))
    np.testing.assert_allclose(actual, ModernFormulas(encoder, 1e-5).layers(local_attention), atol=5e-5)


def test_local_attention_costs_in_proportion_to_the_length():
    encoder = small.backbone("modern", local_attention=8)

    def cost(block, length):
        queries, states = Queries(Packing(tf.ones([1, length]))), tf.ones([length, 16])
        return flops.count(lambda: block(states, states, queries=queries, drop=encoder.dropout(False)))

    global_block, local_block, _ = encoder.blocks
    assert cost(local_block, 400) == 4 * cost(local_block, 100)
    assert cost(global_block, 400) > 10 * cost(global_block, 100)


def test_mpnets_bias_is_that_of_transformers(transformers):
    import torch

    encoder, length = small.backbone("mpnet"), 200
    sizes = {"hidden_size": 16, "num_attention_heads": HEADS, "num_hidden_layers": 1, "intermediate_size": 8}
    peer = transformers.MPNetModel(transformers.MPNetConfig(vocab_size=9, **sizes)).encoder
    peer.relative_attention_bias.weight.data = torch.tensor(encoder.variant.relative_bias.numpy())
    expected = peer.compute_position_bias(torch.zeros(1, length, 16)).detach()
    np.testing.assert_array_equal(encoder.variant.position_bias(Queries(Packing(tf.ones([1, length])))), expected)


@pytest.mark.parametrize(("buckets", "reach"), [(256, 512), (256, 1024), (256, 1280), (256, 24528), (6, 12)])
def test_debertas_buckets_are_those_of_transformers(transformers, buckets, reach):
    import torch
    from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

    query_minus_key = torch.arange(reach + 9, -reach - 10, -1)
    expected = (make_log_bucket_position(query_minus_key, buckets, reach) + buckets).clamp(0, 2 * buckets - 1)
    np.testing.assert_array_equal(np.pad(deberta.row_of_each_distance(buckets, reach), 9, "edge"), expected)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("rnn", {}),
        ("rnn_in", {}),
        ("mpnet", {}),
        ("relative", {"use_absolute_positions": True}),
        ("dense", {"num_hidden_layers": 1}),
    ],
)
def test_without_its_extra_weights_a_variant_is_origin(name, changes):
    variant = small.backbone(name, **{"num_hidden_layers": DEPTH} | changes)
    origin = small.backbone("origin", num_hidden_layers=variant.config.num_hidden_layers)
    shared = named_weights(origin)
    for key, weight in named_weights(variant).items():
        weight.assign(shared[key] if key in shared else tf.zeros(weight.shape))
    np.testing.assert_allclose(variant(INPUTS)["sequence_output"], origin(INPUTS)["sequence_output"], atol=1e-6)


def initial_weights(name):
    encoder = bert_zoo.build_encoder(name, vocab_size=40, hidden_size=192, intermediate_size=64)
    return {key: weight.numpy() for key, weight in named_weights(encoder).items()}


def test_initial_weights():
    weights = initial_weights("rnn_in")
    query = weights["block_0/attention/query/kernel"]
    assert np.abs(query).max() <= 0.04
    assert query.std() == pytest.approx(0.02 * 0.8796, rel=0.02)  # truncated, and not rescaled
    assert not np.allclose(query, weights["block_0/attention/key/kernel"])
    for part in ("kernel", "recurrent_kernel"):
        assert np.abs(weights[f"variant/lstm_1/{part}"]).max() == pytest.approx(np.sqrt(6 / (3.5 * 192)), rel=1e-3)
    assert weights["variant/lstm_1/bias"].reshape(2, 4, 96).mean(-1).tolist() == [[0, 1, 0, 0]] * 2


def test_moderns_residual_terms_start_smaller_with_depth():
    weights = initial_weights("modern")
    for layer, scale in (("expand", 1), ("contract", 6**-0.5), ("attention_output", 6**-0.5)):
        assert weights[f"block_1/{layer}/kernel"].std() == pytest.approx(0.02 * 0.8796 * scale, rel=0.03)
