"""What --overwrite removes and what it never touches, tried on a small command that needs no model."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import pytest

from bert_zoo.errors import UserError
from bert_zoo.fileio import files, ledger, ledger_file, paths
from bert_zoo.fileio.paths import locate
from bert_zoo.runs import output_file, output_folder
from tests import helpers
from tests.fileio.planted import Planted, unrecorded

STORED = Path(__file__).parents[1] / "store"


def run(folder, names=("a.txt", "checkpoints/b.txt"), overwrite=False, inputs=(), command="toy", needs=None, seed=0):
    output = helpers.claim(folder, command, {"seed": seed}, overwrite, inputs)
    with output.held():
        output.start(names if needs is None else needs)
        for name in names:
            files.write_text(output.path / name, f"seed {seed}")
    return output


def listing(folder):
    """Every file's bytes. The one version of the folder's own list is left out, since its name changes."""
    versions = ledger_file.version_files(folder) if (folder / ledger.FILE_NAME).exists() else []
    assert len(versions) <= 1
    found = (path for path in paths.files_under(folder) if path not in versions)
    return {paths.relative_name(path, folder): path.read_bytes() for path in found}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(params=["local", "bucket"])
def anywhere(request, out):
    return out if request.param == "local" else locate(f"ram://{uuid.uuid4().hex}/out")


def test_overwrite_removes_the_earlier_result_and_nothing_else(out):
    run(out, ["a.txt", "checkpoints/b.txt", "deep/er/c.txt"])
    assert unrecorded(out) == []
    planted = Planted(out)
    run(out, ["d.txt"], overwrite=True)
    planted.assert_whole()
    ours = {name for name in listing(out) if out / name not in planted.files}
    assert ours == {"d.txt", "run.json", ledger.FILE_NAME}


def test_emptied_folders_go_and_a_users_file_stays(anywhere):
    run(anywhere, ["gone/deep/a.txt", "kept/b.txt"])
    files.write_text(anywhere / "kept/mine.txt", "mine")
    assert run(anywhere, ["c.txt"]).resuming
    run(anywhere, [], overwrite=True)
    assert output_folder.contents(anywhere) == ["kept", "run.json"]
    assert listing(anywhere / "kept") == {"mine.txt": b"mine"}


@pytest.mark.parametrize("name", ["new.txt", "shards/part-7.txt", "shards"])
def test_a_users_file_with_a_needed_name_is_refused_before_anything_is_removed(anywhere, name):
    run(anywhere)
    files.write_text(anywhere / name, "mine")
    before = listing(anywhere)
    with pytest.raises(UserError, match=f"{name}: this name is needed"):
        run(anywhere, overwrite=True, needs=["new.txt", "shards/part-#.txt"])
    assert listing(anywhere) == before


@pytest.mark.parametrize("name", ["a.txt", "run.json"])
def test_a_name_that_was_not_announced_is_safe_too(out, name):
    files.write_text(out / name, "mine")
    with pytest.raises(UserError, match="this name is needed"):
        run(out, overwrite=True, needs=[])
    assert (out / name).read_text() == "mine"


def test_a_name_is_the_users_again_once_our_file_is_removed(out):
    output = helpers.claim(out, "toy", {}, False)
    with output.held():
        output.start()
        files.write_text(out / "work/a.txt", "ours")
        (out / "work/mine.txt").write_text("mine")
        files.remove(out / "work")
    (out / "work/a.txt").write_text("mine")
    run(out, [], overwrite=True)
    assert listing(out / "work") == {"a.txt": b"mine", "mine.txt": b"mine"}


def test_a_folder_that_was_emptied_by_hand_is_the_users_again(out):
    run(out, command="data")
    for name in output_folder.contents(out):
        paths.delete(out / name)
    (out / "a.txt").write_text("mine")
    run(out, ["c.txt"], overwrite=True)
    run(out, ["d.txt"], overwrite=True)
    assert output_folder.contents(out) == ["a.txt", "d.txt", "run.json"]


def test_clearing_that_was_cut_short_is_finished_by_the_next_run(out, monkeypatch):
    def fail_at_the_last_file(path, missing_ok):
        if path.name == "b.txt":
            raise KeyboardInterrupt
        os.unlink(path)

    run(out)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", fail_at_the_last_file)
        run(out, overwrite=True)
    with pytest.raises(UserError, match="not empty"):
        run(out)
    run(out, [], overwrite=True)
    assert output_folder.contents(out) == ["run.json"]


def test_what_is_written_there_after_the_command_is_not_its_own(out):
    run(out)
    files.write_text(output_file.claim(str(out / "answers.jsonl"), False), "answers")
    run(out, overwrite=True)
    assert (out / "answers.jsonl").read_text() == "answers"


def test_an_input_is_never_touched_at_any_depth_or_through_links(tmp_path, out):
    run(out, ["a.txt", "deep/er/model.ckpt.index"])
    (tmp_path / "to_folder").symlink_to(out / "deep")
    (tmp_path / "to_file").symlink_to(out / "a.txt")
    (tmp_path / "to_out").symlink_to(out)
    (tmp_path / "of_links").mkdir()
    (tmp_path / "of_links/weights").symlink_to(out / "a.txt")
    before = listing(out)
    sources = ["out", "out/a.txt", "out/deep", "out/deep/er/model.ckpt", "to_folder/er", "to_file", "of_links"]
    for source in sources:
        for output in (out, tmp_path / "to_out"):
            with pytest.raises(UserError, match="overwrite the input"):
                run(output, overwrite=True, inputs=[tmp_path / source])
    assert listing(out) == before


def test_inputs_in_and_above_the_output_are_fine_if_they_are_the_users(tmp_path, out):
    run(out)
    files.write_text(out / "checkpoints/start/zoo.json", "mine")
    run(out, overwrite=True, inputs=[tmp_path, out / "checkpoints/start", "hf://org/name", None, [{"text": "row"}]])
    assert (out / "checkpoints/start/zoo.json").read_text() == "mine"


def test_nothing_is_written_into_an_input_folder_inside_the_output(out):
    files.write_text(out / "checkpoints/zoo.json", "mine")
    with pytest.raises(UserError, match=r"checkpoints: .* overwrite the input"):
        run(out, overwrite=True, inputs=[out / "checkpoints"])
    assert listing(out) == {"checkpoints/zoo.json": b"mine"}


def test_nothing_is_removed_through_a_link(tmp_path, out):
    run(out)
    (out / "checkpoints").rename(tmp_path / "saved")
    (out / "checkpoints").symlink_to(tmp_path / "saved")
    run(out, ["a.txt"], overwrite=True)
    assert (out / "checkpoints/b.txt").read_text() == "seed 0"


def test_another_commands_result_is_not_removed(out):
    run(out, command="data")
    with pytest.raises(UserError, match="result of `data`, which `finetune` does not replace"):
        run(out, command="finetune", overwrite=True)


def test_one_training_command_replaces_another(out):
    run(out, command="pretrain")
    run(out, ["c.txt"], command="finetune", overwrite=True)
    assert output_folder.contents(out) == ["c.txt", "run.json"]


def test_a_command_owns_what_the_commands_inside_it_write(anywhere):
    def outer(overwrite, inner):
        output = helpers.claim(anywhere, "outer", {}, overwrite)
        with output.held():
            output.start()
            run(anywhere / "models" / inner)
            files.remove(anywhere / "models" / inner / "checkpoints")

    outer(False, "1")
    files.write_text(anywhere / "models/1/mine.txt", "mine")
    outer(True, "1")
    outer(True, "2")
    assert listing(anywhere / "models/1") == {"mine.txt": b"mine"}
    assert output_folder.contents(anywhere / "models/2") == ["a.txt", "run.json"]


def test_a_replaced_file_keeps_its_mode(out):
    run(out)
    for overwrite, mode in ((False, 0o600), (True, 0o440)):
        (out / "a.txt").chmod(mode)
        run(out, overwrite=overwrite)
        assert (out / "a.txt").stat().st_mode & 0o777 == mode


_KILLED = """
import os, signal, sys
from bert_zoo.fileio import files
from bert_zoo.runs import output_folder
from bert_zoo.settings.resumable import Resumable
output = output_folder.claim(Resumable(output=sys.argv[1]), "toy", {"seed": 0})
with output.held():
    output.start(["never.txt"])
    files.write_text(output.path / "a.txt", "whole")
    with files.written_by_others(output.path, "part-#.txt"), files.staged(output.path / "sub/half.txt") as half:
        (output.path / "part-1.txt").write_text("by a library")
        half.write_text("half")
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_ledger_is_right_after_a_kill(out):
    assert subprocess.run([sys.executable, "-c", _KILLED, out]).returncode == -signal.SIGKILL
    assert list(out.glob("sub/.*.partial"))
    mine = ["never.txt", "part-mine.txt", "sub/half.txt"]
    for name in mine:
        (out / name).write_text("mine")
    run(out, ["b.txt"])
    run(out, [], overwrite=True)
    assert set(listing(out)) == {*mine, "run.json", ledger.FILE_NAME}


