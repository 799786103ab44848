"""The method and the models that `sflm train` picks when no flag names them."""

import functools
from unittest.mock import Mock

import numpy as np
import pytest

from bert_zoo.errors import UserError
from bert_zoo.settings import defaults as shared_defaults
from bert_zoo.settings import schema
from sflm_tf import defaults, reading
from sflm_tf.cross_validation import LeftOut
from sflm_tf.linear_head.discriminant import Problem
from sflm_tf.methods import auto
from sflm_tf.methods.embedding import Embedding
from sflm_tf.settings import TrainSettings

ENGLISH = ["The battery died within a week.", "Setup took two minutes and it just works.", "I would not buy it again."]
CHINESE = ["送餐太慢了，饭都凉了。", "味道很好，分量也足，下次还会再点。", "包装破了，汤洒得到处都是。"]
GERMAN = ["Der Akku war nach einer Woche leer.", "Das Gerät läuft einfach.", "Ich würde es nicht wieder kaufen."]


@pytest.fixture(autouse=True)
def pool_classes(monkeypatch):
    """Stands in for the usual encoder, whose vectors of the pool are clearly of these classes."""
    classes = [0, 1] * 50

    def problem(*_):
        vectors = np.eye(2)[[0, 1, *classes]] + np.random.default_rng(0).normal(0, 0.01, (2 + len(classes), 2))
        return Problem(vectors[:2], np.arange(2), vectors[2:])

    monkeypatch.setattr(Embedding, "untuned_problem", problem)
    return classes


def resolved(texts=ENGLISH, class_count=2, pool=100, **flags):
    train = [{"text": f"{text} {label}", "label": f"class {label}"} for text in texts for label in range(class_count)]
    if pool:
        flags["unlabeled"] = [{"text": f"{texts[0]} {number}"} for number in range(pool)]
    settings = schema.resolve(TrainSettings, {"train": train, "output": "never written"} | flags)
    return auto.resolve(settings, reading.read(settings))


@pytest.mark.parametrize(
    ("case", "method", "model"),
    [
        ({}, "cotraining", "all-mpnet-base-v2"),
        ({"template": "{text} {mask}"}, "combined", "FacebookAI/roberta-base"),
        ({"texts": ENGLISH * 167}, "combined", "FacebookAI/roberta-base"),
        ({"pool": 10}, "sflm", "FacebookAI/roberta-base"),
        ({"pool": 0}, "lmbff", "FacebookAI/roberta-base"),
        ({"threshold": 0.8}, "sflm", "FacebookAI/roberta-base"),
        ({"class_count": 11}, "embedding", "all-mpnet-base-v2"),
        ({"class_count": 11, "template": "{text} {mask}"}, "combined", "FacebookAI/roberta-base"),
        ({"class_count": 11, "teacher": "any"}, "combined", "FacebookAI/roberta-base"),
        ({"contrastive_steps": 30}, "cotraining", "all-mpnet-base-v2"),
        ({"contrastive_steps": 30, "pool": 0}, "embedding", "all-mpnet-base-v2"),
        ({"texts": GERMAN, "prompt_model": "any"}, "cotraining", "paraphrase-multilingual-mpnet-base-v2"),
        ({"texts": [text.upper() for text in ENGLISH]}, "cotraining", "all-mpnet-base-v2"),
        ({"texts": [f"{ENGLISH[0]} {number * 37}" for number in range(500)]}, "cotraining", "all-mpnet-base-v2"),
        ({"texts": CHINESE, "method": "sflm"}, "sflm", "bert-base-chinese"),
        ({"texts": GERMAN, "pool": 0}, "embedding", "paraphrase-multilingual-mpnet-base-v2"),
        ({"texts": GERMAN, "method": "lmbff"}, "lmbff", "xlm-roberta-base"),
    ],
)
def test_the_rows_decide_and_the_log_says_so(case, method, model, capsys):
    settings = resolved(**case)
    assert settings.method == method
    assert settings.model.endswith(model)
    assert f"Using --model={settings.model}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("accuracy", "model", "method"),
    [
        (0.49, None, "combined"),
        (0.5, None, "cotraining"),
        (0.5, shared_defaults.ENGLISH.prompt, "combined"),
        (0.49, shared_defaults.ENGLISH.sentences[0], "cotraining"),
    ],
)
def test_hard_classes_keep_a_prompt_unless_the_model_is_named(monkeypatch, accuracy, model, method):
    monkeypatch.setattr(Embedding, "left_out", lambda *_: Mock(estimate=lambda: Mock(accuracy=accuracy)))
    assert resolved(class_count=3, model=model).method == method


