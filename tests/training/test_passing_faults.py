"""A disk, a bucket or the memory fails for a moment. The run stops with the cause, and nothing is lost."""

import contextlib
import itertools
import json
import shutil
import uuid
from unittest import mock

import pytest
import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.fileio import files, ledger, ledger_file, paths, scratch
from bert_zoo.fileio.paths import locate
from bert_zoo.store.foreign import tf1
from bert_zoo.training import checkpoints, loop, metrics_log
from tests import helpers
from tests.fileio import failing

PASSING = {
    "503": failing.unavailable(),
    "out of memory": failing.out_of_memory(),
    "Dst tensor is not initialized": tf.errors.InternalError(None, None, "Dst tensor is not initialized."),
    "Unable to open table file": tf.errors.DataLossError(None, None, "Unable to open table file"),
    "Failed to find any matching files": tf.errors.NotFoundError(None, None, "Failed to find any matching files"),
    "Stale file handle": tf.errors.UnknownError(None, None, "ckpt-4.index; Stale file handle"),
}


class Toy:
    """All that a run does in its folder, with a counter in place of the model."""

    def __init__(self):
        self.step = tf.Variable(0)
        self.weights = tf.Variable(tf.range(1000.0))

    def store(self, folder):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(checkpoints, "_training_state", lambda model: {"step": self.step, "weights": self.weights})
            return checkpoints.Checkpoints(folder, None, {})

    def run(self, folder, steps):
        """Saves at every second step, and returns the step that it began from."""
        self.step.assign(0)
        output, store = helpers.claim(folder, "toy", {"seed": 0}, False), self.store(folder)
        with output.held():
            if output.resuming:
                store.restore()
            first = int(self.step)
            output.start(loop.FILE_NAMES)
            store.take_over()
            with contextlib.closing(metrics_log.MetricsLog(folder, first, store.check_owner)) as metrics:
                for step in range(first + 2, steps + 1, 2):
                    self.step.assign(step)
                    metrics.write(step, {})
                    metrics.flush()
                    store.save(step, 0.0)
        return first


@pytest.fixture(scope="module")
def toy():
    return Toy()


@pytest.fixture(scope="module")
def stopped(toy, tmp_path_factory):
    """A run with the checkpoints of steps 2 and 4, and a file of the user's beside them."""
    folder = locate(tmp_path_factory.mktemp("stopped") / "run")
    toy.run(folder, 4)
    files.write_text(folder / "checkpoints/mine.txt", "mine")
    return folder


def copy(source, folder):
    for name in files.names_in(source):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        scratch.upload(source / name, folder / name)
    return folder


def saved(folder):
    return [path.name for path in paths.glob(folder, "checkpoints/*.index")]


@pytest.mark.slow
@pytest.mark.parametrize(("place", "stride"), [("bucket", 1), ("disk", 3), helpers.exhaustive("disk", 1)])
def test_a_failure_at_any_call_of_a_resume_loses_nothing(toy, stopped, tmp_path, place, stride):
    top = locate(tmp_path if place == "disk" else f"ram://{uuid.uuid4().hex}")
    stops = 0
    for number in itertools.count(step=stride):
        folder = copy(stopped, top / f"{number}-run")
        with failing.at_call(number, folder, failing.fail) as met:
            try:
                assert toy.run(folder, 6) == 4, met
            except (UserError, OSError) as error:
                assert any(cause in str(error) for cause in ("503", "Stale", "could not be listed")), met
                stops += 1
        if not met:
            break
        assert "ckpt-4.index" in saved(folder), met
        assert toy.run(folder, 8) in (4, 6), met
        assert saved(folder) == ["ckpt-6.index", "ckpt-8.index"], met
        logged = (folder / metrics_log.METRICS).read_text().splitlines()
        assert [json.loads(line)["step"] for line in logged] == [2, 4, 6, 8], met
        names = {paths.relative_name(path, folder) for path in paths.files_under(folder)}
        unlisted = names - ledger.read(folder).names(folder)
        assert {name for name in unlisted if not ledger_file.is_ours(name) and ".partial" not in name} == {
            "checkpoints/mine.txt"
        }, met
        paths.delete(folder)
    assert stops * stride > 100


@pytest.mark.parametrize("cause", PASSING)
def test_a_sound_checkpoint_is_never_called_damaged(toy, stopped, tmp_path, monkeypatch, cause):
    def fail(*arguments):
        raise PASSING[cause]

    folder = copy(stopped, tmp_path / "run")
    before = helpers.contents(folder)
    monkeypatch.setattr(tf.train.Checkpoint, "read", fail)
    with pytest.raises(UserError, match=f"ckpt-4: it could not be restored .*{cause}"):
        toy.run(folder, 6)
    assert helpers.contents(folder) == before


