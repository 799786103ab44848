"""The estimate of accuracy and the temperature of few-shot models."""

import itertools
import json
import random
import re

import numpy as np
import pytest
import scipy.special

import sflm_tf
from sflm_tf import cross_validation
from sflm_tf.cross_validation import LeftOut
from sflm_tf.linear_head import discriminant
from sflm_tf.prompts import search
from tests import helpers

WORDS = [word for words in helpers.TOPICS.values() for word in words]
TEXTS = random.Random(0).sample([" ".join(words) for words in itertools.permutations(WORDS, 4)], 400)
COIN = [{"text": text, "label": "AB"[number % 2]} for number, text in enumerate(TEXTS)]


def estimate_in(log):
    return [int(number) for number in re.search(r"about (\d+)% right \((\d+)% to (\d+)%\)", log).groups()]


def left_out(logits, classes, groups=None):
    rows = np.arange(len(classes))
    return LeftOut(rows, logits, classes, rows if groups is None else groups, learned_share=0.8)


def drawn(rows, margin, seed):
    """Logits whose median margin is about `margin`, and classes that are drawn with their probabilities."""
    chance = np.random.default_rng(seed)
    logits = chance.normal(size=(rows, 2)) * margin / 0.954
    return logits, (logits + chance.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_and_leave_every_class_a_row(seed):
    chance = np.random.default_rng(seed)
    classes = np.concatenate([np.arange(4), chance.integers(4, size=8)])
    groups = np.unique(chance.integers(9, size=12), return_inverse=True)[1]
    folds = list(cross_validation.folds(classes, groups, 3))
    assert folds
    assert len(np.concatenate(folds)) == len(np.unique(np.concatenate(folds)))
    for rows in folds:
        assert not set(groups[rows]) & set(np.delete(groups, rows))
        assert set(np.delete(classes, rows)) == {0, 1, 2, 3}


def test_a_finished_model_is_surer_than_good_folds_but_hardly_surer_than_folds_that_guess():
    good = left_out(*drawn(2000, margin=3, seed=0))._replace(learned_share=0.5)
    accuracy = good.estimate().accuracy
    assert 1 - good.finished_confidence() == pytest.approx((1 - accuracy) * 0.5**0.5, abs=0.015)
    chance = np.random.default_rng(0)
    guessing = left_out(chance.normal(size=(2000, 10)), chance.integers(10, size=2000))._replace(learned_share=0.5)
    assert 0.1 < guessing.finished_confidence() < 0.16


def test_copies_of_rows_neither_raise_the_estimate_nor_narrow_it():
    vectors, classes = np.random.default_rng(0).normal(size=(40, 64)), np.arange(40) % 2
    once = discriminant.fit(discriminant.Problem(vectors, classes, vectors[:0])).left_out.estimate()
    copies = np.random.default_rng(1).permutation(np.tile(np.arange(40), 2))
    twice = discriminant.fit(
        discriminant.Problem(vectors[copies], classes[copies], vectors[:0], groups=copies)
    ).left_out.estimate()
    assert twice.low < 0.5 < twice.high
    assert twice.high - twice.low == pytest.approx(once.high - once.low, abs=0.03)


@pytest.mark.parametrize("margin", [0.3, 2.5, 6])
def test_many_rows_overrule_the_prior(margin):
    logits, classes = drawn(3000, margin, seed=0)
    assert left_out(7 * logits, classes).calibrating_factor() == pytest.approx(1 / 7, rel=0.2)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits = np.array([[1.0, 0], [0, 1.0]] * 4)
    factor = left_out(logits, logits.argmax(axis=1)).calibrating_factor()
    assert 0.9 < cross_validation.mean_confidence(logits * factor) < 0.98


def test_the_interval_holds_the_true_accuracy():
    truth = scipy.special.softmax(drawn(100_000, 2.5, seed=0)[0], axis=1).max(axis=1).mean()
    estimates = [left_out(*drawn(32, 2.5, seed)).estimate() for seed in range(100)]
    assert np.mean([each.low <= truth <= each.high for each in estimates]) >= 0.95
    assert np.mean([each.high - each.low for each in estimates]) < 0.3


def test_a_factor_gives_the_wanted_confidence():
    logits, _ = drawn(200, 30, seed=0)
    factor = cross_validation.factor_for_confidence(logits, 0.8)
    assert cross_validation.mean_confidence(logits * factor) == pytest.approx(0.8, abs=0.01)


def test_a_file_that_holds_every_row_twice_gets_an_honest_estimate(pretrained, tmp_path, capsys):
    twice = COIN[:20] + [row | {"text": row["text"].upper()} for row in COIN[:20]][::-1]
    sflm_tf.train(model=pretrained, method="embedding", train=twice, output=tmp_path)
    _, low, high = estimate_in(capsys.readouterr().err)
    assert low < 50 < high
    assert high - low > 40  # as for 20 rows


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lmbff", "combined"])
def test_a_prompt_that_learned_noise_is_not_sure_of_new_texts(method, hub, tmp_path, capsys, monkeypatch):
    flags = {"model": "hf://google/bert_uncased_L-2_H-128_A-2", "method": method, "train": COIN[:32]}
    flags |= {"learning_rate": 1e-3, "steps": 100}
    if method == "combined":
        flags |= {"sentence_model": flags["model"], "unlabeled": [{"text": text} for text in TEXTS[100:160]]}
    searched_rows, begin = [], search.Search.__init__

    def watched(self, model, tokenizer, data, *limits):
        searched_rows.append(len(data.train.examples))
        begin(self, model, tokenizer, data, *limits)

    monkeypatch.setattr(search.Search, "__init__", watched)
    model = sflm_tf.train(**flags, output=tmp_path / "run")
    log = capsys.readouterr().err
    assert searched_rows == [32, 16, 16]  # a fold's label words do not rest on the rows that it answers
    assert log.count("Label words:") == 1
    _, low, high = estimate_in(log)
    assert low < 50 < high
    confidence = np.array([answer["confidence"] for answer in model.predict(TEXTS[200:])])
    temperature = json.loads((tmp_path / "run/zoo.json").read_text())["temperature"]
    without_temperature = scipy.special.expit(scipy.special.logit(confidence) * temperature)
    assert confidence.mean() < 0.75 < 0.85 < without_temperature.mean()


@pytest.mark.slow
def test_too_few_dev_rows_choose_nothing_for_a_prompt(flags, sflm):
    flags = {name: value for name, value in flags.items() if name not in ("dev", "unlabeled")} | {"method": "lmbff"}
    result = sflm("train", **flags, calibrate=False)
    assert result.status == 0, result.err
    assert "temperature" not in result.err
    dev = flags["output"].with_name("dev.csv")
    dev.write_text("text,label\nfig it is,fruit\ncat it is,动物\n")
    log = sflm("train", **flags, dev=dev, overwrite=True).err
    assert "The 2 dev rows give only a rough score" in log
    assert "Keeping step" not in log
    assert "by cross-validation" in log


@pytest.mark.slow
def test_one_row_for_each_of_many_classes_is_few_shot_data(pretrained, tmp_path):
    rows = [
        {"text": text, "label": f"intent_{WORDS[row % 5]}_{WORDS[row // 5]}"} for row, text in enumerate(TEXTS[:25])
    ]
    model = sflm_tf.train(model=pretrained, method="embedding", train=rows, contrastive_steps=2, output=tmp_path)
    assert len(model.labels) == 25
