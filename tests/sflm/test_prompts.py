"""Templates, label words, demonstrations and the search for a prompt."""

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

import bert_zoo
import sflm_tf
from bert_zoo.formatting import batching, cloze
from bert_zoo.formatting.template import Formatter, slot_count
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs import tasks
from bert_zoo.settings import config_files
from bert_zoo.store import loading
from sflm_tf.prompts import search, syntax

ROBERTA = "distilbert/distilroberta-base"


@pytest.fixture(scope="module")
def roberta(hub):
    return loading.open_tokenizer(f"hf://{ROBERTA}")


def filled(source, tokenizer, *texts):
    formatter = Formatter(tokenizer, syntax.parse(source, tokenizer, len(texts), ((372,),)), 64)
    return formatter([tf.constant([text]) for text in texts])["token_ids"].to_list()[0]


@pytest.mark.parametrize(
    ("source", "texts", "pieces"),
    [
        ("*cls**sent_0*_It_was*mask*.*sep+*", [" A fine film. "], ["A fine film.", " It was", None, "."]),
        ("{text} It was {mask}.", ["A fine film."], ["A fine film.", " It was", None, "."]),
        ("{mask}: {text} {{*}}", ["Who?"], [None, ":", " Who?", " {*}"]),
        (
            "*cls**sent-_0*?*mask*,*+sentl_1**sep+*",
            ["It rains。", "Émile left"],
            ["It rains", "?", None, ",", " émile left"],
        ),
        ("*sentl-_0**mask**+sentu_1**label_0*", ["Ab!", "élan"], ["ab", None, " Élan", " great"]),
        ("*sentl-_0**mask*", [""], [None]),
    ],
)
def test_each_piece_is_tokenized_on_its_own(roberta, transformers, source, texts, pieces):
    peer = transformers.AutoTokenizer.from_pretrained(ROBERTA)
    parts = ([peer.mask_token_id] if p is None else peer.encode(p, add_special_tokens=False) for p in pieces)
    assert filled(source, roberta, *texts) == [0, *(token for part in parts for token in part), 2]


def test_a_mask_in_the_users_text_is_text(roberta):
    assert filled("{text} {mask}", roberta, "<mask> </s>").count(roberta.special["mask"]) == 1


def test_every_shipped_prompt_fits_its_language(roberta, real):
    chinese = loading.open_tokenizer(str(real / "data" / "vocab" / "bert-base-chinese"))
    for name in config_files.shipped("tasks"):
        task = tasks.load(name)
        if task.reading or task.tagging or name == "glue/ax":
            continue
        tokenizer = roberta if task.prompt.template.isascii() else chinese
        ids = syntax.word_ids(tokenizer, task.labels or ("low", "high"), task.prompt.words)
        template = syntax.parse(task.prompt.template, tokenizer, len(task.texts))
        assert {len(word) for word in ids} == {slot_count(template)}, name


@pytest.mark.parametrize("slots", [1, 3])
def test_words_of_any_length_tie_when_their_pieces_are_equally_likely(slots):
    rule = cloze.word_scores([(5,), (6, 7), (8, 9, 10)], slots)
    likelihoods = np.full((slots, 11), -2.0)
    assert (likelihoods[rule.slots, rule.tokens] * rule.weights).sum(1) == pytest.approx([-2 * slots] * 3)
    likelihoods[-1, 10] = -5  # a last piece counts too
    assert (likelihoods[rule.slots, rule.tokens] * rule.weights).sum(1).argmin() == 2


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["neg", "pos"], ("negative", "positive")),
        (["news_story", "news_car"], ("story", "car")),
        (["cardArrival", "LOST-CARD"], ("card Arrival", "lost card")),
        (["体育", "财经"], ("体育", "财经")),
        (["0", "1"], None),
        (["LABEL_0", "LABEL_1"], None),
        (["A", "B"], None),
    ],
)
def test_label_words_from_names(labels, words):
    assert search.from_names(labels) == words


@pytest.mark.exhaustive
def test_words_searched_for_numbers_tell_the_classes_apart(hub, real, sflm, tmp_path):
    split = real / "data" / "lm-bff" / "k-shot" / "SST-2" / "16-13"
    result = sflm("train", model=f"hf://{ROBERTA}", train=split / "train.tsv", steps=0, output=tmp_path)
    assert "Template: " in result.err
    assert "Label words: 0:" in result.err
    assert bert_zoo.evaluate(model=tmp_path, input=split / "dev.tsv")["accuracy"] > 0.7