def test_a_live_writers_half_written_file_is_left_alone(out):
    files.write_text(out / ".answers.csv.0123abcd.partial", "of a killed run")
    with files.staged(out / "answers.csv") as half:
        half.write_text("live")
        output_file.claim(str(out / "answers.csv"), overwrite=True)
    assert listing(out) == {"answers.csv": b"live"}


def test_a_second_job_is_kept_out_unless_both_share(out):
    first, second = (helpers.claim(out, "toy", {}, False) for _ in range(2))
    with first.held(shared=True):
        first.start()
        files.write_text(out / "first.txt", "")
        with second.held(shared=True):
            second.start()
        assert (out / "first.txt").exists()
        for overwrite, shared in ((False, False), (True, True)):
            third = helpers.claim(out, "toy", {}, overwrite)
            with pytest.raises(UserError, match="another job"), third.held(shared):
                pass


def test_a_staged_result_replaces_the_earlier_one_only_when_it_is_whole(anywhere):
    def convert(name, fail=False):
        with output_folder.claim_afresh(str(anywhere), "convert", True).staged() as folder:
            files.write_text(folder / name, "converted")
            if fail:
                raise UserError("no good")

    convert("sub/first.txt")
    with pytest.raises(UserError, match="no good"):
        convert("second.txt", fail=True)
    assert output_folder.contents(anywhere) == ["sub"]
    convert("third.txt")
    assert set(listing(anywhere)) == {"third.txt", ledger.FILE_NAME}


