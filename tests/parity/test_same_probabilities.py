"""A converted model gives the same probabilities in the other library, and again when it is opened here."""

import dataclasses
import json

import numpy as np
import pytest
import scipy.special
import tensorflow as tf

import bert_zoo
import sflm_tf
from bert_zoo.formatting.cloze import Prompt
from bert_zoo.formatting.template import Piece
from bert_zoo.store import loading, model_folder
from tests import helpers
from tests.parity import tiny_checkpoints

TEXTS = ["The cat is a fig.", "猫 plums", "the owl, the dog and the fox " * 9 + "apple"]
SECONDS = ["it is", "the owl", "lime"]


def with_card(source, folder, **changes):
    stored = loading.open_model(str(source))
    model_folder.copy(folder, dataclasses.replace(stored, card=dataclasses.replace(stored.card, **changes)))
    return folder


def probabilities(folder, *texts):
    return np.array([list(answer["probabilities"].values()) for answer in bert_zoo.load(folder).predict(*texts)])


def their_logits(transformers, folder, *texts, head="SequenceClassification"):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(*texts, padding=True, truncation=True, return_tensors="pt")
    model = getattr(transformers, f"AutoModelFor{head}").from_pretrained(folder)
    return model(**inputs).logits.detach().numpy()


@pytest.fixture(scope="module")
def plain(words, tmp_path_factory):
    return helpers.random_model(tmp_path_factory.mktemp("plain"), words, "classifier", num_hidden_layers=1)


@pytest.fixture(scope="module")
def calibrated(plain, tmp_path_factory):
    folder = with_card(plain, tmp_path_factory.mktemp("calibrated"), temperature=0.4, max_length=12)
    return folder, probabilities(folder, TEXTS)


def test_the_temperature_and_the_length_reach_transformers_and_come_back(calibrated, transformers, tmp_path):
    source, expected = calibrated
    output = bert_zoo.convert(model=source, to="hf", output=tmp_path / "hf")
    np.testing.assert_allclose(scipy.special.softmax(their_logits(transformers, output, TEXTS), 1), expected, atol=1e-5)
    back = bert_zoo.convert(model=output, to="zoo", output=tmp_path / "back")
    np.testing.assert_allclose(probabilities(back, TEXTS), expected, atol=1e-5)


@pytest.mark.slow
def test_the_temperature_reaches_keras_hub(calibrated, tmp_path):
    keras_nlp = pytest.importorskip("keras_nlp")
    source, expected = calibrated
    peer = keras_nlp.models.TextClassifier.from_preset(
        str(bert_zoo.convert(model=source, to="keras_hub", output=tmp_path))
    )
    logits = peer(peer.preprocessor(tf.constant(TEXTS)))
    np.testing.assert_allclose(scipy.special.softmax(logits, 1), expected, atol=1e-5)


def test_the_temperature_reaches_a_tf1_checkpoint(calibrated, tmp_path):
    source, expected = calibrated
    output = bert_zoo.convert(model=source, to="tf1", output=tmp_path)
    (output / model_folder.SIDE_CARD).unlink()  # Google's scripts read only the checkpoint
    back = bert_zoo.convert(model=output, to="zoo", pair=False, output=tmp_path.with_name("tf1 back"))
    np.testing.assert_allclose(probabilities(back, TEXTS[:2]), expected[:2], atol=1e-5)


def test_a_folder_whose_side_card_holds_the_temperature_still_applies_it(plain, calibrated, tmp_path):
    output = bert_zoo.convert(model=plain, to="hf", output=tmp_path)
    card = json.loads((output / model_folder.SIDE_CARD).read_text())
    (output / model_folder.SIDE_CARD).write_text(json.dumps(card | {"temperature": 0.4, "max_length": 12}))
    np.testing.assert_allclose(probabilities(output, TEXTS), calibrated[1], atol=1e-5)


def test_a_model_that_reads_the_end_does_so_there(plain, transformers, tmp_path):
    source = with_card(plain, tmp_path / "ours", long_text="end", max_length=8)
    logits = their_logits(transformers, bert_zoo.convert(model=source, to="hf", output=tmp_path / "hf"), TEXTS)
    np.testing.assert_allclose(scipy.special.softmax(logits, 1), probabilities(source, TEXTS), atol=1e-5)


