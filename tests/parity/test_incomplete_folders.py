"""Foreign folders of which a part is missing or cannot be read, and what is said about them."""

import pytest

from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import size_check
from tests.parity import tiny_checkpoints


@pytest.mark.parametrize(
    ("tokens", "rows", "is_said"),
    [
        (30522, 30522, False),
        (30522, 30528, False),
        (50265, 50304, False),
        (250002, 250037, False),
        (17964, 18000, False),
        (70, 128, False),
        (70, 120, True),
        (21128, 30522, True),
        (30000, 30522, True),
    ],
)
def test_spare_rows_are_told_from_a_short_vocabulary(monkeypatch, tokens, rows, is_said):
    said = []
    monkeypatch.setattr(size_check.log, "warning", lambda message, *values: said.append(message % values))
    size_check.check_vocabulary(EncoderConfig(vocab_size=rows), tokens, "model")
    assert [f"{tokens:,} tokens for a vocab_size of {rows:,}" in message for message in said] == [True] * is_said


def test_a_short_vocabulary_is_named_in_each_format(transformers, cli, tmp_path):
    source = tiny_checkpoints.save(tmp_path / "theirs", "bert", None, vocab_size=201, num_hidden_layers=1)
    phrase = f"{len(tiny_checkpoints.tokenizer('bert'))} tokens for a vocab_size of 201"
    assert phrase in cli("convert", model=source, to="tf1", output=tmp_path / "tf1").err
    assert phrase in cli("convert", model=tmp_path / "tf1", to="zoo", output=tmp_path / "zoo").err


def test_a_setfit_head_is_named_and_never_opened(transformers, cli, sample, tmp_path):
    source = tiny_checkpoints.save(tmp_path / "theirs", "bert", None, num_hidden_layers=1)
    (source / "model_head.pkl").write_text("no pickle at all")
    cli("predict", model=source, input=sample / "dev.csv").refused("SetFit's pickled head", "is not read")
    assert "SetFit's pickled head" in cli("convert", model=source, to="zoo", output=tmp_path / "zoo").err


def test_the_shared_cases(real, cli, tmp_path):
    cases = real / "cases" / "exports"
    flags = {"train": cases / "tickets.csv", "steps": 1, "dev_fraction": 0, "output": tmp_path}
    assert "82 tokens for a vocab_size of 125" in cli("finetune", model=cases / "short-vocab", **flags).err
    cli("predict", model=cases / "setfit-folder", input=cases / "sentences.txt").refused("SetFit's pickled head")
