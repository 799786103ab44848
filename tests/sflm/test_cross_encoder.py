"""Pairs with no flag: the labelled rows choose a cross-encoder, whose own logits start the new head."""

import itertools

import numpy as np
import pytest

import bert_zoo
import sflm_tf
from bert_zoo.errors import UserError
from bert_zoo.settings import defaults as shared_defaults
from tests import helpers

WORDS = [*helpers.TOPICS["fruit"], "cat", "dog", "fox", "owl"]
PAIRS = [{"text": first, "text_pair": second} for first, second in itertools.product(WORDS, repeat=2)]


@pytest.fixture(scope="module")
def rerankers(words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rerankers")
    return [
        str(helpers.random_model(folder / str(layers), words, "regression", num_hidden_layers=layers))
        for layers in (1, 2)
    ]


@pytest.fixture(scope="module")
def rows(rerankers):
    """Their labels follow the second reranker's score, but against its direction."""
    scores = np.array([answer["score"] for answer in bert_zoo.load(rerankers[1]).predict(PAIRS)])
    return [
        pair | {"label": "yes" if low else "no"} for pair, low in zip(PAIRS, scores < np.median(scores), strict=True)
    ]


def test_the_labelled_rows_choose_the_start_and_a_second_call_keeps_it(rerankers, rows, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(
        shared_defaults, "models_for", lambda _: shared_defaults.ENGLISH._replace(pairs=tuple(rerankers))
    )
    model = sflm_tf.train(train=rows[::2], output=tmp_path)
    assert f"Using --model={rerankers[1]}, as it fits left-out rows best" in caplog.text
    assert model.evaluate(rows[1::2])["accuracy"] > 0.75
    before = helpers.weights(tmp_path)
    sflm_tf.train(train=rows[::2], output=tmp_path)
    assert caplog.text.count("Trying ") == 2
    assert all(np.array_equal(before[name], value) for name, value in helpers.weights(tmp_path).items())


def test_what_is_no_cross_encoder_or_no_pair_is_refused(rerankers, rows, pretrained, sample):
    with pytest.raises(UserError, match="no classifier or score for pairs"):
        sflm_tf.train(train=rows, model=pretrained, method="cross_encoder")
    with pytest.raises(UserError, match="needs pairs of texts"):
        sflm_tf.train(train=sample / "train.csv", model=rerankers[0], method="cross_encoder")
