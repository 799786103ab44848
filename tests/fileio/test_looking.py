"""A failed look at a path is an error, and never passes for absence."""

import errno
import itertools
import os
import uuid
from pathlib import Path

import pytest
import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.fileio import faults, files, paths
from bert_zoo.fileio.paths import locate
from bert_zoo.store import safetensors_file
from tests import helpers
from tests.fileio import failing


@pytest.fixture(params=["disk", "bucket"])
def corpus(request, tmp_path):
    folder = locate(tmp_path if request.param == "disk" else f"ram://{uuid.uuid4().hex}") / "corpus"
    for name in ("a.txt", "one/b.txt", "two/deep/c.txt"):
        files.write_text(folder / name, name)
    return folder


@pytest.mark.parametrize("pattern", ["", "**/*.txt", "*/*.txt", "t*/deep/c.txt"])
@pytest.mark.parametrize("cause", [errno.EIO, errno.EACCES])
def test_a_corpus_is_found_whole_or_not_at_all(corpus, pattern, cause):
    whole = files.expand(str(corpus / pattern))
    for number in itertools.count():
        with failing.at_call(number, corpus, lambda path: failing.fail(path, cause)) as met:
            try:
                assert files.expand(str(corpus / pattern)) == whole, met
            except OSError as error:
                assert faults.is_passing(error), met
        if not met:
            break
    assert number > 3


@pytest.mark.parametrize("question", ["exists", "is_dir", "is_file"])
def test_absence_is_told_from_failure(corpus, question, monkeypatch):
    monkeypatch.setattr(Path, question, getattr(os.path, question.replace("_", "")))  # as from Python 3.14
    assert not getattr(corpus / "none", question)()
    assert not getattr(corpus / "a.txt/below", question)()
    with failing.at_call(0, corpus, failing.fail), pytest.raises(OSError, match=r"503|Stale"):
        getattr(corpus / "a.txt", question)()


def test_an_input_behind_a_link_is_spared_whichever_look_fails(tmp_path):
    def overwrite(inputs):
        output = helpers.claim(tmp_path / "out", "toy", {}, True, inputs)
        with output.held():
            output.start()
            if not inputs:
                files.write_text(output.path / "model.txt", "weights")

    overwrite([])
    (tmp_path / "link").symlink_to(tmp_path / "out/model.txt")
    for number in itertools.count():
        with failing.at_call(number, tmp_path, failing.fail) as met, pytest.raises((OSError, UserError)):
            overwrite([tmp_path / "link"])
        assert (tmp_path / "link").read_text() == "weights", met
        if not met:
            break


def test_weights_that_may_not_be_read_are_not_called_missing(tmp_path):
    (tmp_path / "model.safetensors").touch()
    with failing.at_call(1, tmp_path, lambda path: failing.fail(path, errno.EACCES)), pytest.raises(PermissionError):
        safetensors_file.open_tensors(tmp_path / "model.safetensors")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is always full")
def test_tensorflows_full_disk_is_told_from_its_lack_of_memory():
    with pytest.raises(tf.errors.ResourceExhaustedError) as full:
        tf.io.write_file("/dev/full", "text")
    assert faults.is_out_of_memory(failing.out_of_memory()) and not faults.is_out_of_memory(full.value)
    with pytest.raises(OSError) as named, faults.file_errors("answers.csv"):
        raise full.value
    assert named.value.errno == errno.ENOSPC


def test_only_errors_about_a_staged_file_are_blamed_on_it(tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError), files.staged(tmp_path / "answers.csv"):
        tf.reshape([1, 2, 3], [2])
    with pytest.raises(OSError) as error, files.staged(tmp_path / "answers.csv") as staged:
        staged.mkdir()
        tf.io.write_file(str(staged), "text")
    assert (error.value.filename, error.value.errno) == (str(tmp_path / "answers.csv"), errno.EISDIR)
    assert paths.children(tmp_path) == []
