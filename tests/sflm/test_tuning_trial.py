"""With few classes, left-out rows decide whether the sentence encoder is tuned."""

import numpy as np
import pytest

import sflm_tf
from sflm_tf import defaults
from sflm_tf.cross_validation import LeftOut
from sflm_tf.linear_head import contrastive, tuning_trial
from sflm_tf.methods import combined
from tests import helpers
from tools import stopping
from tools.studies.two_files import cases

pytestmark = pytest.mark.slow


@pytest.fixture
def flags(classifier):
    """Each text has a length of its own."""
    words = ["fig", "cat"] * 4
    rows = [{"text": f"{word} " * (count + 1), "label": str(count % 2)} for count, word in enumerate(words)]
    return {"model": classifier, "train": rows}


def test_a_trial_that_fails_leaves_no_trace_and_typed_steps_are_taken_anyway(flags, monkeypatch, tmp_path, caplog):
    caplog.set_level("INFO", "bert_zoo")
    monkeypatch.setattr(tuning_trial, "_CLEAR_WIN", np.inf)
    sflm_tf.train(**flags, output=tmp_path / "tried")
    assert "Tuning the encoder does not clearly help" in caplog.text
    sflm_tf.train(**flags, contrastive_steps=0, output=tmp_path / "frozen")
    helpers.assert_same_weights(tmp_path / "tried", tmp_path / "frozen")
    assert not helpers.changed_encoder_tensors(flags["model"], tmp_path / "frozen")

    sflm_tf.train(**flags, contrastive_steps=4, output=tmp_path / "typed")
    changed = helpers.changed_encoder_tensors(tmp_path / "frozen", tmp_path / "typed")
    assert changed
    assert not any("embedding" in name for name in changed)


def test_each_fold_tunes_without_the_rows_that_it_answers(flags, monkeypatch, tmp_path):
    seen = []

    def note_lengths(_model, _title, batches, _steps):
        seen.append({int(length) for batch in batches() for length in batch["padding_mask"].numpy().sum(axis=1)})

    monkeypatch.setattr(contrastive.loop, "train_in_memory", note_lengths)
    sflm_tf.train(**flags, contrastive_steps=4, output=tmp_path)
    first, second, whole = seen
    assert (len(first), len(second), len(whole)) == (4, 4, 8)
    assert first | second == whole


def test_a_lower_loss_on_a_single_row_is_no_clear_win():
    classes = np.arange(20) % 2

    def with_wrong_rows(count):
        answers = np.where(np.arange(20) < count, 1 - classes, classes)
        return LeftOut(np.arange(20), np.eye(2)[answers], classes, np.arange(20), 0.5)

    assert with_wrong_rows(7).beats(with_wrong_rows(8), standard_errors=0)
    assert not with_wrong_rows(7).beats(with_wrong_rows(8), standard_errors=1)
    assert with_wrong_rows(2).beats(with_wrong_rows(8), standard_errors=1)


@pytest.mark.parametrize(("rows", "row_cost", "steps"), [(1000, 1.0, 30), (1001, 1.0, 0), (300, 4.0, 0)])
def test_there_is_no_trial_on_more_rows_than_it_can_read_quickly(rows, row_cost, steps):
    assert defaults.contrastive_steps(2, rows, False, False, row_cost).value == steps


@pytest.mark.parametrize(("class_count", "steps"), [(10, 30), (11, 0)])
def test_combined_tunes_its_encoder_only_for_few_classes(pretrained, class_count, steps, tmp_path):
    names = ["the", "it", "is", *helpers.TOPICS["fruit"], *helpers.TOPICS["动物"]][:class_count]
    rows = [{"text": name, "label": name} for name in names]
    flags = {"model": pretrained, "sentence_model": pretrained, "template": "{mask} {text}", "output": tmp_path}
    flags |= {"train": rows, "unlabeled": rows}
    settings, _ = stopping.arguments_at(combined, "open_sentence_encoder", lambda: sflm_tf.train(**flags))
    assert (settings.method, settings.contrastive_steps) == ("combined", steps)


@pytest.mark.parametrize("pool_rows", [0, 200])
def test_real_kinds_of_question_are_learned_far_better_and_with_a_fitting_confidence(real, hub, pool_rows, tmp_path):
    """A sentence encoder has been trained to tell topics apart, and TREC's classes are none."""
    case = cases.CASES["trec"](real / "data", 87)
    flags = {"model": "hf://sentence-transformers/all-MiniLM-L6-v2", "train": cases.records(case.train)}
    flags["unlabeled"] = cases.records(case.pool[:pool_rows], with_labels=False) or None
    others = cases.records(case.spare[:500])
    frozen = sflm_tf.train(**flags, contrastive_steps=0, output=tmp_path / "frozen").evaluate(others)
    tuned = sflm_tf.train(**flags, output=tmp_path / "tuned").evaluate(others)
    assert tuned["accuracy"] > frozen["accuracy"] + 0.08
    assert tuned["calibration_error"] < 0.12
