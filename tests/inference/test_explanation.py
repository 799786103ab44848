"""`predict --explain`."""

import csv
import json

import numpy as np
import pytest
import scipy.special

import bert_zoo
from bert_zoo.inference import explanation
from bert_zoo.inputs.examples import Example
from tests import helpers


def spelled(*texts):
    return [texts[index][start:end] for index, start, end in explanation.words_of(Example(texts))]


def test_words_are_found_in_any_script_and_keep_their_inner_marks():
    assert spelled('"Don\'t" e-mail me... 😀 — नमस्ते') == ["Don't", "e-mail", "me", "😀", "नमस्ते"]
    assert spelled("味道很好，下次 OK", "") == ["味道", "很", "好", "下次", "OK"]


def counted(text, most_words=1000):
    """Explains a model whose evidence is the number of figs. It also gives how many rows that model was asked for."""
    asked = []

    def evidence(changed, rows):
        asked.extend(changed)
        return np.array([row.texts[0].count("fig") for row in changed], float)

    (words,) = explanation.explain([Example((text,))], evidence, np.array([text.count("fig")]), most_words)
    return np.array([word["weight"] for word in words]), len(asked)


@pytest.mark.parametrize("length", [1, 18, 27, 500])
def test_the_deciding_word_is_found_in_a_bounded_number_of_passes(length):
    place = length * 2 // 3
    weights, passes = counted(" ".join(["fig" if index == place else "cat" for index in range(length)]))
    assert passes <= 18
    assert len(weights) == length
    assert weights[place] == weights.max()
    assert weights.sum() == pytest.approx(1, abs=1e-4)
    assert np.count_nonzero(weights) <= max(1, np.ceil(length / 27))


def test_words_that_the_model_cannot_read_weigh_nothing():
    assert counted("fig cat fig", most_words=2)[0].tolist() == [1, 0, 0]


def test_a_weight_is_the_fall_in_the_log_odds_of_the_label(classifier):
    model = bert_zoo.load(classifier)
    answer, empty = model.predict(["the fig, and Plum", " "], explain=True, top_k=1)
    assert empty["explanation"] == []
    assert [word["text"] for word in answer["explanation"]] == ["the", "fig", "and", "Plum"]
    shorter = model.predict(["fig, and Plum", "the, and Plum", "the fig, Plum", "the fig, and"])
    odds = scipy.special.logit([each["probabilities"][answer["label"]] for each in [answer, *shorter]])
    np.testing.assert_allclose([word["weight"] for word in answer["explanation"]], odds[0] - odds[1:], atol=1e-3)


@pytest.mark.parametrize("kind", ["regression", "multi_label"])
def test_both_texts_of_a_pair_are_explained(kind, words, tmp_path):
    model = bert_zoo.load(helpers.random_model(tmp_path, words, kind))
    (answer,) = model.predict(["fig cat"], ["owl"], explain=True)
    places = [(word["in"], word["start"], word["end"]) for word in answer["explanation"]]
    assert places == [("text", 0, 3), ("text", 4, 7), ("text_pair", 0, 3)]
    assert all(word["weight"] for word in answer["explanation"])
    if kind == "regression":
        (without_fig,) = model.predict(["cat"], ["owl"])
        assert answer["explanation"][0]["weight"] == pytest.approx(answer["score"] - without_fig["score"], abs=1e-5)


def test_offsets_in_a_sheet_fit_its_guarded_text(classifier, tmp_path):
    path = bert_zoo.predict(model=classifier, input=[{"text": "=fig cat"}], explain=True, output=tmp_path / "out.csv")
    (row,) = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert [row["text"][word["start"] : word["end"]] for word in json.loads(row["explanation"])] == ["=fig", "cat"]


def test_a_reader_is_refused(words, tmp_path):
    with pytest.raises(bert_zoo.UserError, match="needs a classifier or a regression"):
        bert_zoo.load(helpers.random_model(tmp_path, words, "span")).predict(["a"], ["b"], explain=True)