@pytest.mark.parametrize(("commonest", "method"), [(75, "cotraining"), (76, "combined")])
def test_a_pool_that_is_mostly_one_class_keeps_a_prompt(pool_classes, commonest, method):
    pool_classes[:] = [1] * commonest + [0] * (100 - commonest)
    assert resolved().method == method


def test_the_labelled_rows_choose_among_a_languages_encoders():
    settings = resolved(CHINESE)
    assert (settings.method, settings.model) == ("embedding", None)
    assert all(resolved(CHINESE, model=name).method == "embedding" for name in shared_defaults.CHINESE.sentences)


@pytest.mark.parametrize(
    ("class_count", "gain", "taken"), [(2, 0.02, 0), (2, 0.5, 1), (11, 0.02, 1), (11, -0.02, 0)], ids=str
)
def test_with_few_classes_a_second_encoder_must_win_clearly(monkeypatch, class_count, gain, taken):
    candidates = shared_defaults.CHINESE.sentences
    losses = dict(zip(candidates, (np.ones(32), 1 - gain + np.resize([0.3, -0.3], 32)), strict=True))

    def left_out(_method, settings, _data):
        answers = Mock(losses=lambda: losses[settings.model], estimate=lambda: Mock(accuracy=0.5))
        answers.beats = functools.partial(LeftOut.beats, answers)
        return answers

    monkeypatch.setattr(Embedding, "left_out", left_out)
    settings = resolved(CHINESE, class_count)
    assert auto.with_best_model(settings, reading.read(settings)).model == candidates[taken]


def test_a_named_model_fills_a_prompt_if_it_can(pretrained, classifier):
    assert resolved(model=pretrained).method == "sflm"
    assert resolved(model=pretrained, class_count=11).method == "sflm"
    assert resolved(model=classifier).method == "embedding"


@pytest.mark.parametrize("case", [{}, {"class_count": 11}, {"texts": CHINESE}, {"pool": 0}], ids=str)
def test_typing_a_default_or_the_chosen_model_changes_no_choice(case):
    def choices(settings):
        return settings.method, settings.model, settings.sentence_model, settings.prompt_model

    usual = resolved(**case)
    typed = {field.name: getattr(usual, field.name) for field in schema.flags(usual)} | {
        "learning_rate": 4e-5,
        "steps": 80,
    }
    for name, value in typed.items():
        if value is not None and name not in ("train", "unlabeled"):
            assert choices(resolved(**case, **{name: value})) == choices(usual), name


def test_the_rate_is_lower_only_to_self_train_a_whole_model_on_two_classes():
    lowest = defaults.learning_rate(True, 2, True).value
    assert all(
        defaults.learning_rate(*case).value > lowest for case in [(False, 2, True), (True, 3, True), (True, 2, False)]
    )


def test_flags_that_the_method_ignores_are_named(capsys):
    resolved(method="embedding", steps=5, threshold=0.5)
    assert "--threshold, --steps can have no effect" in capsys.readouterr().err
    with pytest.raises(UserError, match="--sentence_model is only for --method=combined"):
        resolved(method="lmbff", sentence_model="any")
    with pytest.raises(UserError, match="--contrastive_steps is only for --method=embedding"):
        resolved(method="lmbff", contrastive_steps=30)
