"""Temperatures, thresholds, the sheet of errors and the report."""

import csv
import html.parser
import itertools
import json

import numpy as np
import pytest
import scipy.special
import sklearn.calibration
import tensorflow as tf

import bert_zoo
import sflm_tf
from bert_zoo.metrics import calibration
from bert_zoo.settings import schema
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.workflows import finetune
from tests import helpers

TEXTS = ["fig plum", "cat", "owl dog fig", "lime", "pear fox", "猫"]


@pytest.fixture(scope="module")
def model(words, tmp_path_factory):
    return helpers.random_model(tmp_path_factory.mktemp("model"), words, "classifier")


def card(folder):
    return json.loads((folder / "zoo.json").read_text())


def test_the_calibration_error_is_that_of_scikit_learns_quantile_bins():
    random = np.random.default_rng(0)
    confidences = random.uniform(0.3, 1, 1000)
    is_right = random.random(1000) < confidences**2
    accuracy, confidence = sklearn.calibration.calibration_curve(is_right, confidences, n_bins=10, strategy="quantile")
    assert calibration.error(confidences, is_right) == pytest.approx(np.abs(accuracy - confidence).mean())


def test_the_fit_finds_the_temperature_that_the_labels_were_drawn_at():
    random = np.random.default_rng(0)
    logits = 6 * random.normal(size=(5000, 4))
    classes = (logits / 3 + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert 1 / calibration.best_factor(logits, classes) == pytest.approx(3, rel=0.05)


def test_the_confidence_fits_even_if_wrong_answers_rank_the_true_class_low():
    random = np.random.default_rng(0)
    logits = random.normal(size=(5000, 100))
    logits[:, 0] += random.uniform(3, 8, 5000)
    is_right = random.random(5000) < scipy.special.softmax(2 * logits, axis=1).max(axis=1)
    classes = np.where(is_right, logits.argmax(axis=1), logits.argmin(axis=1))
    assert calibration.best_factor(logits, classes) == pytest.approx(2, rel=0.1)


def test_a_threshold_takes_all_rows_of_one_confidence_or_none():
    curve = calibration.coverage(np.array([0.6, 0.9, 0.6, 0.5]), np.array([True, True, False, False]))
    np.testing.assert_allclose(curve, [[0.9, 0.6, 0.5], [0.25, 0.75, 1], [1, 2 / 3, 0.5]])


def test_dev_rows_fit_a_temperature_that_changes_no_weight(pretrained, sample, tmp_path):
    flags = {"model": pretrained, "train": sample / "train.csv", "dev": sample / "more_dev.csv", "steps": 20}
    plain = bert_zoo.finetune(**flags, learning_rate=0.003, calibrate=False, output=tmp_path / "plain")
    fitted = bert_zoo.finetune(**flags, learning_rate=0.003, output=tmp_path / "fitted")
    helpers.assert_same_weights(tmp_path / "plain", tmp_path / "fitted")
    before, after = ([list(row["probabilities"].values()) for row in each.predict(TEXTS)] for each in (plain, fitted))
    expected = scipy.special.softmax(np.log(before) / card(tmp_path / "fitted")["temperature"], axis=1)
    np.testing.assert_allclose(after, expected, atol=1e-5)
    scores = fitted.evaluate(sample / "more_dev.csv")
    assert scores["loss"] < plain.evaluate(sample / "more_dev.csv")["loss"]
    stored = json.loads((tmp_path / "fitted" / "dev_scores.json").read_text())
    assert stored["calibration_error"] == pytest.approx(scores["calibration_error"], abs=1e-5)


def coin_tosses(count):
    words = ["apple", "pear", "plum", "fig", "lime", "cat", "dog", "fox", "owl"]
    texts = np.random.default_rng(0).permutation([" ".join(each) for each in itertools.combinations(words, 3)])
    return [{"text": str(text), "label": ("heads", "tails")[number % 2]} for number, text in enumerate(texts[:count])]


def test_a_model_that_knows_a_few_rows_by_heart_is_not_sure_of_other_rows(pretrained, tmp_path):
    rows = coin_tosses(84)
    flags = {"model": pretrained, "train": rows[:48], "steps": 400, "learning_rate": 0.005}
    plain = bert_zoo.finetune(**flags, calibrate=False, output=tmp_path / "plain")
    fitted = bert_zoo.finetune(**flags, output=tmp_path / "fitted")
    helpers.assert_same_weights(tmp_path / "plain", tmp_path / "fitted")
    unseen = [row["text"] for row in rows[48:]]
    before, after = (np.mean([row["confidence"] for row in each.predict(unseen)]) for each in (plain, fitted))
    assert before > 0.85
    assert after < 0.7


@pytest.mark.parametrize(
    ("flags", "has_twin"),
    [({}, True), ({"dev_fraction": 0}, False), ({"steps": 1}, False), ({"calibrate": False}, False)],
)
def test_a_twin_is_trained_only_if_rows_are_repeated_and_no_flag_declines(pretrained, flags, has_twin):
    settings = schema.resolve(FinetuneSettings, {"model": pretrained, "train": coin_tosses(40), "output": "x"} | flags)
    training = finetune.build(settings, tf.distribute.get_strategy(), finetune.read(settings), is_for_user=True)
    assert bool(training.calibrate) == has_twin


def test_classes_of_one_row_get_a_warning_and_no_temperature(pretrained, tmp_path, capsys):
    rows = coin_tosses(4) + [row | {"label": row["text"]} for row in coin_tosses(14)[4:]]
    bert_zoo.finetune(model=pretrained, train=rows, steps=2, output=tmp_path)
    assert "no temperature can be fitted" in capsys.readouterr().err
    assert card(tmp_path).get("temperature") is None


@pytest.mark.slow
def test_a_prompt_gets_a_temperature_from_its_dev_rows(pretrained, sample, tmp_path):
    prompt = {"template": "{text} it is {mask}.", "label_words": {"fruit": "fig", "动物": "cat"}, "method": "lmbff"}
    rows = {"train": sample / "train.csv", "dev": sample / "more_dev.csv"}
    trained = sflm_tf.train(model=pretrained, **rows, **prompt, steps=2, output=tmp_path)
    assert card(tmp_path)["temperature"] > 0
    assert trained.evaluate(rows["dev"])["loss"] < helpers.metrics(tmp_path)[-1]["eval_loss"]


def test_predict_and_the_export_abstain_on_the_same_rows(model, cli, tmp_path):
    whole = bert_zoo.load(model).predict(TEXTS)
    threshold = float(np.median([row["confidence"] for row in whole]))
    limited = bert_zoo.load(model).predict(TEXTS, threshold=threshold, top_k=2)
    for row, short in zip(whole, limited, strict=True):
        assert list(short["probabilities"].values()) == sorted(row["probabilities"].values(), reverse=True)[:2]
        assert short["confidence"] == row["probabilities"][row["label"]]
        assert "abstained" not in row
    assert sum(row["abstained"] for row in limited) == len(TEXTS) / 2

    version = bert_zoo.export(model=model, output=tmp_path / "serving", threshold=threshold, signatures="text")
    served = tf.saved_model.load(str(version)).signatures["serving_default"](text=tf.constant(TEXTS))
    assert served["abstained"].numpy().tolist() == [row["abstained"] for row in limited]

    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    printed = cli("predict", model=model, input=tmp_path / "texts.txt", threshold=threshold, top_k=2, format="csv").out
    table = list(csv.DictReader(printed.splitlines()))
    assert [[row["top_1"], row["top_2"]] for row in table] == [list(row["probabilities"]) for row in limited]
    assert [row["abstained"] for row in table] == [json.dumps(row["abstained"]) for row in limited]


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_sheet_and_the_report_hold_the_wrong_rows_as_text(model, cli, tmp_path):
    texts = ["=SUM(A1) fig", "<script>alert(1)</script> cat", *TEXTS]
    answers = bert_zoo.load(model).predict(texts)
    labels = [{"a": "b", "b": "c", "c": "a"}[row["label"]] for row in answers[:4]] + [
        row["label"] for row in answers[4:]
    ]
    rows = tmp_path / "rows.csv"
    rows.write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in zip(texts, labels, strict=True)))
    flags = {"model": model, "input": rows, "errors": tmp_path / "errors.csv", "report": tmp_path / "report.html"}
    assert json.loads(cli("evaluate", **flags).out)["accuracy"] == 0.5

    sheet = list(csv.DictReader(flags["errors"].read_text("utf-8-sig").splitlines()))
    assert {row["line"]: row["text"] for row in sheet} == {
        "2": f"'{texts[0]}",
        "3": texts[1],
        "4": texts[2],
        "5": texts[3],
    }
    assert [float(row["confidence"]) for row in sheet] == pytest.approx(
        sorted(row["confidence"] for row in answers[:4])[::-1]
    )
    page = Page(flags["report"].read_text())
    assert "svg" in page.tags
    assert "script" not in page.tags
    assert all(text in "".join(page.texts) for text in [*texts[:4], "Reliability", "The classes most often confused"])

    cli("evaluate", **flags).refused("errors.csv", "--overwrite")
    cli("evaluate", "--overwrite", **flags | {"errors": rows}).refused("--errors is also an input")
    cli("evaluate", "--overwrite", **flags | {"errors": flags["report"]}).refused("the same file")


def test_a_model_with_no_confidence_refuses_these_flags(words, sample, cli, tmp_path):
    flags = {"model": helpers.random_model(tmp_path / "model", words, "regression"), "input": sample / "pairs.csv"}
    cli("predict", **flags, threshold=0.5).refused("--threshold", "gives scores")
    cli("evaluate", **flags, report=tmp_path / "report.html").refused("--report", "gives scores")
    cli("export", model=flags["model"], output=tmp_path / "serving", threshold=0.5).refused("--threshold")
    cli("predict", **flags, threshold=50).refused("--threshold", "at most 1")
