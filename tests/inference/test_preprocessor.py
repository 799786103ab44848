"""`Preprocessor` and `Backbone` as parts of a user's own Keras model."""

import json
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from tests import helpers

TEXTS, SECOND_TEXTS = helpers.AWKWARD, helpers.AWKWARD[::-1]
RELOAD = """
import json, sys
import keras, tensorflow as tf
from bert_zoo import Backbone, Preprocessor

model = keras.saving.load_model(sys.argv[1])
texts, second_texts = map(tf.constant, json.load(sys.stdin))
backbones = [layer for layer in model.layers if isinstance(layer, Backbone)]
json.dump(
    {
        "outputs": model([texts, second_texts]).numpy().tolist(),
        "backbones": sorted([layer.compute_dtype, layer.trainable] for layer in backbones),
        "trainable_weights": len(model.trainable_weights),
        "preprocessors": sum(isinstance(layer, Preprocessor) for layer in model.layers),
    },
    sys.stdout,
)
"""


@pytest.fixture(scope="module")
def model(pretrained):
    return bert_zoo.load(pretrained, max_length=8)


def as_lists(inputs):
    return {name: value.numpy().astype(int).tolist() for name, value in inputs.items()}


def test_single_texts_and_pairs_become_the_backbones_inputs(model, words):
    def ids(spelled):
        return [words.ids[token] for token in spelled.split()]

    expected = {
        "token_ids": [ids("[CLS] the cat ##s [SEP]"), ids("[CLS] fig [SEP] [PAD] [PAD]")],
        "segment_ids": [[0] * 5] * 2,
        "padding_mask": [[1] * 5, [1, 1, 1, 0, 0]],
    }
    texts = ["The cats", "fig"]
    for given in (texts, tuple(texts), np.array(texts), tf.constant(texts), tf.constant(texts)[:, None]):
        assert as_lists(model.preprocessor(given)) == expected
    assert as_lists(model.preprocessor((["cat " * 9], ["fig"]))) == {
        "token_ids": [ids("[CLS] cat cat cat cat [SEP] fig [SEP]")],
        "segment_ids": [[0] * 6 + [1] * 2],
        "padding_mask": [[1] * 8],
    }


def test_in_tf_data_labels_pass_through(model):
    labels = list(range(len(TEXTS)))
    rows = tf.data.Dataset.from_tensor_slices(((TEXTS, SECOND_TEXTS), labels)).batch(len(TEXTS))
    ((inputs, passed),) = rows.map(model.preprocessor)
    assert as_lists(inputs) == as_lists(model.preprocessor((TEXTS, SECOND_TEXTS)))
    assert passed.numpy().tolist() == labels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cat"], "batch the rows"),
        ([[1, 2]], "batch of strings"),
        ([[["a", "b"], ["c", "d"]]], "as a tuple"),
        ([["cat"], tf.constant(["dog"])], "as a tuple"),
        ([["cat"], ["dog"]], "as a tuple"),
    ],
)
def test_what_is_not_a_batch_of_strings_is_refused(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.preprocessor(*arguments)


def test_a_config_from_a_later_release_is_refused(model):
    with pytest.raises(bert_zoo.UserError, match="Upgrade"):
        bert_zoo.Preprocessor.from_config(model.preprocessor.get_config() | {"format_version": 99})


@pytest.mark.slow
def test_a_users_own_model_fits_and_reloads_without_the_model_folders(words, byte_pair, tmp_path):
    folders = tmp_path / "models"
    tuned = bert_zoo.load(helpers.random_model(folders / "tuned", words, "pretrained", num_hidden_layers=1))
    frozen_folder = helpers.random_model(folders / "frozen", byte_pair[0], "pretrained", num_hidden_layers=1)
    frozen = bert_zoo.load(frozen_folder, precision="bfloat16")
    frozen.backbone.trainable = False
    text, second_text = keras.Input((), dtype="string"), keras.Input((), dtype="string")
    features = [
        tuned.backbone(tuned.preprocessor((text, second_text)))["pooled_output"],
        frozen.backbone(frozen.preprocessor(text))["pooled_output"],
    ]
    model = keras.Model([text, second_text], keras.layers.Dense(2)(keras.layers.Concatenate()(features)))

    before = [each.backbone.pooler.kernel.numpy() for each in (tuned, frozen)]
    model.compile(keras.optimizers.Adam(0.005), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    rows = tf.data.Dataset.from_tensor_slices(((TEXTS, SECOND_TEXTS), [0, 1] * 4)).batch(8)
    losses = model.fit(rows, epochs=40, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    assert (tuned.backbone.pooler.kernel.numpy() != before[0]).any()
    assert (frozen.backbone.pooler.kernel.numpy() == before[1]).all()

    model.save(tmp_path / "mine.keras")
    shutil.rmtree(folders)
    command = [sys.executable, "-c", RELOAD, tmp_path / "mine.keras"]
    done = subprocess.run(command, input=json.dumps([TEXTS, SECOND_TEXTS]), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "outputs": model([tf.constant(TEXTS), tf.constant(SECOND_TEXTS)]).numpy().tolist(),
        "backbones": [["bfloat16", False], ["float32", True]],
        "trainable_weights": len(tuned.backbone.weights) + 2,
        "preprocessors": 2,
    }


@pytest.mark.slow
def test_keras_exports_a_users_own_model_with_its_tokenizer(model, tmp_path):
    text = keras.Input((), dtype="string", name="text")
    mine = keras.Model(text, {"pooled": model.backbone(model.preprocessor(text))["pooled_output"]})
    mine.export(tmp_path / "export", verbose=False)
    (served,) = helpers.serve([(tmp_path / "export", {"text": TEXTS})])
    np.testing.assert_allclose(served["pooled"], mine(tf.constant(TEXTS))["pooled"], atol=1e-5)
