"""An encoder that starts from BERT's weights computes what BERT does, and its added parts still learn."""

import json

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.layers.base import named_weights
from bert_zoo.models.classifier import Classifier
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.training.optimizer import BertAdam
from tests import helpers
from tests.encoders import small

ADDING_PARTS = [
    ("textcnn", {}),
    ("textcnn", {"textcnn_kernel_size": 3}),
    ("ngram", {}),
    ("dense", {"dense_mode": "concat"}),
    ("relative", {"use_absolute_positions": True}),
    ("rnn", {}),
    ("rnn_in", {}),
]
LOSSLESS = [("origin", {}), ("bort", {}), *ADDING_PARTS]
LOSSY = {"dense": "dense_mode=concat", "relative": "use_absolute_positions=true", "convbert": "half of the attention"}


@pytest.fixture(scope="module")
def bert():
    return small.backbone("origin")


def started_from(source, name, options):
    """A backbone of the same depth, with each of the source's weights that fits."""
    changes = {"num_hidden_layers": source.config.num_hidden_layers} | options
    backbone = Backbone(encoder_settings.resolve(name, changes, source.config))
    trained = named_weights(source)
    for key, weight in named_weights(backbone).items():
        if key in trained and trained[key].shape == weight.shape:
            weight.assign(trained[key])
    return backbone


def largest_gap(first, second):
    ours, theirs = first(small.batch()), second(small.batch())
    return max(np.abs(ours[key] - theirs[key]).max() for key in ours)


def test_every_encoder_of_the_paper_is_covered():
    assert {name for name, _ in LOSSLESS} | LOSSY.keys() == set(encoder_settings.PAPER_ENCODERS)


@pytest.mark.parametrize(("name", "options"), LOSSLESS, ids=str)
def test_it_begins_by_computing_what_bert_does(bert, caplog, name, options):
    assert largest_gap(started_from(bert, name, options), bert) < 2e-5
    assert "does not begin" not in caplog.text


@pytest.mark.parametrize("name", LOSSY)
def test_one_that_cannot_says_why(bert, caplog, name):
    assert largest_gap(started_from(bert, name, {}), bert) > 0.01
    assert LOSSY[name] in caplog.text


def test_more_lstms_leave_a_trained_rnn_as_it_is():
    rnn = small.backbone("rnn")
    assert largest_gap(started_from(rnn, "rnn_in", {}), rnn) < 2e-5


@pytest.mark.parametrize(("name", "options"), ADDING_PARTS, ids=str)
def test_the_added_parts_alone_can_learn(bert, name, options):
    backbone = started_from(bert, name, options)
    shared = named_weights(bert)
    model = Classifier(backbone, 2)
    helpers.randomize(model.head)
    added = {key: weight for key, weight in named_weights(backbone).items() if key not in shared}
    for weight in model.weights:
        weight.trainable = any(weight is each for each in added.values())
    before = {key: weight.numpy() for key, weight in added.items()}

    model.compile(BertAdam(1e-3, decay_rate=0))
    batch = tf.nest.map_structure(tf.constant, small.batch() | {"labels": np.int32([0, 1, 1, 0])})
    losses = [float(model.train_step(batch)["loss"]) for _ in range(3)]
    assert losses[2] < losses[1] < losses[0]
    for key, weight in added.items():  # the last block's one query meets only half of the distances
        assert np.mean(weight.numpy() != before[key]) > 0.5, key


@pytest.mark.parametrize(("name", "options"), ADDING_PARTS, ids=str)
def test_only_a_change_of_architecture_is_a_warm_start(name, options):
    from_scratch = small.config(name, **options)
    assert not from_scratch.is_warm_start
    assert not encoder_settings.resolve(None, helpers.NO_DROPOUT, from_scratch).is_warm_start


def test_finetune_starts_warm_and_stores_nothing_about_it(classifier, sample, tmp_path):
    flags = {"encoder": "rnn_in", "set": {"num_hidden_layers": 2}, "steps": 1, "learning_rate": 1e-12}
    model = bert_zoo.finetune(model=classifier, train=sample / "dev.csv", **flags, output=tmp_path)
    small.assert_close(model.embed(helpers.AWKWARD), bert_zoo.load(classifier).embed(helpers.AWKWARD))
    assert list(json.loads((tmp_path / "zoo.json").read_text())["encoder"]) == list(encoder_settings.KEYS)
    assert "warm_start" not in (tmp_path / "zoo.json").read_text() + (tmp_path / "run.json").read_text()


@pytest.mark.exhaustive
def test_each_begins_as_a_published_bert(hub):
    published = bert_zoo.load("hf://google/bert_uncased_L-2_H-128_A-2", precision="float32").backbone
    for name, options in LOSSLESS:
        gap = largest_gap(started_from(published, name, options), published)
        print(f"{name}: {gap:.1e}")
        assert gap < 2e-5