@pytest.mark.slow
def test_zero_shot_on_mpqa_scores_as_pytorch_does(hub, real, tmp_path):
    model = sflm_tf.train(model=f"hf://{ROBERTA}", task="fewshot/mpqa", steps=0, output=tmp_path)
    scores = model.evaluate(task="fewshot/mpqa", data_dir=real / "data" / "lm-bff" / "mpqa")
    assert scores["accuracy"] == pytest.approx(0.695, abs=0.005)


def test_demonstrations_follow_in_class_order_and_never_repeat_the_query(flags, sample, tmp_path):
    (tmp_path / "few.csv").write_text("text,label\napple,fruit\npear,fruit\nplum,fruit\ndog,动物\n")
    prepared = sflm_tf.prepare(**flags | {"train": tmp_path / "few.csv", "demonstrations": True, "method": "lmbff"})
    words, seen = np.array((sample / "vocab.txt").read_text().split()), set()
    for batch in prepared.batches.take(40).as_numpy_iterator():
        view = batch["labelled"]
        seen |= {" ".join(words[ids[mask]]) for ids, mask in zip(view["token_ids"], view["padding_mask"], strict=True)}
    fruits = ("apple", "pear", "plum")
    assert seen == {
        f"[CLS] {query} it is [MASK] . [SEP] {shown} it is fig . [SEP]" + " dog it is cat . [SEP]" * (query != "dog")
        for query in (*fruits, "dog")
        for shown in fruits
        if shown != query
    }


def test_the_filter_keeps_the_nearest_half_and_predictions_average_logits(flags, classifier, sample):
    flags |= {"demonstrations": True, "similarity_filter": classifier, "shots": 16, "draws": 3, "steps": 0}
    sflm_tf.train(**flags)
    predictor = LoadedModel(str(flags["output"])).predictor
    head, formatter = predictor.model, predictor.formatter
    examples, queries = head.demonstrations, ["the fig plum .", "the owl ."]
    rows = formatter([tf.constant(queries)])
    vectors = bert_zoo.load(classifier).embed([*queries, *(shown.texts[0] for shown in head.prompt.demonstrations)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines, allowed = (vectors[:2] @ vectors[2:].T)[:, examples._members.numpy()], examples.candidates(rows).numpy()
    assert (allowed.sum(2) == 8).all()
    assert (np.where(allowed, cosines, 2).min(2) >= np.where(allowed, -2, cosines).max(2) - 1e-6).all()
    assert (examples.candidates(rows | {"demonstration_index": tf.constant([0, 20])}).numpy().sum(2) == 7).all()
    draws = [examples.choose(allowed, uniform) for uniform in examples.fixed_uniform(rows)]
    assert len({str(draw.numpy()) for draw in draws}) == 3
    logits = [head(batching.pad(examples.append(rows, draw))) for draw in draws]
    np.testing.assert_allclose(tf.nn.softmax(head.logits(rows)), tf.nn.softmax(np.mean(logits, 0)), atol=1e-7)


PARTS = st.sampled_from(["{text}", "{mask}", "{text_pair}", "*cls*", "*sent_0*", "*mask*", "*sep+*", *"{}*_ .", "it"])


@hypothesis.settings(max_examples=300)
@hypothesis.given(st.lists(PARTS | st.text(max_size=2), max_size=6).map("".join))
def test_any_template_is_refused_or_has_a_text_and_a_mask(words, source):
    try:
        kinds = [piece.kind for piece in syntax.parse(source, words, None)]
    except bert_zoo.UserError:
        return
    assert {"text", "mask"} <= set(kinds)
    assert kinds.count("mask") <= source.count("mask")


@hypothesis.given(st.lists(st.lists(st.sampled_from(["it", "is", "the", "."]), max_size=3), min_size=3, max_size=3))
def test_braces_and_stars_spell_the_same_template(words, parts):
    braces = "{} {{text}} {} {{mask}} {}".format(*map(" ".join, parts))
    stars = "*cls*{}*sent_0*{}*mask*{}*sep+*".format(*("".join(f"_{word}" for word in part) for part in parts))
    expected = [words.ids[word] for word in ["[CLS]", *parts[0], "cat", *parts[1], "[MASK]", *parts[2], "[SEP]"]]
    for source in (braces, stars):
        assert Formatter(words, syntax.parse(source, words, 1), 32)([tf.constant(["cat"])])["token_ids"].to_list() == [
            expected
        ]
