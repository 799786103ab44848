"""Logging, stopping, resuming and extending."""

import shutil

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bert_zoo
from bert_zoo.settings.commands import PretrainSettings
from bert_zoo.training import run as training_run
from tests import helpers
from tests.fileio.planted import Planted, unrecorded


@pytest.fixture(scope="module")
def pretraining(sample):
    return {"data": sample / "records", "encoder": "origin", "set": helpers.TINY, "steps": 4}


@pytest.fixture
def finished(pretrained, tmp_path):
    return shutil.copytree(pretrained, tmp_path / "run")


@pytest.mark.slow
@pytest.mark.smoke
def test_a_stopped_run_ends_as_an_unbroken_one(sample, pretraining, cli, tmp_path, monkeypatch):
    flags = pretraining | {"steps": 12, "set": helpers.ONE_BLOCK}
    flags |= {"batch_size": 16, "log_steps": 1, "checkpoint_steps": 5, "learning_rate": 1e-3, "strategy": "mirrored"}
    assert cli("pretrain", output=tmp_path / "unbroken", **flags).status == 0
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 7)  # past the end of an epoch, and two steps past a checkpoint
        assert cli("pretrain", output=tmp_path / "stopped", **flags).status == 130
    cli("embed", model=tmp_path / "stopped", input=sample / "dev.csv").refused("no finished model")
    assert "after step 5" in cli("pretrain", output=tmp_path / "stopped", **flags).err
    helpers.assert_same_weights(tmp_path / "stopped", tmp_path / "unbroken")
    stopped, unbroken = (helpers.metrics(tmp_path / name) for name in ("stopped", "unbroken"))
    assert [(row["step"], row["loss"]) for row in stopped] == [(row["step"], row["loss"]) for row in unbroken]
    assert [row["step"] for row in stopped] == list(range(1, 13))
    assert [row["seconds"] for row in stopped] == sorted(row["seconds"] for row in stopped)


@pytest.mark.slow
def test_another_seed_and_bfloat16(pretraining, pretrained, tmp_path):
    bert_zoo.pretrain(**pretraining, seed=1, precision="bfloat16", output=tmp_path)
    ours, theirs = (helpers.weights(folder)["encoder/pooler/kernel"] for folder in (tmp_path, pretrained))
    assert ours.dtype == "float32"
    assert abs(ours - theirs).max() > 0.01
    assert helpers.metrics(tmp_path)[-1]["loss"] == pytest.approx(helpers.metrics(pretrained)[-1]["loss"], abs=0.2)


def test_figures_reach_metrics_and_tensorboard(pretrained):
    (last,) = helpers.metrics(pretrained)
    assert last["step"] == 4
    assert {"seconds", "tokens_per_second", "eval_masked_lm_accuracy", "eval_next_sentence_loss"} <= last.keys()
    curves = EventAccumulator(str(pretrained / "tensorboard")).Reload()
    for name in ("loss", "eval_loss"):
        assert tf.make_ndarray(curves.Tensors(name)[0].tensor_proto) == pytest.approx(last[name])


@pytest.mark.slow
def test_a_finished_run_says_so_and_more_steps_extend_it(pretraining, finished, cli):
    before = helpers.contents(finished)
    again = cli("pretrain", **pretraining, output=finished)
    assert "nothing is left to do" in again.err
    assert again.out == ""
    cli("pretrain", **pretraining | {"steps": 2}, output=finished).refused("trained for 4 steps")
    cli("pretrain", **pretraining, learning_rate=0.5, output=finished).refused("learning_rate was 0.0001, now 0.5")
    assert helpers.contents(finished) == before
    assert "from 4 steps to 6" in cli("pretrain", **pretraining | {"steps": 6}, output=finished).err
    assert [row["step"] for row in helpers.metrics(finished)] == [4, 6]


def test_a_model_without_its_checkpoints_is_not_trained_over(pretraining, finished, cli):
    shutil.rmtree(finished / "checkpoints")
    cli("pretrain", **pretraining | {"steps": 9}, output=finished).refused("checkpoint is gone")


def test_a_damaged_checkpoint_is_named(pretraining, finished, cli):
    next(finished.glob("checkpoints/*.data-*")).write_bytes(b"")
    cli("pretrain", **pretraining | {"steps": 9}, output=finished).refused("ckpt-4", "damaged")


def test_overwrite_and_the_pruning_of_checkpoints_remove_only_what_is_ours(pretraining, finished, cli):
    assert unrecorded(finished) == []
    (old_curves,) = finished.glob("tensorboard/*")
    planted = Planted(finished, "config.json", "checkpoints/ckpt-1.data-notes", "checkpoints/ckpt-1_temp/notes.txt")
    cli("pretrain", **pretraining, model=finished, overwrite=True, output=finished).refused("overwrite the input")
    flags = pretraining | {"steps": 3, "checkpoint_steps": 1}
    assert cli("pretrain", **flags, overwrite=True, output=finished).status == 0
    assert [row["step"] for row in helpers.metrics(finished)] == [1, 2, 3]
    assert sorted(path.name for path in finished.glob("checkpoints/ckpt-*.index")) == ["ckpt-2.index", "ckpt-3.index"]
    assert not old_curves.exists()
    planted.assert_whole()


def test_a_model_inside_the_checkpoints_folder_is_left_whole(pretraining, pretrained, cli, tmp_path):
    model = shutil.copytree(pretrained, tmp_path / "checkpoints" / "base")
    assert cli("pretrain", **pretraining | {"steps": 1}, model=model, overwrite=True, output=tmp_path).status == 0
    assert helpers.contents(model) == helpers.contents(pretrained)


def test_a_users_file_with_a_name_that_the_run_needs_is_not_replaced(pretraining, cli, tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    cli("pretrain", **pretraining, overwrite=True, output=tmp_path).refused("metrics.jsonl", "Move it away")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("metrics.jsonl", "mine")]


def test_the_output_may_bear_the_name_of_the_recipe_or_the_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("small_pretrain", "origin"):
        settings = PretrainSettings(data="records", config="small_pretrain", encoder="origin", output=name)
        assert training_run.claim(settings, "pretrain", {}).path.name == name


def test_a_folder_of_other_things_is_refused(pretraining, cli, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    cli("pretrain", **pretraining, output=tmp_path).refused("not empty", "thesis.tex", "--overwrite")


def test_a_loss_that_is_not_finite_ends_the_run(pretraining, cli, tmp_path):
    cli("pretrain", **pretraining, learning_rate=1e30, output=tmp_path).refused("not finite")
    assert not (tmp_path / "zoo.json").exists()
