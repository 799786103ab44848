"""Finding files, and reading JSON."""

import uuid

import pytest

from bert_zoo.errors import UserError
from bert_zoo.fileio import files, paths, scratch
from bert_zoo.fileio.paths import locate

NAMES = ["AA/deep/c.txt", "AA/wiki_00", "AB/b.txt", "a.txt"]


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", NAMES),
        ("**", NAMES),
        ("**/*.txt", ["AA/deep/c.txt", "AB/b.txt", "a.txt"]),
        ("A?/**/*.txt", ["AA/deep/c.txt", "AB/b.txt"]),
        ("*/*", ["AA/wiki_00", "AB/b.txt"]),
    ],
)
def test_globs_and_folders_find_every_file_but_hidden_ones(tmp_path, is_remote, pattern, expected):
    folder = locate(f"ram://{uuid.uuid4().hex}") if is_remote else tmp_path
    for name in [*NAMES, ".hidden.txt", ".git/d.txt"]:
        files.write_text(folder / name, "text")
    assert [paths.relative_name(path, folder) for path in files.expand(str(folder / pattern))] == expected


def test_a_link_back_to_its_own_folder_is_not_walked_again(tmp_path):
    files.write_text(tmp_path / "sub/a.txt", "text")
    (tmp_path / "sub/up").symlink_to(tmp_path)
    assert files.expand(str(tmp_path)) == [tmp_path / "sub/a.txt"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [("[" * 100 + "]" * 100, "100 levels"), ("[" * 10**6, "100 levels"), ("9" * 10**5, "number that is too long")],
    ids=["deep", "very deep", "long number"],
)
def test_json_past_the_limits_is_refused(tmp_path, value, cause):
    (tmp_path / "config.json").write_text(f'{{"key": {value}}}')
    with pytest.raises(UserError, match=cause):
        files.read_json(tmp_path / "config.json")


def test_a_version_in_a_bucket_gets_no_file_until_all_are_uploaded(monkeypatch):
    folder = locate(f"ram://{uuid.uuid4().hex}/serving")
    upload, seen = scratch.upload, []

    def fill(version):
        for name in ("saved_model.pb", "variables/a", "variables/b"):
            files.write_text(version / name, name)

    def watched(source, target):
        seen.append([child.name for child in paths.children(folder) if child.name.isdigit()])
        if len(seen) == 3:
            raise OSError("the connection broke")
        upload(source, target)

    monkeypatch.setattr(scratch, "upload", watched)
    with pytest.raises(OSError, match="broke"):
        files.add_version(folder, fill)
    assert paths.children(folder) == []
    version = files.add_version(folder, fill)
    assert seen == [[]] * 6
    assert [child.name for child in paths.children(folder)] == ["1"]
    assert (version / "variables/b").read_text() == "variables/b"
