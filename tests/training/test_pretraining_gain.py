"""`pretrain` scores the held-out text before its first step, and says at the end what it gained."""

import json
import re

import pytest

import bert_zoo
from tests import helpers

GAIN = re.compile(
    r"From step 0 to step (\d+), the held-out masked-LM loss went from ([\d.]+) to ([\d.]+), masked-LM acc"
)
WORSE = "worse than it did at the start"


def first_scores(folder):
    return json.loads((folder / "run.json").read_text())["notes"]["step_0"]["scores"]


def test_step_0_has_the_scores_of_the_starting_model(pretrained, sample, cli, tmp_path):
    log = cli("pretrain", model=pretrained, data=sample / "records", steps=0, output=tmp_path).err
    scores, at_its_end = first_scores(tmp_path), helpers.metrics(pretrained)[-1]
    assert scores == pytest.approx({name: at_its_end[f"eval_{name}"] for name in scores})
    assert f"Step 0: loss {scores['loss']:.4f}" in log
    assert not GAIN.search(log)


@pytest.mark.slow
def test_a_run_that_is_extended_still_compares_with_step_0(sample, cli, tmp_path):
    flags = {"data": sample / "records", "encoder": "origin", "set": helpers.ONE_BLOCK, "output": tmp_path}
    log = cli("pretrain", **flags, steps=20, batch_size=8, learning_rate=3e-3).err
    first = first_scores(tmp_path)["masked_lm_loss"]
    assert first > helpers.metrics(tmp_path)[-1]["eval_masked_lm_loss"]
    assert "next-sentence accuracy from" in log
    assert WORSE not in log

    log = cli("pretrain", **flags, steps=22).err
    last = helpers.metrics(tmp_path)[-1]["eval_masked_lm_loss"]
    assert GAIN.search(log).groups() == ("22", f"{first:.3f}", f"{last:.3f}")
    assert "Step 0:" not in log

    # Other held-out rows need a new first score, which must be of the starting weights and not of the restored ones.
    other = bert_zoo.data(
        input=sample / "corpus.txt", vocab=sample / "vocab.txt", max_length=16, seed=7, output=tmp_path.parent / "other"
    )
    assert "Step 0:" in cli("pretrain", **flags, steps=23, eval_data=other).err
    assert 0 < abs(first_scores(tmp_path)["masked_lm_loss"] - first) < (first - last) / 2


def test_a_run_that_made_the_model_worse_warns(pretrained, sample, cli, tmp_path):
    flags = {"steps": 2, "batch_size": 8, "learning_rate": 1.0, "next_sentence": False}
    log = cli("pretrain", model=pretrained, data=sample / "records", **flags, output=tmp_path).err
    assert WORSE in log
    assert "next-sentence accuracy" not in log
