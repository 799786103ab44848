"""A run keeps what its start knew: a trained head, the length that the rows need, and distinct tokens."""

import dataclasses
import json
import random

import numpy as np
import pytest
import scipy.stats

import bert_zoo
from bert_zoo.settings import defaults
from bert_zoo.store import change_classes, loading, model_folder, resize_vocabulary
from bert_zoo.tokenization.wordpiece import WordPiece
from bert_zoo.training import lengths
from tests import helpers

WORDS = [word for words in helpers.TOPICS.values() for word in words]
UNTRAINED = {"steps": 1, "learning_rate": 1e-12, "dev_fraction": 0}


def texts(count, words=5, seed=0):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=words)) for _ in range(count)]


def card(folder):
    return json.loads((folder / "zoo.json").read_text())


@pytest.fixture(scope="module")
def scorer(words, tmp_path_factory):
    """A regression on pairs that reads 200 tokens."""
    folder = helpers.random_model(tmp_path_factory.mktemp("a"), words, "regression", max_position_embeddings=256)
    stored = loading.open_model(str(folder))
    longer = dataclasses.replace(stored, card=dataclasses.replace(stored.card, max_length=200))
    model_folder.copy(folder := tmp_path_factory.mktemp("b"), longer)
    return folder


def scores(model):
    return np.array([answer["score"] for answer in model.predict(texts(40), texts(40, seed=1))])


def pairs(labels):
    rows = zip(texts(40), texts(40, seed=1), labels, strict=True)
    return [{"text": text, "text_pair": other, "label": label} for text, other, label in rows]


def test_a_trained_score_keeps_its_order_and_its_length_and_takes_the_files_units(scorer, tmp_path):
    before = scores(bert_zoo.load(scorer))
    wanted = 500 + 100 * scipy.stats.zscore(before)
    model = bert_zoo.finetune(model=scorer, train=pairs(wanted.tolist()), regression=True, output=tmp_path, **UNTRAINED)
    np.testing.assert_allclose(scores(model), wanted, atol=1)
    assert card(tmp_path)["max_length"] == 200


def test_a_trained_score_starts_as_the_logit_of_yes(scorer, tmp_path):
    model = bert_zoo.finetune(model=scorer, train=pairs(["no", "yes"] * 20), output=tmp_path, **UNTRAINED)
    odds = [answer["probabilities"] for answer in model.predict(texts(40), texts(40, seed=1))]
    np.testing.assert_allclose([np.log(p["yes"] / p["no"]) for p in odds], scores(bert_zoo.load(scorer)), atol=1e-4)


@pytest.mark.parametrize(
    ("stored", "labels", "columns"),
    [
        (("NEGATIVE", "POSITIVE"), ("negative", "neutral", "positive"), [0, None, 1]),
        (("not_entailment", "entailment"), ("Entailment", "Not entailment"), [1, 0]),
        (("LABEL_0", "LABEL_1"), ("0", "1"), [0, 1]),
        (("1", "0"), ("0", "1"), [1, 0]),
        (("-1", "2"), ("1", "2"), [None, 1]),
        (("a", "b"), ("A", "a"), [None, 0]),
        (("ham", "spam"), ("cat", "dog"), [None, None]),
        (("a", "b", "c"), ("0", "1"), [None, None]),
    ],
)
def test_classes_are_matched_by_name_or_else_by_number(stored, labels, columns):
    assert change_classes.columns_for(stored, labels, is_foreign=True) == columns


def test_our_own_classes_are_not_matched_by_number():
    assert change_classes.columns_for(("ham", "spam"), ("0", "1"), is_foreign=False) == [None, None]


@pytest.mark.slow
def test_a_taggers_tags_keep_their_weights_beside_new_ones(pretrained, tmp_path):
    first = helpers.write_conll(tmp_path / "first.conll", sentences=10)
    (second := tmp_path / "second.conll").write_text(first.read_text().replace("citrus", "sour"))
    old = bert_zoo.finetune(model=pretrained, train=first, tagging=True, output=tmp_path / "old", **UNTRAINED)
    flags = {"tagging": True, "seed": 1, "output": tmp_path / "new", **UNTRAINED}
    new = bert_zoo.finetune(model=tmp_path / "old", train=second, **flags)
    assert old.labels.index("B-pet") != new.labels.index("B-pet")
    before, after = (helpers.weights(tmp_path / name)["tagging/kernel"] for name in ("old", "new"))
    for tag in ("O", "B-pet", "I-pet"):
        np.testing.assert_allclose(after[:, new.labels.index(tag)], before[:, old.labels.index(tag)], atol=1e-8)


