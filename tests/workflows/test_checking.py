"""`evaluate` with texts of no class, and against a baseline."""

import csv
import json
import random
import shutil

import numpy as np
import pytest
import scipy.stats

import bert_zoo
from tests import helpers

WORDS = [*helpers.TOPICS["fruit"], *helpers.TOPICS["动物"]]
TEXTS = [" ".join(random.Random(seed).choices(WORDS, k=1 + seed % 4)) for seed in range(60)]


@pytest.fixture(scope="module")
def model(words, tmp_path_factory):
    return helpers.random_model(tmp_path_factory.mktemp("model"), words, "classifier")


def with_labels(model, labels, folder):
    shutil.copytree(model, folder)
    card = json.loads((folder / "zoo.json").read_text())
    (folder / "zoo.json").write_text(json.dumps(card | {"labels": labels}))
    return folder


def test_texts_of_no_class_are_scored_by_confidence_alone(model, tmp_path):
    answers = bert_zoo.load(model).predict(TEXTS)
    confidences = np.array([answer["confidence"] for answer in answers])
    is_outside = np.arange(len(TEXTS)) % 3 == 0
    rows = [
        {"text": text, "label": "none" if outside else answer["label"]}
        for text, answer, outside in zip(TEXTS, answers, is_outside, strict=True)
    ]
    rows[0]["text"] += " <script>"
    confidences[0] = bert_zoo.load(model).predict([rows[0]["text"]])[0]["confidence"]
    threshold = float(np.mean(np.unique(confidences.round(4))[20:22]))
    flags = {"model": model, "input": rows, "out_of_scope": "none"}
    scores = bert_zoo.evaluate(**flags, threshold=threshold, wanted_accuracy=0.6, report=tmp_path / "page.html")

    inside, outside = confidences[~is_outside], confidences[is_outside]
    assert (scores["examples"], scores["out_of_scope_examples"], scores["accuracy"]) == (40, 20, 1)
    ranked_higher = scipy.stats.mannwhitneyu(inside, outside).statistic
    assert scores["out_of_scope_auroc"] == pytest.approx(ranked_higher / (40 * 20), abs=0.005)
    assert scores["out_of_scope_caught"] == np.mean(outside < threshold)
    assert scores["answered"] == np.mean(inside >= threshold)
    assert scores["accuracy_when_answered"] == np.mean(~is_outside[confidences >= threshold])
    assert bert_zoo.evaluate(**flags, threshold=scores["suggested_threshold"])["accuracy_when_answered"] >= 0.6
    page = (tmp_path / "page.html").read_text()
    assert "Texts of no class caught" in page
    assert "<mark" in page
    assert "<script" not in page


@pytest.mark.parametrize(
    ("flags", "labels", "message"),
    [
        ({"out_of_scope": "a"}, "ab", "one of the model's classes"),
        ({"out_of_scope": "x"}, "ab", "no row has the label 'x'"),
        ({"out_of_scope": "x"}, "xx", "every row is out of scope"),
        ({"changes": "never.csv"}, "ab", "needs `baseline`"),
    ],
)
def test_flags_that_cannot_apply_are_refused(model, flags, labels, message):
    rows = [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=False)]
    with pytest.raises(bert_zoo.UserError, match=message):
        bert_zoo.evaluate(model=model, input=rows, **flags)


def test_a_baseline_with_other_classes_is_compared_by_name(model, tmp_path):
    older = with_labels(model, ["b", "old", "a"], tmp_path / "older")
    rows = [{"id": f"r{row}", "text": text, "label": "abc"[row % 7 % 3]} for row, text in enumerate(TEXTS)]
    now, was = ([answer["label"] for answer in bert_zoo.load(each).predict(TEXTS)] for each in (model, older))
    is_right, was_right = (np.array(each) == [row["label"] for row in rows] for each in (now, was))
    better, worse = (is_right & ~was_right).sum(), (was_right & ~is_right).sum()
    files = {"changes": tmp_path / "changes.csv", "report": tmp_path / "page.html"}
    scores = bert_zoo.evaluate(model=model, baseline=older, input=rows, **files)

    assert (scores["changed"], scores["better"], scores["worse"]) == (len(TEXTS), better, worse)
    assert scores["baseline"]["accuracy"] == was_right.mean()
    one_tail = scipy.stats.binom.cdf(min(better, worse), better + worse, 0.5)
    assert scores["p_value"] == pytest.approx(min(1, 2 * one_tail))
    by_class = bert_zoo.evaluate(model=model, input=rows, per_class=True)["per_class"]
    assert scores["f1_change"]["c"] == by_class["c"]["f1"]  # the baseline lacks that class
    sheet = list(csv.DictReader(files["changes"].read_text("utf-8-sig").splitlines()))
    assert [row["change"] for row in sheet[:worse]] == ["worse"] * worse
    assert {row["id"]: row["baseline"] for row in sheet} == {f"r{row}": label for row, label in enumerate(was)}
    assert "Against the baseline" in files["report"].read_text()


@pytest.mark.parametrize(("kind", "label"), [("regression", "0.5"), ("multi_label", "a|c")])
def test_a_model_is_no_different_from_itself(kind, label, words, model, tmp_path):
    own = helpers.random_model(tmp_path / "own", words, kind)
    rows = [{"text": text, "text_pair": "fig", "label": label} for text in TEXTS[:4]]
    scores = bert_zoo.evaluate(model=own, baseline=own, input=rows, changes=tmp_path / "changes.csv")
    assert (scores["changed"], scores["p_value"], scores["baseline"]["loss"]) == (0, 1, scores["loss"])
    with pytest.raises(bert_zoo.UserError, match="gives classes, but the model gives"):
        bert_zoo.evaluate(model=own, baseline=model, input=rows)