@pytest.mark.parametrize("label_words", [(("fig",), ("cat",)), helpers.slow((("fig", "##s"), ("cat",)))])
def test_a_calibrated_prompt_keeps_its_probabilities(words, transformers, tmp_path, label_words):
    """Words of different lengths in two masks are scored after a softmax, so that temperature stays on the card."""
    masks = len(label_words[0])
    word_ids = tuple(tuple(words.ids[token] for token in word) for word in label_words)
    source = with_card(
        helpers.random_model(tmp_path / "start", words, "pretrained", num_hidden_layers=1),
        tmp_path / "ours",
        kind="prompt",
        labels=("fruit", "animal"),
        template=(Piece("cls"), *[Piece("mask")] * masks, Piece("text"), Piece("sep")),
        prompt=Prompt(words=("figs", "cat"), word_ids=word_ids),
        temperature=0.3,
    )
    expected = probabilities(source, TEXTS[:2])
    output = bert_zoo.convert(model=source, to="hf", output=tmp_path / "hf")
    np.testing.assert_allclose(probabilities(output, TEXTS[:2]), expected, atol=1e-5)
    if masks == 1:
        logits = their_logits(transformers, output, [f"[MASK] {text}" for text in TEXTS[:2]], head="MaskedLM")
        np.testing.assert_allclose(scipy.special.softmax(logits[:, 1, np.ravel(word_ids)], 1), expected, atol=1e-5)


@pytest.mark.slow
def test_a_regression_gives_the_units_of_its_file_there(plain, transformers, tmp_path):
    rows = [{"text": f"the {fruit}", "label": 1000 + 50 * rank} for rank, fruit in enumerate(helpers.TOPICS["fruit"])]
    model = bert_zoo.finetune(
        model=plain, train=rows, regression=True, steps=1, dev_fraction=0, output=tmp_path / "ours"
    )
    scores = [answer["score"] for answer in model.predict(TEXTS)]
    assert min(scores) > 500
    output = bert_zoo.convert(model=model, to="hf", output=tmp_path / "hf")
    np.testing.assert_allclose(their_logits(transformers, output, TEXTS)[:, 0], scores, rtol=1e-5)


@pytest.mark.slow
def test_an_embedding_model_of_sflm_becomes_a_sentence_transformer(transformers, sample, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    start = tiny_checkpoints.save(tmp_path / "start", "mpnet", None, num_hidden_layers=1)
    model = sflm_tf.train(model=start, train=sample / "dev.csv", method="embedding", output=tmp_path / "ours")
    expected = probabilities(model, TEXTS)
    assert np.ptp(expected[:, 0]) > 0.01
    output = bert_zoo.convert(model=model, to="hf", output=tmp_path / "hf")
    logits = library.SentenceTransformer(str(output), device="cpu").encode(TEXTS)
    np.testing.assert_allclose(scipy.special.softmax(logits, 1), expected, atol=1e-4)
    assert list(transformers.AutoConfig.from_pretrained(output).id2label.values()) == model.labels
    np.testing.assert_allclose(probabilities(output, TEXTS), expected, atol=1e-5)


@pytest.mark.parametrize(("encoder", "pooling"), [("origin", "cls"), helpers.slow("modern", "mean")])
def test_a_calibrated_linear_head_on_pairs_goes_there_and_back(words, cli, tmp_path, encoder, pooling):
    library = pytest.importorskip("sentence_transformers")
    head = {"use_pooler": False, "classifier_normalize": True, "classifier_pooling": pooling}
    start = helpers.random_model(tmp_path / "start", words, "multi_label", encoder, num_hidden_layers=1, **head)
    source = with_card(start, tmp_path / "ours", kind="classifier", separator=None, temperature=2.5)
    expected = probabilities(source, TEXTS, SECONDS)
    peer = library.SentenceTransformer(str(bert_zoo.convert(model=source, to="hf", output=tmp_path / "hf")))
    logits = peer.encode(list(zip(TEXTS, SECONDS, strict=True)))
    np.testing.assert_allclose(scipy.special.softmax(logits, 1), expected, atol=1e-5)

    peer.save(str(tmp_path / "saved there"), create_model_card=False)
    np.testing.assert_allclose(probabilities(tmp_path / "saved there", TEXTS, SECONDS), expected, atol=1e-5)
    assert loading.open_model(str(tmp_path / "hf"), for_training=True).has("classifier")
    for to in ("tf1", "keras_hub"):
        cli("convert", model=source, to=to, output=tmp_path / to).refused("--to=hf")
