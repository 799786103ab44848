"""KerasHub presets, in and out, against keras-nlp's own models."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.store import loading
from tests import helpers
from tests.parity import peers, tiny_checkpoints

keras_nlp = pytest.importorskip("keras_nlp")

TEXTS, SECONDS = ["The cat is a fig.", "猫 plums"], ["it is", "the owl, the dog and the fox"]
SIZES = {"num_layers": 2, "num_heads": 2, "hidden_dim": 16, "intermediate_dim": 24, "max_sequence_length": 64}


def keras_class(prefix, suffix):
    return getattr(keras_nlp.models, prefix + suffix)


@pytest.fixture
def preset(words, byte_pair, tmp_path):
    """Has keras-nlp save a random model of its own, and returns that model, its tokenizer and its folder."""

    def save(prefix, task=None, **arguments):
        if prefix == "Roberta":
            merges = [" ".join(merge) for merge in byte_pair[0].merges]
            tokenizer = keras_class(prefix, "Tokenizer")(dict(byte_pair[0].ids), merges)
        elif prefix == "XLMRoberta":
            tokenizer = keras_class(prefix, "Tokenizer")(tiny_checkpoints.sentencepiece_model())
        else:
            tokenizer = keras_class(prefix, "Tokenizer")(words.tokens, lowercase=True)
        sizes = SIZES | ({"embedding_dim": 8} if prefix == "Electra" else {})
        model = keras_class(prefix, "Backbone")(tokenizer.vocabulary_size(), **sizes)
        if task:
            preprocessor = keras_class(prefix, f"{task}Preprocessor")(tokenizer, sequence_length=48)
            model = keras_class(prefix, task)(model, preprocessor=preprocessor, compile=False, **arguments)
        else:
            tokenizer.save_to_preset(str(tmp_path / "preset"))
        helpers.randomize(model).save_to_preset(str(tmp_path / "preset"))
        return model, tokenizer, tmp_path / "preset"

    return save


def keras_outputs(model, batch):
    """Each row's outputs, without its padding."""
    inputs = batch | {"mask_positions": np.indices(batch["token_ids"].shape)[1]}
    outputs = model({key: np.array(inputs[key], "int32") for key in model.input})
    outputs = np.array(outputs["sequence_output"] if isinstance(outputs, dict) else outputs)
    if outputs.ndim == 2:
        return list(outputs)
    return [row[real] for row, real in zip(outputs, batch["padding_mask"].numpy(), strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prefix", "task"),
    [
        ("Bert", "TextClassifier"),
        ("Bert", None),
        ("Roberta", "MaskedLM"),
        ("DistilBert", "TextClassifier"),
        ("XLMRoberta", "TextClassifier"),
        ("Electra", None),
    ],
)
def test_a_preset_opens_and_is_written_back(preset, tmp_path, prefix, task):
    model, tokenizer, folder = preset(prefix, task, **({"num_classes": 3} if task == "TextClassifier" else {}))
    stored = loading.open_model(str(folder))
    expected_ids = tf.function(tokenizer)(tf.constant(TEXTS)).to_list()
    assert loading.open_tokenizer(str(folder))(TEXTS).to_list() == expected_ids
    batch = peers.our_inputs(stored, TEXTS, SECONDS)
    expected = keras_outputs(model, batch)
    assert peers.largest_gap(peers.our_head(stored)(batch)[1], expected) < 2e-5
    if task == "TextClassifier":
        answer = bert_zoo.load(folder).predict(TEXTS)[0]
        probabilities = tf.nn.softmax(model(model.preprocessor(TEXTS)))[0]
        assert answer["probabilities"] == pytest.approx(dict(zip("012", probabilities.numpy(), strict=True)), abs=1e-5)

    written = str(bert_zoo.convert(model=folder, to="keras_hub", output=tmp_path / "back"))
    assert peers.largest_gap(keras_outputs(type(model).from_preset(written), batch), expected) < 1e-6
    assert tf.function(type(tokenizer).from_preset(written))(tf.constant(TEXTS)).to_list() == expected_ids
    assert loading.open_model(written).card.tokenizer(TEXTS).to_list() == expected_ids


@pytest.mark.slow
def test_a_text_embedder_brings_its_pooling(preset):
    model, _, folder = preset("Bert", "TextEmbedder", pooling_mode="max")
    np.testing.assert_allclose(bert_zoo.load(folder).embed(TEXTS), model(model.preprocessor(TEXTS)), atol=1e-5)


@pytest.mark.parametrize(
    ("family", "kind"),
    [("bert", "pretrained"), helpers.slow("roberta", "regression"), helpers.slow("bert", "multi_label")],
)
def test_a_model_of_ours_becomes_a_preset(words, byte_pair, tmp_path, cli, family, kind):
    roberta = {"type_vocab_size": 1, "hidden_act": "gelu_exact", "layer_norm_eps": 1e-5}
    tokenizer, changes = (byte_pair[0], roberta) if family == "roberta" else (words, {})
    source = helpers.random_model(tmp_path / "ours", tokenizer, kind, **changes)
    log = cli("convert", model=source, to="keras_hub", output=tmp_path / "preset").err
    task = keras_nlp.models.MaskedLM if kind == "pretrained" else keras_nlp.models.TextClassifier
    model = task.from_preset(str(tmp_path / "preset"), compile=False)
    stored = loading.open_model(str(source))
    batch = peers.our_inputs(stored, TEXTS, SECONDS)
    gap = peers.largest_gap(peers.our_head(stored)(batch)[1], keras_outputs(model, batch))
    warned = re.search(r"masked-LM logits move by up to (\S+)\.", log)
    assert bool(warned) == (kind == "pretrained")  # its head has the exact GELU
    assert gap < (3 * float(warned[1]) if warned else 1e-4)
    reopened = loading.open_model(str(tmp_path / "preset")).card
    assert (reopened.kind, reopened.labels) == (stored.card.kind, stored.card.labels)


def test_a_preset_that_cannot_be_read_is_refused_by_name(preset):
    *_, folder = preset("Bert")

    def argument(**changes):
        return lambda saved: saved | {"config": saved["config"] | changes}

    for name, change, phrase in [
        ("config.json", lambda saved: saved | {"class_name": "AlbertBackbone"}, "KerasHub AlbertBackbone"),
        ("config.json", argument(num_layers=10**9), "num_hidden_layers"),
        ("config.json", argument(intermediate_dim=8), "not those that its config describes"),
        ("tokenizer.json", argument(split_on_cjk=False), "split_on_cjk=False"),
    ]:
        text = (folder / name).read_text()
        (folder / name).write_text(json.dumps(change(json.loads(text))))
        with pytest.raises(bert_zoo.UserError, match=phrase):
            loading.open_model(str(folder))
        (folder / name).write_text(text)
    (folder / "model.weights.h5").write_bytes((folder / "model.weights.h5").read_bytes()[:999])
    with pytest.raises(bert_zoo.UserError, match="damaged"):
        loading.open_model(str(folder))
