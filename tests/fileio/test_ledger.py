"""The list of a folder's files, when jobs change it at once, and as earlier releases stored it."""

import itertools
import json
import shutil
import uuid

import pytest

from bert_zoo.fileio import files, ledger, ledger_file, paths
from bert_zoo.fileio.paths import locate
from bert_zoo.runs import output_folder
from tests import helpers
from tests.fileio import failing

STORED = helpers.ROOT / "tests" / "store"


def job(folder):
    return ledger.OpenLedger(folder, frozenset())


def resume(folder, command, *names):
    output = output_folder.join(folder, command)
    with output.held():
        output.start()
        for name in names:
            files.write_text(folder / name, name)


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_no_change_is_lost_wherever_another_job_cuts_in(tmp_path, place):
    top = locate(tmp_path if place == "disk" else f"ram://{uuid.uuid4().hex}")
    for number in itertools.count():
        folder = top / f"{number}-run"
        folder.mkdir()
        first, second = job(folder), job(folder)
        first.rewrite(None, ledger.Entries("toy", {"kept", "dropped by first", "dropped by second"}))

        def cut_in(path, second=second):
            second.change("add", "files", ["second"])
            second.change("drop", "files", ["dropped by second"])

        with failing.at_call(number, folder, cut_in) as met:
            first.change("add", "files", ["first"])
            first.change("drop", "files", ["dropped by first"])
        if not met:
            break
        assert ledger.read(folder).files == {"kept", "first", "second"}, met
        job(folder).change("add", "files", ["dropped by second"])
        assert ledger.read(folder).files == {"kept", "first", "second", "dropped by second"}, met
        assert len(ledger_file.version_files(folder)) == 1
    assert number > 10


def test_nothing_in_a_bucket_is_appended_to(monkeypatch):
    modes, writable = set(), failing._pywrap_file_io.WritableFile
    monkeypatch.setattr(
        failing._pywrap_file_io, "WritableFile", lambda path, mode: modes.add(bytes(mode)) or writable(path, mode)
    )
    folder = locate(f"ram://{uuid.uuid4().hex}/run")
    resume(folder, "toy", "a.txt")
    resume(folder, "toy", "sub/b.txt")
    assert modes == {b"wb"}
    assert ledger.read(folder).files == {"a.txt", "sub/b.txt"}


def test_a_ledger_of_format_1_is_read_whole_and_brought_up_to_date(tmp_path):
    folder = shutil.copytree(STORED / "version_6/student", tmp_path / "student")
    lines = (folder / ledger.FILE_NAME).read_text().splitlines()
    changes = [json.loads(line) for line in lines[2:]]
    added = {name for change in changes if change["group"] == "files" for name in change["names"]}
    with (folder / ledger.FILE_NAME).open("a") as file:  # a kill cut this line short
        file.write('\n{"action": "add", "group": "files", "names": ["never.txt"')
    folders = {"teacher", "tensorboard", "checkpoints", "checkpoints/ckpt-1_temp"}
    assert ledger.read(folder) == ledger.Entries("distill", added - {".owner"}, set(), folders)

    resume(folder, "distill", "new.txt")
    assert json.loads((folder / ledger.FILE_NAME).read_text()) == {"format_version": 2, "command": "distill"}
    assert ledger.read(folder) == ledger.Entries("distill", added - {".owner"} | {"new.txt"}, set(), folders)


def test_a_stored_ledger_of_format_2_with_two_versions(tmp_path):
    folder = shutil.copytree(STORED / "version_7/two_jobs", tmp_path / "two_jobs")
    assert len(ledger_file.version_files(folder)) == 2
    assert ledger.read(folder) == ledger.Entries("compare", {"both.txt", "runs/a.txt", "runs/b.txt"}, set(), {"runs"})
    output = output_folder.claim_afresh(str(folder), "compare", overwrite=True)
    with output.held():
        output.start()
    assert output_folder.contents(folder) == ["dropped.txt"]  # the user's, as one job had dropped the name


def test_a_list_whose_header_was_deleted_counts_no_more(tmp_path):
    resume(tmp_path, "toy", "a.txt")
    (tmp_path / ledger.FILE_NAME).unlink()
    resume(tmp_path, "toy", "b.txt")
    assert ledger.read(tmp_path).files == {"b.txt"}


def test_the_list_does_not_grow_with_what_is_gone(tmp_path):
    writer = job(tmp_path)
    writer.rewrite(None, ledger.Entries("toy"))
    for number in range(30):
        writer.change("add", "files", [f"ckpt-{number}"])
        writer.change("drop", "files", [f"ckpt-{number - 1}"])
    assert sum(path.stat().st_size for path in paths.files_under(tmp_path)) < 150
