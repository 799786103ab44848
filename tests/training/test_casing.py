"""Training from a foreign checkpoint that says it keeps case, though its vocabulary has no capitals."""

import json

import pytest

import bert_zoo
from bert_zoo.runs import record
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.store import loading
from bert_zoo.tokenization.wordpiece import WordPiece
from bert_zoo.training import starting_point
from tests import helpers


@pytest.fixture(scope="module")
def foreign(sample, tmp_path_factory):
    root = tmp_path_factory.mktemp("foreign")
    ours = helpers.random_model(root / "ours", WordPiece.read(sample / "vocab.txt", False), "pretrained")
    folder = bert_zoo.convert(model=ours, to="hf", output=root / "hf")
    (folder / "zoo_card.json").unlink(missing_ok=True)
    assert json.loads((folder / "tokenizer_config.json").read_text())["do_lower_case"] is False
    return folder


def lower_cases(folder, name):
    return json.loads((folder / name).read_text())["tokenizer"]["lower_case"]


@pytest.mark.parametrize(("flag", "expected"), [(None, True), (False, False)])
def test_data_and_pretrain_agree_and_a_second_command_keeps_the_casing(foreign, sample, cli, tmp_path, flag, expected):
    """With the flag, the first command makes the folder that an earlier release made without it."""
    flags = {"input": sample / "corpus.txt", "vocab": foreign, "max_length": 16, "output": tmp_path / "records"}
    data = bert_zoo.data(**flags, lower_case=flag)
    assert lower_cases(data, "manifest.json") is expected
    assert "nothing is left to do" in cli("data", **flags).err
    result = cli("pretrain", model=foreign, data=data, steps=0, output=tmp_path / "model")
    assert result.status == 0, result.err
    assert lower_cases(tmp_path / "model", "zoo.json") is expected


def test_a_run_that_kept_case_resumes_so_but_a_new_one_lower_cases(foreign, tmp_path):
    def lower_cases_now(**changes):
        settings = record.resume(FinetuneSettings(model=str(foreign), output=str(tmp_path), **changes), "finetune")
        return starting_point.open_start(settings, from_data=None).card.tokenizer.lower_case

    assert lower_cases_now()
    identity = {"tokenizer": loading.open_model(str(foreign)).card.tokenizer.settings()}
    run = {"format_version": 1, "command": "finetune", "identity": identity, "notes": {}}
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert not lower_cases_now()
    assert lower_cases_now(overwrite=True)