@pytest.mark.parametrize(
    ("row_lengths", "limit", "expected"),
    [
        ([20] * 100, 512, 128),
        ([20] * 100, 32, 32),
        ([20] * 90 + [300] * 10, 512, 320),
        ([20] * 90 + [3000] * 10, 512, 512),
        ([20] * 999 + [3000], 8192, 128),
    ],
)
def test_the_length_holds_nearly_all_rows(row_lengths, limit, expected):
    assert defaults.max_length(lengths.longest(np.array(row_lengths)), 128, limit).value == expected


@pytest.mark.parametrize(
    ("length", "rows", "expected"),
    [(200, 32, 1), (384, 32, 4), (8192, 32, 32), (8192, 8, 8)],
)
def test_long_rows_are_split_into_even_micro_batches(length, rows, expected):
    assert defaults.accumulation(length, rows).value == expected


@pytest.mark.slow
def test_long_rows_are_read_whole_and_their_micro_batches_change_nothing(words, tmp_path):
    start = helpers.random_model(tmp_path / "start", words, "pretrained", max_position_embeddings=512)
    rows = [{"text": texts(1, 3 + 19 * row, row)[0], "label": "ab"[row % 2]} for row in range(16)]
    flags = {"model": start, "train": rows, "steps": 3, "batch_size": 8, "learning_rate": 1e-3}
    flags["set"] = helpers.NO_DROPOUT | {"classifier_dropout": 0}
    bert_zoo.finetune(**flags, output=tmp_path / "split")
    bert_zoo.finetune(**flags, accumulation=1, output=tmp_path / "whole")
    assert (card(tmp_path / "split")["max_length"], card(tmp_path / "split")["settings"]["accumulation"]) == (320, 2)
    split, whole = (helpers.metrics(tmp_path / name)[-1] for name in ("split", "whole"))
    assert split["loss"] == pytest.approx(whole["loss"], rel=1e-4)
    assert split["gradient_norm"] == pytest.approx(whole["gradient_norm"], rel=1e-3)


def test_new_tokens_start_apart_from_each_other_and_from_old_ones(pretrained, sample, tmp_path):
    added = ["😀", "🙁", "figs", "##figs", "##cat", "owls"]
    (vocabulary := tmp_path / "vocab.txt").write_text((sample / "vocab.txt").read_text() + "\n".join(added) + "\n")
    stored = loading.open_model(str(pretrained))
    extended = WordPiece.read(vocabulary, True)
    table = resize_vocabulary.with_vocabulary(stored, extended).arrays()["encoder/embeddings/words"]
    old_table = stored.arrays()["encoder/embeddings/words"]
    np.testing.assert_array_equal(table[: len(old_table)], old_table)
    assert len(np.unique(table, axis=0)) == len(table)
    smile, frown, owl, plural, owls = (table[extended.ids[token]] for token in ("😀", "🙁", "owl", "##s", "owls"))
    assert np.linalg.norm(smile - frown) > np.linalg.norm(old_table.std(axis=0))
    np.testing.assert_allclose(owls, (owl + plural) / 2)


@pytest.mark.slow
def test_two_new_emoji_are_told_apart_in_twenty_steps(real, hub, tmp_path):
    model, cases = "hf://google/bert_uncased_L-2_H-128_A-2", real / "cases/exports"
    bert_zoo.vocab(extend=model, input=cases / "emoji.csv", output=tmp_path / "vocab.txt")
    flags = {"vocab": tmp_path / "vocab.txt", "train": cases / "emoji.csv", "steps": 20, "output": tmp_path / "run"}
    assert bert_zoo.finetune(model=model, **flags).evaluate(cases / "emoji-test.csv")["accuracy"] > 0.95
