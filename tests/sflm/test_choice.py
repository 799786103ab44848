"""The method and the models that `sflm train` picks when no flag names them."""

import pytest

from bert_zoo.errors import UserError
from bert_zoo.settings import schema
from sflm_tf import data, learning_rate
from sflm_tf.methods import auto
from sflm_tf.settings import TrainSettings

ENGLISH = ["The battery died within a week.", "Setup took two minutes and it just works.", "I would not buy it again."]
CHINESE = ["送餐太慢了，饭都凉了。", "味道很好，分量也足，下次还会再点。", "包装破了，汤洒得到处都是。"]
GERMAN = ["Der Akku war nach einer Woche leer.", "Das Gerät läuft einfach.", "Ich würde es nicht wieder kaufen."]


def settled(texts=ENGLISH, classes=2, pool=100, **flags):
    train = [{"text": f"{text} {label}", "label": f"class {label}"} for text in texts for label in range(classes)]
    if pool:
        flags["unlabeled"] = [{"text": f"{texts[0]} {number}"} for number in range(pool)]
    settings = schema.resolve(TrainSettings, {"train": train, "output": "never written"} | flags)
    return auto.settle(settings, data.read(settings))


@pytest.mark.parametrize(
    ("case", "method", "model"),
    [
        ({}, "combined", "FacebookAI/roberta-base"),
        ({"pool": 10}, "sflm", "FacebookAI/roberta-base"),
        ({"pool": 0}, "lmbff", "FacebookAI/roberta-base"),
        ({"threshold": 0.8}, "sflm", "FacebookAI/roberta-base"),
        ({"classes": 11}, "embedding", "all-mpnet-base-v2"),
        ({"classes": 11, "template": "{text} {mask}"}, "combined", "FacebookAI/roberta-base"),
        ({"contrastive_steps": 30}, "embedding", "all-mpnet-base-v2"),
        ({"texts": [text.upper() for text in ENGLISH]}, "combined", "FacebookAI/roberta-base"),
        ({"texts": CHINESE}, "embedding", "paraphrase-multilingual-MiniLM-L12-v2"),
        ({"texts": CHINESE, "method": "sflm"}, "sflm", "bert-base-chinese"),
        ({"texts": GERMAN, "pool": 0}, "embedding", "paraphrase-multilingual-MiniLM-L12-v2"),
        ({"texts": GERMAN, "method": "lmbff"}, "lmbff", "xlm-roberta-base"),
    ],
)
def test_the_rows_decide_and_the_log_says_so(case, method, model, capsys):
    settings = settled(**case)
    assert settings.method == method
    assert settings.model.endswith(model)
    assert f"Using --model={settings.model}" in capsys.readouterr().err


def test_a_named_model_fills_a_prompt_if_it_can(pretrained, classifier):
    assert settled(model=pretrained).method == "sflm"
    assert settled(model=pretrained, classes=11).method == "sflm"
    assert settled(model=classifier).method == "embedding"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, (8, 6, True, None)),
        ({"config": "fast"}, (4, 3, False, 0.95)),
        ({"config": "paper"}, (8, 0, True, 0.95)),
        ({"train_layers": 0, "teacher_dropout": False, "threshold": 0}, (8, 0, False, 0)),
    ],
)
def test_recipes_and_flags_keep_their_values_beside_the_defaults(flags, expected):
    settings = settled(**flags)
    assert (settings.batch_size, settings.train_layers, settings.teacher_dropout, settings.threshold) == expected


@pytest.mark.parametrize(
    ("flags", "classes", "blocks", "expected"),
    [
        ({"method": "sflm"}, 2, 6, 2e-5),
        ({"method": "sflm", "train_layers": 0}, 2, 12, 2e-5),
        ({"method": "sflm"}, 2, 12, 4e-5),
        ({"method": "sflm"}, 3, 6, 4e-5),
        ({"method": "combined"}, 2, 6, 4e-5),
        ({"method": "sflm", "config": "fast"}, 2, 2, 4e-5),
        ({"method": "sflm", "learning_rate": 1e-3}, 2, 6, 1e-3),
    ],
)
def test_the_rate_is_lower_only_to_self_train_a_whole_model_on_two_classes(flags, classes, blocks, expected):
    assert learning_rate.settle(settled(**flags), classes, blocks).learning_rate == expected


def test_flags_that_the_method_ignores_are_named(capsys):
    settled(method="embedding", steps=5, threshold=0.5)
    assert "--steps, --threshold can have no effect" in capsys.readouterr().err
    with pytest.raises(UserError, match="--sentence_model is only for --method=combined"):
        settled(method="lmbff", sentence_model="any")
    with pytest.raises(UserError, match="--contrastive_steps tunes the encoder of --method=embedding"):
        settled(method="lmbff", contrastive_steps=30)