def test_versions_that_are_added_at_once_get_different_numbers(anywhere):
    both_have_written = threading.Barrier(2, timeout=30)

    def write(folder):
        (folder / "saved_model.pb").write_text(threading.current_thread().name)
        both_have_written.wait()

    threads = [threading.Thread(target=files.add_version, args=(anywhere, write), name=name) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    found = listing(anywhere)
    assert set(found) == {"1/saved_model.pb", "2/saved_model.pb"} and set(found.values()) == {b"a", b"b"}


def test_a_version_whose_number_another_process_takes_gets_the_next(out, monkeypatch):
    def taken_just_before(source, target):
        monkeypatch.undo()
        files.write_text(out / "1/saved_model.pb", "theirs")
        os.replace(source, target)

    monkeypatch.setattr(Path, "replace", taken_just_before)
    assert files.add_version(out, lambda folder: (folder / "saved_model.pb").write_text("ours")) == out / "2"
    assert listing(out) == {"1/saved_model.pb": b"theirs", "2/saved_model.pb": b"ours"}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([{"format_version": 3, "command": "toy"}], "newer release"),
        ([["no header"]], "damaged"),
        ([{"format_version": 1, "command": "toy"}, {"action": "add", "group": "files", "names": ["../x"]}], "damaged"),
    ],
)
def test_a_ledger_that_cannot_be_trusted_is_refused(out, lines, cause):
    files.write_text(out / ledger.FILE_NAME, "\n".join(map(json.dumps, lines)))
    with pytest.raises(UserError, match=cause):
        run(out, overwrite=True)


def test_one_file_is_replaced_unless_it_is_an_input_or_part_of_the_model(tmp_path):
    model = tmp_path / "model"
    shutil.copytree(STORED / "version_1/prompt", model)
    (model / "vocab.txt").rename(tmp_path / "blob")
    (model / "vocab.txt").symlink_to(tmp_path / "blob")
    (tmp_path / "link").symlink_to(model)
    for part in ("model/model.safetensors", "model/embedder/zoo.json", "link/zoo.json", "model/config.json", "blob"):
        with pytest.raises(UserError, match="part of the model"):
            output_file.claim(str(tmp_path / part), True, models=[model])
    with pytest.raises(UserError, match="part of the model"):
        output_file.claim(str(model / "zoo.json"), True, models=[model / "model.ckpt"])
    assert output_file.claim(str(model / "new/vocab.txt"), False, models=[model / "model.ckpt"])
    answers = model / "answers.jsonl"
    answers.write_text("earlier")
    with pytest.raises(UserError, match="also an input"):
        output_file.claim(str(answers), True, inputs=[tmp_path / "link/answers.jsonl"])
    with pytest.raises(UserError, match="the file exists"):
        output_file.claim(str(answers), False, models=[model])
    assert output_file.claim(str(answers), True, models=[model]) == answers
