"""What every encoder must do. A new config is tested with no change here."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.encoders.backbone import Backbone, count_parameters
from bert_zoo.formatting import template
from bert_zoo.layers.base import named_weights
from bert_zoo.models.classifier import Classifier
from bert_zoo.models.pretrainer import Pretrainer
from bert_zoo.settings import config_files
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.store import model_folder
from bert_zoo.store.stored_model import ModelCard
from tests import helpers
from tests.encoders import small
from tests.encoders.small import LENGTHS, assert_close, batch

ENCODERS = [*config_files.shipped("encoders"), *encoder_settings.UNLISTED_VARIANTS]
# A window this narrow hides some keys, and has the batches here cut into chunks.
NARROW_WINDOW = ("modern", {"local_attention": 4, "classifier_pooling": "mean"})
OPTIONS = [
    ("origin", {"use_token_type": False, "use_bias": False, "use_pooler": False, "embedding_size": 6}),
    ("textcnn", {"textcnn_kernel_size": 3}),
    ("dense", {"dense_mode": "concat"}),
    ("relative", {"use_absolute_positions": True, "max_relative_position": 2}),
    NARROW_WINDOW,
]
DEFAULTS = [(name, {}) for name in ENCODERS]


def pretraining_batch():
    targets = {
        "masked_positions": np.array([[12, 3], [0, 0], [6, 0], [1, 2]], np.int32),
        "masked_ids": np.array([[5, 6], [0, 0], [7, 0], [8, 9]], np.int32),
        "masked_weights": np.array([[1, 1], [0, 0], [1, 0], [1, 1]], np.float32),
        "is_random": np.array([0, 1, 1, 0], np.int32),
    }
    return tf.nest.map_structure(tf.constant, batch() | targets)


@pytest.fixture(scope="module", params=DEFAULTS + OPTIONS, ids=str)
def encoder(request):
    name, options = request.param
    return small.backbone(name, **options)


MODERN_BERT_BASE = {"num_hidden_layers": 22, "intermediate_size": 1152, "vocab_size": 50368, "use_pooler": False}


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("origin", {}, 38_476_800),
        ("textcnn", {}, 39_066_624),
        ("ngram", {}, 39_657_216),
        ("dense", {}, 46_321_664),
        ("convbert", {}, 30_596_130),
        ("bort", {}, 46_321_664),
        ("relative", {}, 38_091_648),
        ("rnn", {}, 42_018_816),
        ("rnn_in", {}, 49_102_848),
        ("modern", {}, 38_055_936),
        ("origin", {"use_token_type": False}, 38_476_800 - 2 * 768),
        ("dense", {"dense_mode": "concat"}, 52_616_192),
        ("convbert", {"linear_groups": 1}, 37_674_018),
        ("relative", {"use_absolute_positions": True}, 38_484_864),
        ("modern", MODERN_BERT_BASE, 149_014_272),
    ],
)
def test_parameter_counts_at_full_size(name, changes, expected):
    assert count_parameters(encoder_settings.resolve(name, changes)) == expected


@pytest.mark.parametrize(("name", "expected"), [("origin", 614_794), ("bort", 1_074_826)])
def test_parameter_counts_of_the_pretraining_heads(name, expected):
    with tf.Graph().as_default():  # where no weight is allocated
        model = Pretrainer(Backbone(encoder_settings.resolve(name, {"num_hidden_layers": 1})))
    assert model.count_params() - model.backbone.count_params() == expected


def test_shapes(encoder):
    outputs, layers = encoder(batch()), encoder.layer_outputs(batch())
    assert [layer.shape for layer in layers] == [(4, 13, 16)] * 3
    assert outputs["pooled_output"].shape == (4, 16)
    assert_close(outputs["sequence_output"], layers[-1])


def test_padding_and_batch_mates_change_nothing(encoder):
    # One graph serves every batch size and length.
    spec = {key: tf.TensorSpec([None, None], value.dtype) for key, value in batch().items()}
    run = tf.function(lambda inputs: encoder(inputs), input_signature=[spec])
    expected, wider = run(batch()), run(batch(width=20, filler=33))
    assert_close(wider["sequence_output"][:, :13], expected["sequence_output"])
    for row, length in enumerate(LENGTHS):
        alone = run({key: value[row : row + 1, :length] for key, value in batch().items()})
        assert_close(alone["sequence_output"][0], expected["sequence_output"][row, :length])
        assert_close(alone["pooled_output"][0], expected["pooled_output"][row])


def test_reading_a_few_positions_equals_the_full_output(encoder):
    positions = tf.constant([[12, 0], [0, 0], [3, 6], [1, 3]])
    outputs, no_dropout = encoder(batch()), encoder.dropout(False)
    expected = tf.gather(outputs["sequence_output"], positions, batch_dims=1)
    assert_close(encoder.states_at(batch(), positions, no_dropout), expected)
    assert_close(encoder.states_at(batch(), positions[:, :1], no_dropout), expected[:, :1])
    assert_close(encoder.pool(encoder.summary_state(batch(), no_dropout)), outputs["pooled_output"])


def test_padding_costs_the_dense_layers_nothing(encoder, monkeypatch):
    dense_call = keras.layers.Dense.call

    def rows_of_each_dense_layer(inputs):
        rows = []

        def counting_call(layer, states, **_):
            rows.append(states.shape[:-1])
            return dense_call(layer, states)

        monkeypatch.setattr(keras.layers.Dense, "call", counting_call)
        encoder(inputs)
        return rows

    narrow = rows_of_each_dense_layer(batch())
    assert rows_of_each_dense_layer(batch(width=30)) == narrow
    assert (sum(LENGTHS),) in narrow


def test_every_weight_learns(encoder):
    model = helpers.randomize(Pretrainer(encoder))
    with tf.GradientTape() as tape:
        loss = model.objective(model.add_loss_weights(pretraining_batch()))["loss"]
    gradients = tape.gradient(loss, {name: weight.value for name, weight in named_weights(model).items()})
    idle = [name for name, gradient in gradients.items() if np.abs(tf.convert_to_tensor(gradient)).max() < 1e-6]
    assert all(name.endswith("attention/key/bias") for name in idle)  # softmax ignores a shift


@pytest.mark.parametrize(("name", "options"), [*DEFAULTS, NARROW_WINDOW], ids=str)
def test_dropout_acts_only_in_training_and_bfloat16_is_close(name, options):
    config = small.config(name, **options)
    exact = helpers.randomize(Backbone(config), scale=0.1)
    first, second = (exact(batch(), training=True)["pooled_output"] for _ in range(2))
    assert np.abs(first - second).max() > 1e-3
    rough = helpers.randomize(Backbone(config, dtype="mixed_bfloat16"), scale=0.1)
    with tf.GradientTape() as tape:
        output = rough(batch())["pooled_output"]
    assert output.dtype == tf.bfloat16
    assert np.isfinite(tf.convert_to_tensor(tape.gradient(output, rough.embeddings.words.value))).all()
    assert_close(tf.cast(output, tf.float32), exact(batch())["pooled_output"], 0.05)


def test_keras_can_save_and_reload_it(encoder, tmp_path):
    encoder.save(tmp_path / "encoder.keras")
    reloaded = keras.saving.load_model(tmp_path / "encoder.keras")
    for name, expected in encoder(batch()).items():
        assert_close(reloaded(batch())[name], expected, 0)


@pytest.mark.slow
def test_reload_and_export_give_the_same_answers(words, tmp_path):
    formatter = template.Formatter(words, template.plain_template(pair=False), 32)
    texts, requests, expected = ["the cat .", *helpers.AWKWARD], [], []
    for number, (name, options) in enumerate([*DEFAULTS, NARROW_WINDOW]):
        config = small.config(name, num_hidden_layers=2, **options)
        model = helpers.randomize(Classifier(Backbone(config), 3))
        card = ModelCard(
            kind="classifier",
            encoder=config,
            tokenizer=words,
            template=formatter.template,
            max_length=32,
            labels=("a", "b", "c"),
        )
        model_folder.write(tmp_path / f"model_{number}", card, model)
        expected.append(tf.nn.softmax(model.logits(formatter([tf.constant(texts)]))).numpy())
        reloaded = bert_zoo.load(tmp_path / f"model_{number}")
        assert_close([list(row["probabilities"].values()) for row in reloaded.predict(texts)], expected[-1])
        requests.append((reloaded.export(tmp_path / f"serving_{number}", signatures="text"), {"text": texts}))
    for answer, probabilities in zip(helpers.serve(requests), expected, strict=True):
        assert_close(answer["probabilities"], probabilities)
        assert answer["label"] == ["abc"[index] for index in probabilities.argmax(1)]