def test_nor_is_one_that_googles_reader_fails_on_once(toy, stopped, monkeypatch):
    monkeypatch.setattr(checkpoints.Checkpoints, "_read", lambda store, prefix: tf1.open_tensors(prefix))
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"could not be restored \(503\)"):
        reader = tf.compat.v1.train.NewCheckpointReader(str(stopped / "checkpoints/ckpt-4"))
        patch.setattr(tf.compat.v1.train, "NewCheckpointReader", mock.Mock(side_effect=[RuntimeError("503"), reader]))
        toy.store(stopped).restore()


@pytest.mark.parametrize("ending", [".index", ".data-00000-of-00001"])
def test_a_checkpoint_that_cannot_be_opened_is_not_called_damaged(toy, stopped, tmp_path, ending):
    """A folder in the file's place fails each read, in TensorFlow's own code too, whoever runs the test."""
    folder = copy(stopped, tmp_path / "run")
    file = folder / f"checkpoints/ckpt-4{ending}"
    file.unlink()
    file.mkdir()
    with pytest.raises(UserError, match=r"could not be restored .*Is a directory"):
        toy.run(folder, 6)


@pytest.mark.parametrize("ending", [".index", ".data-00000-of-00001"])
@pytest.mark.parametrize("damage", ["emptied", "cut short", "a byte changed"])
def test_a_damaged_checkpoint_is_still_passed_over(toy, stopped, tmp_path, ending, damage):
    folder = copy(stopped, tmp_path / "run")
    file = folder / f"checkpoints/ckpt-4{ending}"
    data = file.read_bytes()
    changed = bytes(byte ^ (at == 60) for at, byte in enumerate(data))
    file.write_bytes({"emptied": b"", "cut short": data[:-30], "a byte changed": changed}[damage])
    assert toy.run(folder, 6) == 2
    assert saved(folder) == ["ckpt-4.index", "ckpt-6.index"]


def test_a_checkpoint_without_its_data_is_passed_over(toy, stopped, tmp_path):
    folder = copy(stopped, tmp_path / "run")
    (folder / "checkpoints/ckpt-4.data-00000-of-00001").unlink()
    assert toy.run(folder, 6) == 2


def test_a_job_that_saw_no_checkpoint_deletes_no_later_one(toy, stopped, tmp_path, monkeypatch):
    """A network file system can give a stale listing with no error."""
    folder = copy(stopped, tmp_path / "run")
    monkeypatch.setattr(checkpoints.Store, "restore", lambda store: 0.0)
    with pytest.raises(UserError, match="ckpt-4: this checkpoint is ahead"):
        toy.run(folder, 6)
    assert saved(folder) == ["ckpt-2.index", "ckpt-4.index"]


def test_a_spoilt_line_of_figures_is_dropped(toy, stopped, tmp_path):
    log = copy(stopped, tmp_path / "run") / metrics_log.METRICS
    log.write_bytes(log.read_bytes() + b'\0\0\xff"step": 5}\n{"step": 6')
    toy.run(log.parent, 6)
    assert [json.loads(line)["step"] for line in log.read_text().splitlines()] == [2, 4, 6]


@pytest.mark.slow
def test_a_run_in_a_bucket_survives_a_failing_isdir_and_a_failing_shard(jobs, cli, tmp_path, monkeypatch):
    output = locate(f"ram://{uuid.uuid4().hex}/run")
    flags = jobs["pretrain"][2] | {"checkpoint_steps": 2, "output": output}
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 5)
        assert cli("pretrain", **flags).status == 130
    is_directory = failing._pywrap_file_io.IsDirectory
    with monkeypatch.context() as patch:
        patch.setattr(
            failing._pywrap_file_io,
            "IsDirectory",
            lambda path: failing.fail(path.decode()) if path.endswith(b"checkpoints") else is_directory(path),
        )
        cli("pretrain", **flags).refused("checkpoints", "could not be listed")
    records = shutil.copytree(flags["data"], tmp_path / "records")
    with monkeypatch.context() as patch:
        take_over = checkpoints.Store.take_over

        def spoil_the_shard(store):
            take_over(store)
            (records / "train-00000.tfrecord").unlink()
            (records / "train-00000.tfrecord").mkdir()

        patch.setattr(checkpoints.Store, "take_over", spoil_the_shard)
        cli("pretrain", **flags | {"data": records}).refused("could not be read", "00000.tfrecord; Is a directory")
    assert saved(output) == ["ckpt-2.index", "ckpt-4.index"]
    assert "after step 4" in cli("pretrain", **flags).err
