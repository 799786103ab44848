"""Signals, kills, damage, full disks and rivals."""

import os
import resource
import shutil
import signal

import pytest

import bert_zoo
from bert_zoo.runs import output_folder
from tests import helpers
from tools.distributed import kill_runs


@pytest.fixture
def flags(jobs, tmp_path):
    return jobs["pretrain"][2] | {"checkpoint_steps": 2, "output": tmp_path / "run"}


@pytest.fixture(scope="module")
def unbroken(jobs, tmp_path_factory):
    output = tmp_path_factory.mktemp("unbroken")
    bert_zoo.pretrain(**jobs["pretrain"][2], checkpoint_steps=2, output=output)
    return output


def saved(folder):
    return sorted(path.name for path in (folder / "checkpoints").glob("ckpt-*") if "data-" not in path.suffix)


@pytest.mark.slow
def test_signals_save_and_damage_falls_back(flags, unbroken, cli, monkeypatch):
    with monkeypatch.context() as patch:
        helpers.after_step(patch, 3, lambda: os.kill(os.getpid(), signal.SIGINT))
        assert cli("pretrain", **flags).status == 130
    assert saved(flags["output"]) == ["ckpt-2.index", "ckpt-3.index"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        helpers.after_step(patch, 5, lambda: os.kill(os.getpid(), signal.SIGTERM))
        bert_zoo.pretrain(**flags)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    (newest,) = flags["output"].glob("checkpoints/ckpt-5.data-*")
    newest.write_bytes(bytes(byte ^ (at == 9000) for at, byte in enumerate(newest.read_bytes())))
    result = cli("pretrain", **flags)
    assert "ckpt-5 is damaged, so the run falls back to ckpt-4" in result.err
    assert saved(flags["output"]) == ["ckpt-4.index", "ckpt-6.index"]
    helpers.assert_same_weights(flags["output"], unbroken)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "workers"), [("pretrain", 2), ("finetune", 1), helpers.exhaustive("sflm", 1)])
def test_a_killed_run_ends_as_an_unbroken_one(jobs, tmp_path, name, workers):
    package, command, flags = jobs[name]
    flags = {name: value for name, value in flags.items() if name not in ("steps", "log_steps")}
    line = helpers.command_line(package, command, flags | {"checkpoint_steps": 7})
    found = kill_runs.check(line, steps=120, kills=1, workers=workers, output=tmp_path / "runs")
    log = (tmp_path / "runs" / "killed.log").read_text()
    assert found["kills"] == 1
    assert "Resuming" in log
    assert ("error: Another worker has stopped" in log) == (workers > 1)
    assert "Traceback" not in log


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint(flags, cli, monkeypatch):
    """A limit on the size of files stands in for it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    helpers.after_step(monkeypatch, 3, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1])))
    try:
        result = cli("pretrain", **flags)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    result.refused("ckpt-4", "disk full")
    assert saved(flags["output"]) == ["ckpt-2.index"]


def test_a_corrupt_shard_is_named(flags, cli, tmp_path):
    shard = shutil.copytree(flags["data"], tmp_path / "records") / "train-00000.tfrecord"
    shard.write_bytes(bytes(byte ^ (at == 2000) for at, byte in enumerate(shard.read_bytes())))
    cli("pretrain", **flags | {"data": shard.parent}).refused(shard, "corrupt")


@pytest.mark.slow
def test_a_second_job_is_kept_out_or_takes_over(flags, cli, monkeypatch):
    with output_folder.join(flags["output"], "pretrain").held():
        cli("pretrain", **flags, overwrite=True).refused("another job is using")
    assert list(flags["output"].iterdir()) == []
    # From another machine, which no lock reaches.
    helpers.after_step(monkeypatch, 3, lambda: (flags["output"] / ".owner").write_text("another"))
    cli("pretrain", **flags).refused("taken this folder over")
    assert saved(flags["output"]) == ["ckpt-2.index"]
