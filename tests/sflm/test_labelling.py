"""The loop from class names to a classifier: `--classes`, `suggest`, its sheets, and `--multi_label`."""

import csv
import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
import sflm_tf
from bert_zoo.errors import UserError
from bert_zoo.settings import defaults as shared_defaults
from bert_zoo.settings.commands import FileSettings
from sflm_tf.labelling import class_list, coverage, sheets, votes
from sflm_tf.linear_head import vectors, voting
from tests import helpers

WORDS = ["apple", "pear", "plum", "fig", "lime", "cat", "dog", "fox", "owl", "the", "it", "is"]
POOL = [{"text": " ".join(words)} for words in random.Random(0).sample(list(itertools.product(WORDS, repeat=3)), 250)]


@pytest.fixture(scope="module")
def encoder(words, tmp_path_factory):
    return helpers.random_model(tmp_path_factory.mktemp("encoder"), words, "pretrained", num_hidden_layers=1)


def read_sheet(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def write_sheet(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize(
    ("name", "content", "second"),
    [
        ("c.txt", "lost_card\r\n\r\nfees, rates \r\n", "fees rates"),
        ("c.csv", '\ufeffLabel\nlost_card\n"fees, rates"\n', "fees rates"),
        ("c.csv", "description;label\n;lost_card\nwhat it costs;fees, rates\n", "fees rates: what it costs"),
        ("c.csv", 'Our intents,\n,\nLabel,Description\nlost_card,\n,\n"fees, rates",\n', "fees rates"),
        ("c.tsv", "lost_card\t\nfees, rates\twhat it costs\n", "fees rates: what it costs"),
        ("c.json", '[{"name": "lost_card"}, {"name": "fees, rates", "description": "cost"}]', "fees rates: cost"),
    ],
)
def test_a_list_of_classes_is_read_as_people_write_it(name, content, second, tmp_path):
    (tmp_path / name).write_text(content, newline="")
    classes = class_list.read([str(tmp_path / name)], FileSettings())
    assert classes == (("lost_card", "fees, rates"), ("lost card", second))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"classes": "cat"}, "cat is no file"),
        ({"classes": "cat,dog,cat"}, "'cat' comes twice"),
        ({"classes": "cat,Cat"}, "look alike"),
        ({"classes": "cat,,dog"}, "has no name"),
        ({"classes": "1,2"}, "if the names are codes"),
        ({"classes": "cat,dog", "method": "ft"}, "only for"),
        ({"classes": "cat,dog", "multi_label": True}, "No row has a label"),
        ({"classes": "cat,dog", "contrastive_steps": 3}, "needs labelled rows"),
        ({"classes": "cat,dog", "train": [{"text": "fig", "label": "fig"}]}, "'fig' is not one of cat, dog"),
    ],
)
def test_classes_that_cannot_be_learned_are_refused(flags, message, encoder):
    with pytest.raises(UserError, match=message):
        sflm_tf.train(model=encoder, **flags)


def test_a_name_keeps_its_vowel_signs():
    assert class_list.read(["खेल_कूद", "กีฬา"], FileSettings()).descriptions == ("खेल कूद", "กีฬา")


def test_a_round_goes_from_names_to_a_sheet_and_back(encoder, sflm, tmp_path, monkeypatch):
    pool = tmp_path / "pool.txt"
    pool.write_text("".join(f"{row['text']}\n" for row in [*POOL, *POOL[:20]]))
    model, rounds = tmp_path / "model", tmp_path / "rounds"
    flags = {"model": encoder, "classes": ",".join(WORDS), "unlabeled": pool, "output": model}
    assert sflm("train", **flags).status == 0
    assert bert_zoo.load(model).labels == WORDS

    encoded, in_order = [], vectors.in_order
    monkeypatch.setattr(
        vectors, "in_order", lambda *args: encoded.append(args[2]["token_ids"].nrows()) or in_order(*args)
    )
    first = read_sheet(sflm_tf.suggest(model=model, unlabeled=pool, count=30, output=rounds / "1.csv"))
    answers = bert_zoo.load(model).predict([row["text"] for row in first])
    assert [row["suggested_label"] for row in first] == [answer["label"] for answer in answers]
    assert {row["label"] for row in first} == {""}
    assert [row["chosen"] for row in first[:10]].count("at random") == 1

    filled = [row | {"label": row["text"].split()[0]} for row in first[:20]]
    write_sheet(rounds / "1.csv", filled + first[20:])
    second = read_sheet(
        sflm_tf.suggest(model=model, unlabeled=pool, train=rounds / "*.csv", count=999, output=rounds / "2.csv")
    )
    assert sorted(row["text"] for row in filled + second) == sorted(row["text"] for row in POOL)

    result = sflm("train", **flags, train=rounds / "*.csv", overwrite=True)
    assert "2.csv: no row has been labelled yet" in result.err
    assert "on your 2 randomly drawn rows" in result.err
    assert "The names alone get" in result.err
    assert max(encoded) == len(filled)  # the pool was never encoded again

    trained = bert_zoo.load(model)
    served = tf.saved_model.load(str(trained.export(tmp_path / "export", signatures="text")))
    texts = [row["text"] for row in POOL]
    probabilities = np.array([list(answer["probabilities"].values()) for answer in trained.predict(texts)])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    exported = served.signatures["serving_default"](text=tf.constant(texts))["probabilities"]
    np.testing.assert_allclose(exported, probabilities, atol=1e-4)


