"""Tagging from a user's file to offsets in raw text. tests/kinds/test_contract.py checks the export."""

import json
import random
import shutil

import numpy as np
import pytest
import tensorflow as tf
from seqeval import scheme

import bert_zoo
from bert_zoo.formatting import tagging, tags
from bert_zoo.formatting.template import plain_template
from bert_zoo.inputs import tagged
from bert_zoo.models import tagger
from bert_zoo.settings.commands import FileSettings
from bert_zoo.store import loading, model_folder
from tests import helpers
from tests.parity import tiny_checkpoints

WORDS = ["fig", "plums", "Café", "de\u0301ja\u0300", "İstanbul", "ﬁg", "a\u200db", "x\x00y", "Straße", "owl42", "жук"]
MARKS = ["猫", "😀", ",", "(", "。"]  # each is a word of its own, with or without spaces around it
SPACES = [" ", "  ", "\t", "\n", "\u00a0", "\u3000", " \r\n", " \u200b "]


def random_text(chance):
    """A text, and where each of its words starts and ends."""
    text, places = chance.choice(["", " "]), []
    needs_space = False
    for _ in range(chance.randrange(40)):
        word = chance.choice(WORDS + MARKS)
        if (needs_space and word in WORDS) or chance.random() < 0.3:
            text += chance.choice(SPACES)
        places.append((len(text), len(text) + len(word)))
        text += word
        needs_space = word in WORDS
    return text, places


def found_entities(formatter, texts, tag_names, choose, **options):
    """What the graph makes of `texts`, if each token's tag is what `choose` gives for the number of tokens."""
    rows = formatter([tf.constant(texts)])
    logits = tf.one_hot(choose(int(tf.size(rows["token_ids"].values))), len(tag_names))
    found = tagger.entities(rows, logits, tag_names, **options)
    columns = [found[f"entity_{name}"].to_list() for name in ("start", "end", "text", "label")]
    return rows, [list(zip(*fields, strict=True)) for fields in zip(*columns, strict=True)]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_offsets_fall_on_the_words_of_the_raw_text_under_every_tokenizer(transformers, tmp_path, family):
    tokenizer = loading.open_model(str(tiny_checkpoints.save(tmp_path, family))).card.tokenizer
    formatter = tagging.TaggingFormatter(tokenizer, plain_template(False), 12)
    chance = random.Random(0)
    texts, places = zip(*(random_text(chance) for _ in range(200)), strict=True)
    rows, found = found_entities(formatter, texts, ["B-X"], lambda count: [0] * count)
    tokens = zip(*(rows[name].to_list() for name in ("token_ids", "starts", "ends")), strict=True)
    for text, words, entities, (ids, starts, ends) in zip(texts, places, found, tokens, strict=True):
        assert all(text[start:end] == mention.decode() for start, end, mention, _ in entities)
        unknown = [span for token, *span in zip(ids, starts, ends, strict=True) if token == tokenizer.special["unk"]]
        expected = []
        for start, end in words:  # one unknown token can cover words that have no space between them
            is_joined = any(first < len(text[:start].encode()) < last for first, last in unknown)
            if is_joined and expected and expected[-1][1] == start:
                start, _ = expected.pop()
            expected.append((start, end))
        # BPE keeps what other tokenizers drop, so an invisible character may be a word of its own.
        assert [(start, end) for start, end, _, _ in entities if text[start:end] != "\u200b"] == expected, repr(text)


