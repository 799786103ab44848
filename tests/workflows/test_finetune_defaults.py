"""What `finetune` does with no flags: its rate and length, its warnings, and a change of classes."""

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.settings import defaults
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.workflows import finetune
from tests import helpers

TINY_BERT = "hf://google/bert_uncased_L-2_H-128_A-2"


def test_a_narrow_model_and_a_small_file_get_a_higher_rate_and_more_epochs(pretrained, sample, tmp_path):
    settings = FinetuneSettings(model=str(pretrained), train=str(sample / "dev.csv"), output=str(tmp_path / "out"))
    built = finetune.build(settings, tf.distribute.get_strategy(), finetune.read(settings))
    assert (built.settings.learning_rate, built.settings.epochs) == (pytest.approx(2.4e-3), 60)
    assert not (tmp_path / "out").exists()


def test_a_deep_model_keeps_googles_rate_in_a_short_run():
    assert defaults.finetuning_rate(False, width=16, layers=6, steps=999).value == 5e-5
    assert defaults.finetuning_rate(False, width=16, layers=6, steps=1000).value == pytest.approx(2.4e-3)
    assert defaults.finetuning_rate(False, width=16, layers=5, steps=999).value == pytest.approx(2.4e-3)


@pytest.mark.slow
def test_a_run_that_has_not_learned_warns_once_even_with_no_dev_rows(pretrained, sample, cli, tmp_path):
    flags = {"model": pretrained, "train": sample / "dev.csv", "learning_rate": 1e-9, "steps": 4, "eval_steps": 1}
    assert cli("finetune", **flags, output=tmp_path / "without").err.count("Train for more --epochs") == 1
    with_dev = cli("finetune", **flags, dev=sample / "train.csv", output=tmp_path / "with")
    assert with_dev.err.count("Train for more --epochs") == 1
    assert "about 11 rows a class. From so few, `sflm train`" in with_dev.err


def test_classes_that_remain_keep_their_weights_in_any_order(classifier, tmp_path):
    rows = [{"text": "the fig", "label": label} for label in ("动物", "fruit", "a new one")]
    model = bert_zoo.finetune(model=classifier, train=rows, steps=1, learning_rate=1e-12, output=tmp_path)
    old, new = (helpers.weights(folder)["classifier/kernel"] for folder in (classifier, tmp_path))
    for column, label in enumerate(bert_zoo.load(classifier).labels):
        np.testing.assert_allclose(new[:, model.labels.index(label)], old[:, column], atol=1e-8)
    assert model.labels[0] == "a new one"


@pytest.mark.slow
def test_forty_rows_are_learned(real, hub, tmp_path):
    model = bert_zoo.finetune(model=TINY_BERT, train=real / "cases/forty-rows.csv", output=tmp_path)
    assert model.evaluate(real / "cases/forty-rows-test.csv")["accuracy"] > 0.96


@pytest.mark.slow
def test_a_new_class_does_not_cost_the_old_ones(real, hub, tmp_path):
    cases = real / "cases"
    bert_zoo.finetune(model=TINY_BERT, train=cases / "new-class-train.csv", epochs=3, output=tmp_path / "old")
    model = bert_zoo.finetune(
        model=tmp_path / "old", train=cases / "new-class-more.csv", epochs=3, seed=1, output=tmp_path / "new"
    )
    assert model.evaluate(cases / "new-class-test.csv")["accuracy"] > 0.96


@pytest.mark.slow
def test_a_rare_class_that_is_never_given_gets_one_warning_with_its_remedy(real, hub, cli, tmp_path):
    log = cli("finetune", model=TINY_BERT, train=real / "cases/imbalance.csv", epochs=3, output=tmp_path).err
    assert log.count("--class_weights=balanced") == 1