@pytest.mark.parametrize(
    "how", [{"template": "{text} it is {mask}.", "steps": 0}, {"method": "ft", "steps": 1}], ids=str
)
def test_any_classifier_suggests_rows_and_explains_them(how, encoder, tmp_path):
    words = {"label_words": {"cat": "cat", "fig": "fig"}} if "template" in how else {}
    train = [{"text": "the cat it", "label": "cat"}, {"text": "the fig it", "label": "fig"}]
    model = sflm_tf.train(model=encoder, train=train, **how, **words)
    sheet = read_sheet(sflm_tf.suggest(model=model, unlabeled=POOL[:40], train=train, output=tmp_path / "sheet.csv"))
    answers = model.predict([row["text"] for row in sheet], explain=True)
    assert len({row["text"] for row in sheet}) == 20
    assert [row["suggested_label"] for row in sheet] == [answer["label"] for answer in answers]
    assert [word["text"] for word in answers[0]["explanation"]] == sheet[0]["text"].split()


def test_sheets_join_a_users_own_rows_and_lose_their_guards(tmp_path):
    sheets.write(tmp_path / "2.csv", [sheets.Suggestion(("=fig",), "a", False), sheets.Suggestion(("owl",), "a", True)])
    write_sheet(tmp_path / "2.csv", [row | {"label": "b "} for row in read_sheet(tmp_path / "2.csv")])
    (tmp_path / "2.csv").write_text("Round two,,,\n" + (tmp_path / "2.csv").read_text().replace("d_label", "d Label"))
    (tmp_path / "1.csv").write_text("review,class\n'=cat,a\n")
    train, random_rows = sheets.read(str(tmp_path / "*.csv"), FileSettings(), None)
    assert [(*row.texts, row.label) for row in train.examples] == [("'=cat", "a"), ("=fig", "b"), ("owl", "b")]
    assert random_rows == [0, 2]


def test_doubtful_clusters_that_no_label_covers_come_first():
    noise = np.random.default_rng(0).normal(0, 0.05, (100, 8))
    clusters = np.repeat(np.arange(4), [40, 30, 20, 10])
    pool = np.eye(8)[clusters] + noise
    assert clusters[coverage.choose(pool, np.ones(100), pool[:0], 4)].tolist() == [0, 1, 2, 3]
    assert clusters[coverage.choose(pool, np.where(clusters == 1, 0.01, 1), pool[:1], 2)].tolist() == [2, 3]


def test_a_voter_that_only_guesses_is_hardly_heard():
    random = np.random.default_rng(0)
    classes = random.integers(4, size=2000)
    informed = [1.5 * np.eye(4)[classes] + random.normal(size=(2000, 4)) for _ in range(2)]
    joint = voting.joint_logits([*informed, 100 * random.normal(size=(2000, 4))])
    assert np.mean(joint.argmax(axis=1) == sum(informed).argmax(axis=1)) > 0.97


def test_two_models_vote_on_few_classes(encoder, words, sflm, tmp_path, monkeypatch):
    monkeypatch.setitem(helpers.KINDS, "inference", {"kind": "classifier", "labels": ("neutral", "entailment")})
    inference = helpers.random_model(tmp_path / "inference", words, "inference", max_position_embeddings=128)
    monkeypatch.setattr(
        shared_defaults, "ENGLISH", shared_defaults.ENGLISH._replace(prompt=str(encoder), pairs=(str(inference),))
    )
    monkeypatch.setattr(votes, "_TEMPLATE", "{text} it is {mask}.")
    flags = {"model": encoder, "classes": ["cat", "fig", "owl"], "unlabeled": POOL[:60]}
    alone, voted = (sflm_tf.train(**flags, vote=vote).predict(POOL) for vote in (None, True))
    assert [answer["label"] for answer in alone] != [answer["label"] for answer in voted]


def test_several_labels_are_learned_and_exported_with_their_cut_offs(encoder, tmp_path):
    classes = ["cat", "fig", "owl"]
    rows = [row | {"label": "|".join(name for name in classes if name in row["text"].split())} for row in POOL]
    model = sflm_tf.train(model=encoder, train=rows[:120], unlabeled=POOL[:150], multi_label=True)
    assert model.evaluate(rows[150:])["micro_f1"] > 0.6  # giving every label scores 0.37
    served = tf.saved_model.load(str(model.export(tmp_path, signatures="text"))).signatures["serving_default"]
    labels = served(text=tf.constant([row["text"] for row in POOL]))["label"].numpy()
    assert [label.decode() for label in labels] == [answer["label"] for answer in model.predict(POOL)]