def read_random_tags(words, names, **options):
    """Sentences of random tags, and the entities by word that the graph finds in each."""
    chance = random.Random(0)
    sentences = [chance.choices(names, k=chance.randrange(9)) for _ in range(200)]
    formatter = tagging.TaggingFormatter(words, plain_template(False), 12)
    numbers = [names.index(tag) for sentence in sentences for tag in sentence]
    texts = ["fig " * len(each) for each in sentences]
    _, found = found_entities(formatter, texts, names, lambda _: numbers, **options)
    by_word = [[(start // 4, (end + 1) // 4, label.decode()) for start, end, _, label in each] for each in found]
    return sentences, by_word


def test_the_graph_reads_tags_as_the_scorer_does(words):
    names = ["O", "plain", *(f"{prefix}-{label}" for prefix in "BIES" for label in "XY")]
    sentences, found = read_random_tags(words, names)
    for sentence, entities in zip(sentences, found, strict=True):
        assert entities == tags.entities_of(sentence)


def test_strict_tags_give_the_entities_of_seqevals_strict_mode(words):
    sentences, found = read_random_tags(words, tags.bio("XY"), strict=True)
    for entities, expected in zip(found, scheme.Entities(sentences, scheme.IOB2).entities, strict=True):
        assert entities == [(each.start, each.end, each.tag) for each in expected]


def test_a_prefix_makes_one_word_with_the_letters_that_touch_it(words):
    formatter = tagging.TaggingFormatter(words, plain_template(False), 12)
    _, (found,) = found_entities(formatter, ["@fig @ fig #fig @(fig"], ["B-X"], lambda count: [0] * count, prefixes="@")
    assert [mention.decode() for _, _, mention, _ in found] == ["@fig", "@", "fig", "#", "fig", "@", "(", "fig"]


@pytest.mark.parametrize(
    ("text", "spans", "expected"),
    [("@ana #tea", [[0, 4, "X"]], "#@"), ("@ana #tea", [[1, 4, "X"]], "#"), ("@ ana", [[2, 5, "X"]], "")],
)
def test_the_training_file_says_which_marks_are_part_of_a_word(tmp_path, text, spans, expected):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"text": text, "label": spans}))
    assert tagged.read(str(tmp_path / "rows.jsonl"), FileSettings()).word_prefixes() == expected


@pytest.mark.parametrize("max_length", [3, 10, 18, 35])
def test_each_token_is_answered_for_by_a_window_that_holds_it_with_context(words, max_length):
    formatter = tagging.TaggingFormatter(words, plain_template(False), max_length)
    lengths = np.arange(80)
    ids = tf.RaggedTensor.from_row_lengths(tf.range(10, 10 + lengths.sum(), dtype=tf.int32), lengths)
    windows = formatter.windows({"token_ids": ids})
    assert windows["token_ids"].row_lengths().numpy().max() == max_length
    np.testing.assert_array_equal(tf.gather_nd(windows["token_ids"].to_tensor(), windows["places"]), ids.values)
    window, position = windows["places"].numpy().T
    index, margin = np.concatenate([np.arange(length) for length in lengths]), (max_length - 2) // 8
    after = windows["token_ids"].row_lengths().numpy()[window] - 2 - position
    assert (position - 1 >= np.minimum(margin, index)).all()
    assert (after >= np.minimum(margin, np.repeat(lengths, lengths) - 1 - index)).all()


