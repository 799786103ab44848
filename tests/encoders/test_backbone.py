"""The backbone as a part of a user's own Keras model."""

import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.layers.base import named_layers, named_weights
from bert_zoo.models.classifier import Classifier
from tests.encoders import small


def integer_batch():
    return {key: value.astype(np.int32) for key, value in small.batch().items()}


def around(*backbones):
    inputs = {key: keras.Input((None,), dtype="int32", name=key) for key in small.batch()}
    pooled = keras.layers.Concatenate()([backbone(inputs)["pooled_output"] for backbone in backbones])
    return keras.Model(inputs, keras.layers.Dense(1)(pooled))


def trainable_flags(backbone):
    parts = {"": backbone} | named_layers(backbone) | named_weights(backbone)
    return {path: part.trainable for path, part in parts.items()}


def test_two_backbones_train_in_one_functional_model():
    first = bert_zoo.build_encoder("rnn", **small.SIZE | {"num_hidden_layers": 1})
    keras.utils.clear_session()
    frozen = Backbone(small.config("origin", num_hidden_layers=1), trainable=False)
    before = [weight.numpy() for weight in frozen.weights]
    model = around(first, frozen)
    model.compile(keras.optimizers.SGD(0.05), "mse")
    losses = model.fit(integer_batch(), np.ones((4, 1)), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    for weight, value in zip(frozen.weights, before, strict=True):
        np.testing.assert_array_equal(weight, value)


def test_a_keras_file_keeps_names_precision_and_every_trainable_flag(tmp_path):
    partly_frozen = Backbone(small.config("modern"), name="left", dtype="mixed_bfloat16")
    partly_frozen.freeze_all_but_top(1)
    partly_frozen.blocks[0].attention.query.trainable = True
    partly_frozen.pooler.kernel.trainable = False
    frozen = Backbone(small.config("origin"), name="right", trainable=False)
    model = around(partly_frozen, frozen)
    model.save(tmp_path / "model.keras")

    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    for backbone, precision in ((partly_frozen, "bfloat16"), (frozen, "float32")):
        copy = reloaded.get_layer(backbone.name)
        assert trainable_flags(copy) == trainable_flags(backbone)
        assert {layer.compute_dtype for layer in named_layers(copy).values()} == {precision}
    assert len(reloaded.trainable_weights) == len(model.trainable_weights) < len(partly_frozen.weights)
    np.testing.assert_array_equal(reloaded(integer_batch()), model(integer_batch()))
    assert keras.config.dtype_policy().name == "float32"


def test_its_keras_name_does_not_change_the_stored_names():
    model = Classifier(Backbone(small.config("origin"), name="mine"), 2)
    assert {name.partition("/")[0] for name in named_weights(model)} == {"encoder", "classifier"}


@pytest.mark.parametrize("name", ["modern", "mpnet", "deberta"])
def test_nothing_below_the_top_blocks_is_trained(name):
    backbone = small.backbone(name)
    backbone.freeze_all_but_top(1)
    trained = [path for path, weight in named_weights(backbone).items() if weight.trainable]
    assert all(path.startswith(("block_2/", "pooler/", "variant/final_norm/")) for path in trained)
    assert "block_2/expand/kernel" in trained


def test_a_traced_gradient_does_not_keep_the_weights_alive():
    def train_once():
        backbone = Backbone(small.config("rnn", num_hidden_layers=1))

        @tf.function(autograph=False)
        def gradients():
            with tf.GradientTape() as tape:
                pooled = backbone(small.batch(), training=True)["pooled_output"]
            return tape.gradient(pooled, backbone.embeddings.words.value)

        return weakref.ref(gradients.get_concrete_function().graph), weakref.ref(backbone.embeddings.words.value)

    references = train_once()
    keras.utils.clear_session()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_only_absolute_positions_limit_the_length():
    for name in ("relative", "modern"):
        backbone = small.backbone(name)
        backbone.check_length(50, "here")
        assert backbone(small.batch([50], width=50))["sequence_output"].shape == (1, 50, 16)
    with pytest.raises(bert_zoo.UserError, match="limit of 32"):
        small.backbone("textcnn").check_length(33, "here")


def test_one_that_will_be_loaded_draws_only_its_pooler_and_that_as_usual():
    def weights(will_be_loaded):
        keras.utils.set_random_seed(0)
        return named_weights(Backbone(small.config("origin"), will_be_loaded=will_be_loaded))

    drawn, blank = weights(False), weights(True)
    for name in ("embeddings/words", "block_0/expand/kernel"):
        assert drawn[name].numpy().any()
        assert not blank[name].numpy().any()
    assert blank["pooler/kernel"].numpy().any()
    np.testing.assert_array_equal(blank["pooler/kernel"], drawn["pooler/kernel"])
