"""The prompts of sentence-transformers' embedders and cross-encoders, against that library."""

import json

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.serving import signatures
from tests.parity import tiny_checkpoints

library = pytest.importorskip("sentence_transformers")
modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")

TEXTS, SECONDS = ["cat is a fig.", "猫 plums", "the owl, the dog " * 9], ["it is", "the owl", "lime"]
PROMPTS = {"query": "the fruit ", "document": "it is ", "other": "apple"}


def through_our_folder(source):
    ours = bert_zoo.convert(model=source, to="zoo", output=source.with_name("ours"))
    assert json.loads((ours / "zoo.json").read_text())["format_version"] == 3
    return ours, bert_zoo.convert(model=ours, to="hf", output=source.with_name("back"))


@pytest.mark.parametrize(("default", "pooled"), [("document", True), (None, False)])
def test_an_embedder_keeps_every_prompt(tmp_path, default, pooled):
    encoder = tiny_checkpoints.save(tmp_path / "encoder", "bert", None, num_hidden_layers=1)
    steps = [modules.Transformer(str(encoder)), modules.Pooling(16, include_prompt=pooled)]
    peer = library.SentenceTransformer(modules=steps, device="cpu", prompts=PROMPTS, default_prompt_name=default)
    peer.save(str(tmp_path / "theirs"), create_model_card=False)
    ours, written = through_our_folder(tmp_path / "theirs")
    back = library.SentenceTransformer(str(written), device="cpu")
    assert (back.prompts, back.default_prompt_name) == (PROMPTS, default)
    for name in (None, *PROMPTS):
        np.testing.assert_allclose(
            back.encode(TEXTS, prompt_name=name), peer.encode(TEXTS, prompt_name=name), atol=1e-6
        )
    np.testing.assert_allclose(bert_zoo.load(ours).embed(TEXTS), peer.encode(TEXTS), atol=1e-5)


def test_a_cross_encoders_default_prompt_goes_before_its_first_text(tmp_path, cli):
    sizes = {"id2label": {0: "LABEL_0"}, "num_hidden_layers": 1}
    plain = tiny_checkpoints.save(tmp_path / "plain", "bert", "SequenceClassification", **sizes)
    peer = library.CrossEncoder(str(plain), device="cpu", max_length=24, prompts=PROMPTS, default_prompt_name="query")
    peer.save(str(tmp_path / "theirs"), create_model_card=False)
    pairs = list(zip(TEXTS, SECONDS, strict=True))
    expected = peer.predict(pairs)
    assert np.abs(expected - peer.predict(pairs, prompt="")).min() > 1e-4
    answers = bert_zoo.load(tmp_path / "theirs").predict(TEXTS, SECONDS)
    np.testing.assert_allclose([answer["score"] for answer in answers], expected, atol=1e-5)

    ours, written = through_our_folder(tmp_path / "theirs")
    serve = signatures.of(LoadedModel(str(ours))).make("text").function
    np.testing.assert_allclose(
        serve(text=tf.constant(TEXTS), text_pair=tf.constant(SECONDS))["score"], expected, atol=1e-5
    )
    back = library.CrossEncoder(str(written), device="cpu")
    assert back.prompts == PROMPTS
    np.testing.assert_allclose(back.predict(pairs), expected, atol=1e-6)
    cli("convert", model=ours, to="keras_hub", output=tmp_path / "keras").refused("a prompt before", "--to=hf")
