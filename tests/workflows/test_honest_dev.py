"""Dev rows are never training rows in disguise, and too few of them choose nothing."""

import itertools
import json
import random
from unittest import mock

import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs import duplicates
from bert_zoo.inputs.examples import Example
from bert_zoo.settings import schema
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.workflows import finetune

WORDS = ["apple", "pear", "plum", "fig", "lime", "cat", "dog", "fox", "owl"]
TEXTS = random.Random(0).sample([" ".join(words) for words in itertools.permutations(WORDS, 4)], 700)


def rows(texts, classes=2):
    return [{"text": text, "label": f"class {number % classes}"} for number, text in enumerate(texts)]


@pytest.fixture
def prepared(pretrained, tmp_path):
    def prepare(**flags):
        settings = schema.resolve(FinetuneSettings, {"model": pretrained, "output": tmp_path / "run"} | flags)
        return finetune.build(settings, tf.distribute.get_strategy(), finetune.read(settings))

    return prepare


def test_texts_are_duplicates_if_the_model_sees_the_same_tokens(words):
    texts = ["the fig.", "The  FIG .", "thé fig.\u200b", "the cat.", "fig 😀", "fig 🙁", "fig"]
    examples = [Example((text,)) for text in texts]
    assert duplicates.groups(duplicates.by_tokens(words, examples)).tolist() == [0, 0, 0, 1, 2, 2, 3]
    assert duplicates.groups(duplicates.by_words(examples)).tolist() == [0, 0, 0, 1, 2, 3, 4]
    pairs = [Example(("fig cat", "dog")), Example(("fig", "cat dog"))]
    assert duplicates.groups(duplicates.by_tokens(words, pairs)).tolist() == [0, 1]


def test_spellings_of_one_text_are_held_out_together(pretrained, tmp_path):
    train = [row | {"text": spell(row["text"])} for row in rows(TEXTS[:50]) for spell in (str.lower, str.title)]
    bert_zoo.finetune(model=pretrained, train=train, steps=1, output=tmp_path)
    lines = json.loads((tmp_path / "dev_scores.json").read_text())["held_out_lines"]
    assert len(lines) == 8
    assert len({train[line]["text"].lower() for line in lines}) == 4


def test_dev_rows_that_are_training_rows_are_not_scored(pretrained, tmp_path, capsys):
    dev = rows([*(text.upper() for text in TEXTS[:6]), *TEXTS[100:104]])
    bert_zoo.finetune(model=pretrained, train=rows(TEXTS[:20]), dev=dev, steps=1, output=tmp_path)
    assert "overlap: 6 of the 10 dev rows" in capsys.readouterr().err
    assert json.loads((tmp_path / "dev_scores.json").read_text())["examples"] == 4


def test_the_training_file_as_dev_file_gives_no_score(prepared, capsys):
    training = prepared(train=rows(TEXTS[:20]), dev=rows(TEXTS[:20]))
    assert "overlap: 20 of the 20 dev rows" in capsys.readouterr().err
    assert training.plan.evaluate is None


@pytest.mark.parametrize(("count", "chooses"), [(29, False), (30, True)])
def test_too_few_dev_rows_pick_no_step_and_fit_no_temperature(prepared, count, chooses):
    training = prepared(train=rows(TEXTS[:20]), dev=rows(TEXTS[100 : 100 + count]))
    assert training.plan.evaluate
    assert (bool(training.plan.select), bool(training.calibrate)) == (chooses, chooses)


def test_a_flag_still_has_a_few_dev_rows_pick_the_step(prepared):
    assert prepared(train=rows(TEXTS[:20]), dev=rows(TEXTS[100:104]), keep="best").plan.select


@pytest.mark.parametrize("large_class", [6, 300])
def test_no_rows_are_held_out_if_only_a_few_classes_could_spare_any(prepared, large_class):
    train = rows(TEXTS[:400], classes=100) + [{"text": text, "label": "large"} for text in TEXTS[-large_class:]]
    training = prepared(train=train)
    assert (training.plan.evaluate, training.plan.select, training.calibrate) == (None, None, None)


@pytest.mark.slow
def test_labels_that_a_coin_gave_are_not_learned(real, hub, tmp_path):
    model = "hf://google/bert_uncased_L-2_H-128_A-2"
    bert_zoo.finetune(model=model, train=real / "cases/answers/coin_near.csv", epochs=20, output=tmp_path)
    assert json.loads((tmp_path / "dev_scores.json").read_text())["accuracy"] < 0.7


@pytest.mark.parametrize(("keep", "passes"), [("last", 4), ("best", 5)])
def test_the_stored_scores_are_the_kept_steps_and_the_last_step_is_scored_once(pretrained, tmp_path, keep, passes):
    dev = rows(TEXTS[100:140])
    flags = {"steps": 8, "eval_steps": 2, "learning_rate": 0.03, "keep": keep, "calibrate": False}
    with mock.patch.object(Runner, "__call__", autospec=True, side_effect=Runner.__call__) as pass_over_rows:
        model = bert_zoo.finetune(model=pretrained, train=rows(TEXTS[:20]), dev=dev, output=tmp_path, **flags)
    assert pass_over_rows.call_count == passes
    stored = json.loads((tmp_path / "dev_scores.json").read_text())
    assert stored["loss"] == pytest.approx(model.evaluate(input=dev)["loss"], abs=1e-6)
