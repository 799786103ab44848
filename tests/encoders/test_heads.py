"""The heads under the config keys that families of checkpoints set. tests/parity/ compares them with real models."""

import numpy as np
import pytest
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.layers.base import named_weights
from bert_zoo.models.classifier import Classifier
from bert_zoo.models.tagger import Tagger
from tests import helpers
from tests.encoders import small
from tests.encoders.small import LENGTHS, assert_close, batch


def affine(model, name, states):
    weights = named_weights(model)
    return np.asarray(states) @ weights[f"{name}/kernel"].numpy() + weights[f"{name}/bias"].numpy()


def test_a_classifier_can_pool_by_the_mean_through_a_relu():
    model = helpers.randomize(Classifier(small.backbone("origin", classifier_pooling="mean", pooler_act="relu"), 3))
    states = model.backbone(batch())["sequence_output"].numpy()
    means = [states[row, :length].mean(0) for row, length in enumerate(LENGTHS)]
    assert_close(model(batch()), affine(model, "classifier", np.maximum(affine(model, "encoder/pooler", means), 0)))


def test_without_a_pooler_a_classifier_reads_the_first_token():
    model = helpers.randomize(Classifier(small.backbone("origin", use_pooler=False), 3))
    assert not [name for name in named_weights(model) if "pooler" in name]
    assert_close(model(batch()), affine(model, "classifier", model.backbone(batch())["sequence_output"][:, 0]))


def test_the_classifiers_dropout_has_a_rate_of_its_own():
    config = small.config("origin", classifier_dropout=0.5, **helpers.NO_DROPOUT)
    model = helpers.randomize(Classifier(Backbone(config), 3))
    assert np.abs(model(batch(), training=True) - model(batch())).max() > 0.01


@pytest.mark.parametrize("name", ["origin", "textcnn", "modern"])
def test_a_taggers_loss_is_the_mean_over_labelled_tokens(name):
    model, inputs = helpers.randomize(Tagger(small.backbone(name), 3)), batch()
    features = model.backbone(inputs)["sequence_output"]
    if name == "modern":
        features = tf.reshape(model.backbone.pooler(tf.reshape(features, [-1, 16])), features.shape)
    labels = np.random.default_rng(0).integers(-1, 3, (4, 13), np.int32)
    labelled = (labels >= 0) & inputs["padding_mask"]
    logits = affine(model, "tagging", features)[labelled]
    expected = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), labels[labelled]])
    training_batch = tf.nest.map_structure(tf.constant, inputs | {"token_tags": labels})
    assert_close(model.objective(model.add_loss_weights(training_batch))["loss"], expected)
