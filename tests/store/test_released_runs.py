"""A `.keras` file and two unfinished default runs, as release 918eba0 left them, and two more from b7b678a."""

import json
import shutil

import keras
import numpy as np
import pytest

import bert_zoo.encoders.backbone  # noqa: F401
from tests import helpers

STORED = helpers.ROOT / "tests" / "store" / "version_4"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def assert_ends_as_the_unbroken_run(folder):
    resumed, unbroken = helpers.weights(folder), helpers.weights(f"{folder}_finished")
    assert resumed.keys() == unbroken.keys()
    for name in unbroken:
        if not name.endswith("key/bias"):  # its true gradient is 0, so Adam follows each CPU's rounding there
            np.testing.assert_allclose(resumed[name], unbroken[name], rtol=0, atol=1e-5, err_msg=name)


@pytest.mark.slow
def test_a_stopped_default_finetune_ends_as_it_would_have(stored, cli):
    result = cli("finetune", model="start", train="many.csv", output="finetune")
    assert result.status == 0, result.err
    assert "after step 50" in result.err
    assert_ends_as_the_unbroken_run("finetune")


@pytest.mark.slow
def test_a_stopped_default_few_shot_run_ends_as_it_would_have(stored, sflm):
    result = sflm("train", model="start", train="few.csv", unlabeled="pool.txt", output="sflm")
    assert result.status == 0, result.err
    assert "after step 40" in result.err
    assert_ends_as_the_unbroken_run("sflm")


@pytest.mark.slow
def test_stopped_runs_on_long_rows_with_duplicates_keep_their_length_and_dev_rows(cli, sflm, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED.with_name("version_8"), tmp_path / "stored"))
    assert "after step 50" in cli("finetune", model="start", train="many.csv", output="finetune").err
    assert_ends_as_the_unbroken_run("finetune")
    assert "after step 40" in sflm("train", model="start", train="few.csv", dev="many.csv", output="sflm").err
    assert_ends_as_the_unbroken_run("sflm")


@pytest.mark.parametrize("name", ["backbone.keras", "own_model.keras"])
def test_a_keras_file_gives_the_outputs_that_it_gave(name):
    expected = json.loads((STORED / "keras_outputs.json").read_text())
    inputs = {key: np.array(values, np.int32) for key, values in expected["inputs"].items()}
    outputs = keras.saving.load_model(STORED / name)(inputs)
    if name == "backbone.keras":
        outputs = outputs["pooled_output"]
    np.testing.assert_allclose(outputs, expected[name], atol=1e-5)