@pytest.fixture(scope="module")
def trained(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    flags = {"encoder": "origin", "set": helpers.ONE_BLOCK, "vocab": sample / "vocab.txt", "max_length": 16}
    rows = helpers.write_conll(folder / "train.conll", 300)
    bert_zoo.finetune(
        **flags, tagging=True, train=rows, steps=60, eval_steps=60, learning_rate=0.01, output=folder / "model"
    )
    return folder


def test_a_tagger_learns_from_conll_and_finds_entities_in_a_long_raw_text(trained, cli, tmp_path):
    text = "  " + "fig plum  pear Lime apple\u00a0CAT fig " * 300
    (tmp_path / "texts.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in (text, "", "fig")))
    long, *others = helpers.json_lines(cli("predict", model=trained / "model", input=tmp_path / "texts.jsonl").out)
    assert others == [{"entities": []}] * 2
    assert [(each["text"], each["label"]) for each in long["entities"]] == [("Lime", "citrus"), ("CAT", "pet")] * 300
    assert all(text[each["start"] : each["end"]] == each["text"] for each in long["entities"])

    (tmp_path / "lines.txt").write_text("  fig lime\n")
    (line,) = bert_zoo.predict(model=trained / "model", input=tmp_path / "lines.txt")
    assert line["entities"][0]["start"] == 6
    assert len(bert_zoo.predict(model=trained / "model", input=trained / "train.conll")) == 300
    scores = bert_zoo.evaluate(model=trained / "model", input=trained / "train.conll")
    assert scores["per_class"].keys() == {"citrus", "pet"}
    assert scores["per_class"]["citrus"]["f1"] == 1
    assert scores["f1"] > 0.6


def test_a_tagging_task_is_scored_and_answered_as_its_file_is(trained, tmp_path):
    task = tmp_path / "task.yaml"
    task.write_text("files: {train: train.conll, dev: train.conll}\ntagging: true\nlabels: [citrus, pet]\n")
    as_task = {"model": trained / "model", "task": task, "data_dir": trained}
    as_file = {"model": trained / "model", "input": trained / "train.conll"}
    assert bert_zoo.evaluate(**as_task) == bert_zoo.evaluate(**as_file)
    assert bert_zoo.predict(**as_task, split="dev") == bert_zoo.predict(**as_file)


def test_ours_converts_to_a_tagger_of_transformers(trained, transformers, tmp_path):
    folder = bert_zoo.convert(model=trained / "model", to="hf", output=tmp_path / "theirs")
    ours = shutil.copytree(trained / "model", tmp_path / "ours")
    card = json.loads((ours / model_folder.CARD).read_text())
    (ours / model_folder.CARD).write_text(json.dumps(card | {"strict_tags": False}))  # the pipeline has no strict mode
    assert_same_entities(transformers, str(folder), ours, ["fig cat dog plum lime", "Limes, and a cat."])


def test_only_a_tagger_that_was_trained_here_has_strict_tags(trained, tmp_path):
    folder = bert_zoo.convert(model=trained / "model", to="hf", output=tmp_path)
    assert loading.open_model(str(folder)).card.strict_tags
    (tmp_path / model_folder.SIDE_CARD).unlink()
    assert not loading.open_model(str(folder)).card.strict_tags


def assert_same_entities(transformers, their_model, our_model, texts):
    pipeline = transformers.pipeline("token-classification", their_model, aggregation_strategy="first")
    ours, theirs = bert_zoo.load(our_model).predict(texts), pipeline(texts)
    assert any(theirs)
    for answer, expected in zip(ours, theirs, strict=True):
        found = answer["entities"]
        assert [(e["start"], e["end"], e["label"]) for e in found] == [
            (e["start"], e["end"], e["entity_group"]) for e in expected
        ]
        assert [each["score"] for each in found] == pytest.approx([each["score"] for each in expected], abs=1e-3)


@pytest.mark.slow
def test_a_published_tagger_gives_the_entities_of_transformers_pipeline(hub, real, transformers):
    sentences = tagged.read(str(real / "data/tagging/wnut17/emerging.dev.conll"), FileSettings()).examples
    texts = [sentence.texts[0] for sentence in sentences[:40]]
    assert_same_entities(transformers, "dslim/bert-base-NER", "hf://dslim/bert-base-NER", texts)


@pytest.mark.exhaustive
def test_it_trains_at_fixed_shapes_as_it_does_without(trained, tmp_path):
    flags = {"model": trained / "model", "tagging": True, "train": trained / "train.conll", "set": helpers.NO_DROPOUT}
    for xla in (False, True):
        bert_zoo.finetune(**flags, steps=1, dev_fraction=0, xla=xla, output=tmp_path / str(xla))
    losses = [helpers.metrics(tmp_path / str(xla))[0]["loss"] for xla in (False, True)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)
    assert losses[0] < 0.5  # the head has carried over
