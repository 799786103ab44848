"""Converted models, loaded by the other side's own library. test_families.py has the other heads and families."""

import re

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import bert_zoo
from tests import helpers
from tests.fileio.planted import Planted, unrecorded
from tests.parity import peers, tiny_checkpoints

TEXTS, SECONDS = ["The cat is a fig.", "猫 plums"], ["it is", "the owl, the dog and the fox"]
ROBERTA = {"type_vocab_size": 1, "hidden_act": "gelu_exact", "layer_norm_eps": 1e-5}


@pytest.fixture
def converted(words, byte_pair, tmp_path):
    def convert(kind, to, family="bert", **changes):
        tokenizer, usual = (byte_pair[0], ROBERTA) if family == "roberta" else (words, {})
        source = helpers.random_model(tmp_path / "ours", tokenizer, kind, **usual | changes)
        return source, bert_zoo.convert(model=source, to=to, output=tmp_path / to)

    return convert


@pytest.mark.parametrize(
    ("family", "kind", "peer"),
    [
        ("bert", "pretrained", "PreTraining"),
        ("bert", "regression", "SequenceClassification"),
        ("roberta", "multi_label", "SequenceClassification"),
    ],
)
def test_hugging_face(converted, transformers, family, kind, peer):
    source, output = converted(kind, "hf", family, use_token_type=kind != "regression")
    model, report = getattr(transformers, f"AutoModelFor{peer}").from_pretrained(output, output_loading_info=True)
    assert not report["missing_keys"]
    batch, expected = helpers.head_outputs(source, TEXTS, SECONDS)
    inputs = transformers.AutoTokenizer.from_pretrained(output)(
        TEXTS, SECONDS, padding=True, return_tensors="pt", truncation=True
    )
    mask = batch["padding_mask"]
    assert inputs["input_ids"].numpy()[mask].tolist() == batch["token_ids"][mask].tolist()
    outputs = model.eval()(**inputs)
    theirs = [value.detach().numpy() for value in outputs.values()]
    for our_output, their_output in zip(expected, theirs, strict=False):
        helpers.assert_close_where_real(their_output, our_output, mask)
    if kind == "multi_label":
        assert list(model.config.id2label.values()) == ["a", "b", "c"]
    helpers.assert_same_model(source, output, TEXTS, SECONDS)


def test_several_scores_do_not_become_a_softmax(transformers, tmp_path):
    source = tiny_checkpoints.save(tmp_path / "theirs", "bert", "SequenceClassification", problem_type="regression")
    peer = transformers.AutoModelForSequenceClassification.from_pretrained(source).eval()
    *_, expected = peers.their_outputs(peer, tiny_checkpoints.tokenizer("bert"), TEXTS)
    ours = bert_zoo.convert(model=source, to="zoo", output=tmp_path / "ours")
    scores = [list(answer["scores"].values()) for answer in bert_zoo.load(ours).predict(TEXTS)]
    assert peers.largest_gap(scores, expected) < 1e-5
    written = bert_zoo.convert(model=ours, to="hf", output=tmp_path / "back")
    assert transformers.AutoConfig.from_pretrained(written).problem_type == "regression"


def test_overwrite_removes_only_what_convert_wrote(converted, cli):
    source, output = converted("classifier", "tf1")
    assert unrecorded(output) == []
    planted = Planted(output, "config.json", "tokenizer.json", "params.yaml", "task.json")
    cli("convert", model=source, to="zoo", output=output).refused("not empty")
    assert cli("convert", "--overwrite", "--noheads", model=source, to="zoo", output=output).status == 0
    planted.assert_whole()
    assert not list(output.glob("bert_*"))
    assert bert_zoo.load(output).labels == []

    before = helpers.contents(output)
    cli("convert", "--overwrite", model=source, to="hf", output=output).refused("config.json")
    cli("convert", "--overwrite", model=output, to="zoo", output=output).refused("input")
    assert helpers.contents(output) == before


def test_tf1_gives_back_the_reference_checkpoint(reference, tmp_path):
    model = reference / "start"
    for to in ("zoo", "hf", "tf1"):
        model = bert_zoo.convert(model=model, to=to, output=tmp_path / to)
    ours = tf.train.load_checkpoint(str(model / "bert_model.ckpt"))
    theirs = tf.train.load_checkpoint(str(reference / "start" / "bert_model.ckpt"))
    assert ours.get_variable_to_shape_map() == theirs.get_variable_to_shape_map()
    for name in theirs.get_variable_to_shape_map():
        np.testing.assert_array_equal(ours.get_tensor(name), theirs.get_tensor(name), strict=True)
    assert (model / "vocab.txt").read_bytes() == (reference / "start" / "vocab.txt").read_bytes()


def test_the_gap_of_another_gelu_is_reported(converted, capsys):
    source, output = converted("classifier", "tf1", hidden_act="gelu_exact")
    gap = float(re.search(r"another form of GELU.* by up to (\S+)\.", capsys.readouterr().err)[1])
    actual = peers.largest_gap(*(bert_zoo.load(folder).embed(TEXTS, pooling="cls") for folder in (source, output)))
    assert gap / 10 < actual < gap * 3
    assert dict(tf.train.list_variables(str(output / "bert_model.ckpt")))["output_weights"] == [3, 16]
    assert bert_zoo.load(output).labels == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("to", "family", "kind", "encoder", "phrase"),
    [
        ("hf", "bert", "classifier", "rnn_in", "the rnn_in encoder"),
        ("tf1", "roberta", "pretrained", "origin", "a RoBERTa model"),
        ("hf", "roberta", "regression", "origin", "segment embeddings"),
        ("hf", "bert", "classifier", "convbert", "pooler_act=tanh in a ConvBERT model"),
        ("tf1", "bert", "classifier", "rnn_in", "the rnn_in encoder"),
        ("garden", "bert", "classifier", "modern", "a ModernBERT model"),
        ("keras_hub", "bert", "classifier", "modern", "a ModernBERT model"),
        ("keras_hub", "bert", "span", "origin", "--noheads"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(words, byte_pair, cli, tmp_path, to, family, kind, encoder, phrase):
    source = helpers.random_model(tmp_path / "ours", byte_pair[0] if family == "roberta" else words, kind, encoder)
    cli("convert", model=source, to=to, output=tmp_path / "out").refused(f"the {to} format", phrase)
    assert not (tmp_path / "out").exists()


def test_a_model_with_no_pooler_converts(converted, tmp_path):
    source, output = converted("pretrained", "hf", "roberta")
    tensors = {name: value for name, value in helpers.weights(output).items() if "pooler" not in name}
    safetensors.numpy.save_file(tensors, output / "model.safetensors")
    back = bert_zoo.convert(model=output, to="zoo", output=tmp_path / "back")
    np.testing.assert_array_equal(*(bert_zoo.load(folder).embed(TEXTS) for folder in (source, back)))
