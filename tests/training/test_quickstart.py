import dataclasses

import pytest

from bert_zoo.workflows import finetune, pretrain
from tests.fileio.planted import Planted, unrecorded


@pytest.mark.slow
def test_overwrite_removes_every_stage_and_none_of_the_users_files(cli, tmp_path, monkeypatch):
    for command in (pretrain, finetune):
        monkeypatch.setattr(
            command, "run", lambda settings, run=command.run: run(dataclasses.replace(settings, steps=2))
        )
    output = tmp_path / "out"
    assert cli("quickstart", output=output).status == 0
    assert unrecorded(output) == []
    planted = Planted(output, "serving/models.config")

    def stop(settings):
        raise KeyboardInterrupt

    monkeypatch.setattr(pretrain, "run", stop)
    assert cli("quickstart", overwrite=True, output=output).status == 130
    planted.assert_whole()
    assert (output / "records" / "manifest.json").is_file()
    left = {path for name in ("pretrained", "classifier", "serving") for path in (output / name).rglob("*")}
    assert {path for path in left if path.is_file()} <= planted.files


def test_a_users_file_with_the_name_of_a_sample_is_not_replaced(cli, tmp_path):
    (tmp_path / "train.csv").write_text("mine")
    cli("quickstart", overwrite=True, output=tmp_path).refused("train.csv", "Move it away")
    assert (tmp_path / "train.csv").read_text() == "mine"
