"""Each variant against its formulas, written out plainly for one unpadded example."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.layers.parts import named_weights
from tests import helpers

SIZE = helpers.TINY | {"vocab_size": 40, "num_hidden_layers": 4}
IDS, SEGMENTS = np.arange(3, 18), np.repeat([0, 1], [9, 6])
INPUTS = {"token_ids": IDS[None], "segment_ids": SEGMENTS[None], "padding_mask": np.ones((1, 15), bool)}


class Plain:
    def __init__(self, encoder):
        self.w = {name: weight.numpy().astype(np.float64) for name, weight in named_weights(encoder).items()}

    def affine(self, x, name):
        return x @ self.w[f"{name}/kernel"] + self.w.get(f"{name}/bias", 0)

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * self.w[f"{name}/gamma"] + self.w[f"{name}/beta"]

    def embeddings(self):
        positions = self.w.get("embeddings/positions", np.zeros((15, 16)))[:15]
        total = self.w["embeddings/words"][IDS] + self.w["embeddings/segments"][SEGMENTS] + positions
        return self.norm(total, "embeddings/norm")

    def attention(self, z, name):
        q, k, u = (self.affine(z, f"{name}/{part}").reshape(len(z), 2, 8) for part in ("query", "key", "value"))
        rk, ru = (self.w.get(f"{name}/relative_{part}", np.zeros((21, 8))) for part in ("keys", "values"))
        out = np.zeros_like(q)
        for i, h in np.ndindex(len(z), 2):
            r = np.clip(np.arange(len(z)) - i, -10, 10) + 10
            a = np.exp((k[:, h] + rk[r]) @ q[i, h] / np.sqrt(8))
            out[i, h] = a / a.sum() @ (u[:, h] + ru[r])
        return out.reshape(len(z), 16)

    def block(self, index, x, z):
        name = f"block_{index}"
        attended = self.affine(self.attention(z, f"{name}/attention"), f"{name}/attention_output")
        y = self.norm(x + attended, f"{name}/attention_norm")
        f = self.affine(y, f"{name}/expand")
        f = 0.5 * f * (1 + np.tanh(np.sqrt(2 / np.pi) * (f + 0.044715 * f**3)))
        return self.norm(y + self.affine(f, f"{name}/contract"), f"{name}/output_norm")

    def lstm(self, index, x):
        layer = keras.layers.Bidirectional(keras.layers.LSTM(8, return_sequences=True))
        layer.build((1, None, 16))
        parts = ("kernel", "recurrent_kernel", "bias")
        layer.set_weights([self.w[f"variant/lstm_{index}/{part}"][way] for way in (0, 1) for part in parts])
        return layer(x[None].astype(np.float32)).numpy()[0]

    def layers(self, name, options):
        e = self.embeddings()
        if name in ("textcnn", "ngram"):
            k = 2 if name == "ngram" else options.get("textcnn_kernel_size", 1)
            extended = np.pad(e, [(0, k), (0, 0)])
            windows = np.stack([extended[i : i + k].ravel() for i in range(15)])
            e = np.concatenate([e, self.affine(windows, "variant/convolution")])
        if name in ("rnn", "rnn_in"):
            e = e + self.lstm(0, e)
        h = []
        for index in range(4):
            x = h[-1] if h else e
            if name == "dense" and not options:
                x = e + sum(h)
            elif name == "dense" and index:
                for s in [e, *(h[older] for older in range(index - 2, -1, -1))]:
                    x = self.affine(np.concatenate([x, s], -1), f"variant/merge_{index}")
            h.append(self.block(index, x, x + self.lstm(index, x) if name == "rnn_in" and index else x))
        return [layer[:15] for layer in h]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("origin", "bort", "textcnn", "ngram", "dense", "relative", "rnn", "rnn_in")),
        ("textcnn", {"textcnn_kernel_size": 3}),
        ("dense", {"dense_mode": "concat"}),
    ],
)
def test_every_layer_follows_the_formulas(name, options):
    encoder = helpers.randomize(bert_zoo.build_encoder(name, **SIZE | options))
    actual = np.concatenate(encoder.layer_outputs(INPUTS))
    np.testing.assert_allclose(actual, Plain(encoder).layers(name, options), atol=5e-5)


@pytest.mark.parametrize(
    ("name", "changes"),
    [("rnn", {}), ("rnn_in", {}), ("relative", {"use_absolute_positions": True}), ("dense", {"num_hidden_layers": 1})],
)
def test_without_its_extra_weights_a_variant_is_origin(name, changes):
    variant = bert_zoo.build_encoder(name, **SIZE | changes)
    depth = {"num_hidden_layers": variant.config.num_hidden_layers}
    origin = helpers.randomize(bert_zoo.build_encoder("origin", **SIZE | depth))
    shared = named_weights(origin)
    for key, weight in named_weights(variant).items():
        weight.assign(shared[key] if key in shared else tf.zeros(weight.shape))
    np.testing.assert_allclose(variant(INPUTS)["sequence_output"], origin(INPUTS)["sequence_output"], atol=1e-6)


def test_initial_weights():
    size = {"vocab_size": 40, "hidden_size": 192, "intermediate_size": 64}
    w = {k: v.numpy() for k, v in named_weights(bert_zoo.build_encoder("rnn_in", **size)).items()}
    query = w["block_0/attention/query/kernel"]
    assert np.abs(query).max() <= 0.04
    assert query.std() == pytest.approx(0.02 * 0.8796, rel=0.02)  # truncated, and not rescaled
    assert not np.allclose(query, w["block_0/attention/key/kernel"])
    for part in ("kernel", "recurrent_kernel"):
        assert np.abs(w[f"variant/lstm_1/{part}"]).max() == pytest.approx(np.sqrt(6 / (3.5 * 192)), rel=1e-3)
    assert w["variant/lstm_1/bias"].reshape(2, 4, 96).mean(-1).tolist() == [[0, 1, 0, 0]] * 2


def test_only_relative_positions_lift_the_length_limit():
    ones = np.ones((1, 50), np.int32)
    relative = bert_zoo.build_encoder("relative", **SIZE)
    relative.check_length(50, "here")
    assert relative({"token_ids": ones, "padding_mask": ones})["sequence_output"].shape == (1, 50, 16)
    with pytest.raises(bert_zoo.UserError, match="limit of 32"):
        bert_zoo.build_encoder("textcnn", **SIZE).check_length(33, "here")


def test_it_can_stand_in_a_functional_keras_model():
    inputs = {key: keras.Input((None,), dtype="int32") for key in INPUTS}
    pooled = bert_zoo.build_encoder("rnn", **SIZE | {"num_hidden_layers": 1})(inputs)["pooled_output"]
    model = keras.Model(inputs, keras.layers.Dense(1)(pooled))
    model.compile(keras.optimizers.SGD(0.05), "mse")
    data = {key: value.astype(np.int32) for key, value in INPUTS.items()}
    losses = model.fit(data, np.ones((1, 1)), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
