"""Spans and choices, against plain Python that follows CLUE's baselines step by step."""

import json

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

import bert_zoo
from bert_zoo import kinds
from bert_zoo.formatting import batching
from bert_zoo.formatting.choices import BlankFormatter, QuestionFormatter
from bert_zoo.formatting.windows import QuestionAnsweringConfig
from bert_zoo.inputs import questions
from bert_zoo.inputs.questions import Question
from bert_zoo.metrics import question_answering
from bert_zoo.models.span import best_spans
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.store import loading
from bert_zoo.store.stored_model import ModelCard
from tests import helpers

ANIMALS = helpers.TOPICS["动物"]
FAST = {"batch_size": 16, "learning_rate": 3e-3, "set": helpers.NO_DROPOUT, "max_length": 24}


@pytest.mark.parametrize(
    ("answers", "given", "expected"),
    [
        (["《红楼梦》"], "红楼梦。", (1, 1)),
        (["北京大学图书馆", "大学的图书馆"], "北京的大学图书馆", (0, 2 / 3)),
        (["Wi-Fi 6标准"], "WiFi 6 标准", (0, 1)),
        (["(3.5)米"], "3.5", (0, 2 / 5)),
        (["。"], "", (1, 0)),
    ],
)
def test_span_scores_are_those_of_the_official_script(answers, given, expected):
    assert question_answering.cmrc_scores(given, answers) == pytest.approx(expected)


def span_kind(tokenizer, **reading):
    encoder = encoder_settings.resolve("origin", {"vocab_size": tokenizer.size})
    return kinds.of(
        ModelCard(
            kind="reader",
            encoder=encoder,
            tokenizer=tokenizer,
            reading=QuestionAnsweringConfig(style="span", **reading),
        )
    )


def plain_windows(count, room, stride):
    start, found = 0, []
    while True:
        found.append((start, min(room, count - start)))
        if sum(found[-1]) == count:
            return found
        start += min(stride, found[-1][1])


@hypothesis.settings(max_examples=12)
@hypothesis.given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 70)), min_size=1, max_size=3), st.randoms())
def test_windows_and_the_best_span(words, sizes, rng):
    formatter = span_kind(words, stride=7, question_limit=5).formatter(32)
    passages = [rng.choices(["Cat", "fig", "猫", "Ówl"], k=count) for _, count in sizes]
    rows = formatter([tf.constant(["the " * n for n, _ in sizes]), tf.constant(["  ".join(p) for p in passages])])
    windows = formatter.windows(rows)
    lengths = windows["token_ids"].row_lengths().numpy()
    logits = np.random.default_rng(len(lengths)).normal(size=(len(lengths), 2, lengths.max())).astype(np.float32)
    logits[np.broadcast_to(np.arange(lengths.max()) >= lengths[:, None, None], logits.shape)] = -1e9
    found = best_spans(rows, windows, logits, 4)
    each_window = iter(zip(windows["token_ids"].to_list(), logits, strict=True))
    for (asked, count), passage, answer in zip(sizes, passages, found["answer"].numpy(), strict=True):
        offset, best = min(asked, 5) + 2, (-np.inf, "")
        spans = plain_windows(count, 32 - offset - 1, 7)

        def home(token, spans=spans):
            inside = [(first, size) for first, size in spans if first <= token < first + size]
            return max(inside, key=lambda span: 100 * min(token - span[0], sum(span) - 1 - token) + span[1])

        for first, size in spans:
            ids, (starts, ends) = next(each_window)
            assert ids[offset:-1] == words([" ".join(passage[first : first + size])]).to_list()[0]
            for start, end in ((a, b) for a in np.argsort(-starts)[:20] for b in np.argsort(-ends)[:20]):
                at = first + start - offset
                if offset <= start <= end < min(offset + size, start + 4) and home(at) == (first, size):
                    best = max(best, (starts[start] + ends[end], "  ".join(passage[at : at + end - start + 1])))
        assert answer.decode() == best[1]


def test_a_window_without_the_whole_answer_points_at_its_first_token(words):
    formatter = span_kind(words, stride=2).formatter(8)
    rows = formatter([tf.constant(["it"]), tf.constant(["猫 fig plum cat dog owl fox"])])
    start = tf.constant([len("猫 fig plum ".encode())])
    assert formatter.with_targets(rows, start, start + 7)["labels"].numpy().tolist() == [[0, 0], [4, 5], [0, 0]]


def spelled(words, formatter, *texts):
    batch = formatter.inputs(formatter([tf.constant([text]) for text in texts]))
    ids, segments = (batch[key][batch["padding_mask"]].numpy() for key in ("token_ids", "segment_ids"))
    return [words.tokens[token] for token in ids], segments.tolist()


@hypothesis.given(st.integers(0, 14), st.integers(0, 14), st.integers(1, 14))
def test_the_longest_of_three_texts_loses_its_last_token(words, document, question, choice):
    parts = [["cat"] * document, ["fig"] * question, ["owl"] * choice]
    tokens, segments = spelled(words, QuestionFormatter(words, 18), *map(" ".join, parts[:2]), [" ".join(parts[2]), ""])
    while sum(map(len, parts)) > 14:
        max((parts[0], parts[2], parts[1]), key=len).pop()
    assert tokens == ["[CLS]", *parts[0], "[SEP]", *parts[1], "[SEP]", *parts[2], "[SEP]"]
    assert segments.index(1) == segments.count(0) == len(parts[0]) + 2


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ("dog " * 9 + "cat", "fig" + " plum" * 9, "dog dog dog cat _ fig plum plum plum"),
        ("cat", "fig" + " plum" * 9, "cat _ fig plum plum plum plum plum plum"),
        ("cat#idiom000001#", "…", "cat [MASK] [MASK] [MASK] [MASK] _ . . ."),
    ],
)
@pytest.mark.parametrize("as_pair", [True, False])
def test_a_blank_keeps_the_text_nearest_to_it(words, before, after, kept, as_pair):
    tokens, segments = spelled(words, BlankFormatter(words, 14, as_pair), before, after, ["动物"])
    assert tokens == f"[CLS] 动 物 [SEP] {kept} [SEP]".replace("_", "[MASK]").split()  # it has no [unused1]
    assert segments == [0] * 4 + [int(as_pair)] * (len(tokens) - 4)


def test_blanks_of_one_line_use_no_idiom_twice():
    rows = [Question(("", ""), choices=("a", "b", "c"), group=group) for group in (("x", 1), ("x", 1), None, None)]
    assert question_answering.choose(np.array([[5.0, 4, 0], [6, 1, 2]] * 2), rows).tolist() == [1, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "metric"), [("cmrc2018", "exact_match"), ("c3", "accuracy"), ("chid", "accuracy")])
def test_each_reading_task_is_learned(pretrained, cli, tmp_path, name, metric):
    helpers.write_reading_tasks(tmp_path)
    task = {"task": f"clue/{name}", "data_dir": tmp_path / name}
    model = bert_zoo.finetune(model=pretrained, steps=60, eval_steps=60, output=tmp_path / "out", **task, **FAST)
    (dev,) = (tmp_path / name).glob("*dev.json")
    assert model.evaluate(dev)[metric] > 0.9
    assert loading.open_model(model.__fspath__()).card.blank_as_pair == (name == "chid")
    if name == "cmrc2018":
        (dev := tmp_path / "mine.csv").write_text("context,question\nfig plum Fox lime,it\n")
    first = bert_zoo.predict(model=model, input=dev)[0]
    assert first["answer"] in ["Fox", *ANIMALS]
    cli("evaluate", model=model.__fspath__(), task="glue/rte", data_dir=tmp_path).refused("has classes")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "micro_batches"), [("cmrc2018", 2), ("c3", 8)])
def test_a_task_with_long_rows_takes_micro_batches_and_learns_the_same(words, tmp_path, name, micro_batches):
    """A passage has about 300 tokens. So has a document, which is read with each of up to four choices."""
    helpers.write_reading_tasks(tmp_path, filler=270)
    start = helpers.random_model(tmp_path / "start", words, "pretrained", max_position_embeddings=512)
    flags = {"model": start, "task": f"clue/{name}", "data_dir": tmp_path / name, "steps": 3, "batch_size": 8}
    flags |= {"learning_rate": 1e-3, "set": helpers.NO_DROPOUT | {"classifier_dropout": 0}}
    bert_zoo.finetune(**flags, output=tmp_path / "split")
    bert_zoo.finetune(**flags, accumulation=1, output=tmp_path / "whole")
    settings = loading.open_model(str(tmp_path / "split")).card.settings
    assert (settings["max_length"], settings["accumulation"]) == (512, micro_batches)
    split, whole = (helpers.metrics(tmp_path / output)[-1] for output in ("split", "whole"))
    assert split["loss"] == pytest.approx(whole["loss"], rel=1e-4)
    assert split["gradient_norm"] == pytest.approx(whole["gradient_norm"], rel=1e-3)


@pytest.mark.parametrize(
    ("style", "content", "message"),
    [
        ("span", '{"data": [{"paragraphs": [{"qas": []}]}]}', "passage 1.*no 'context'"),
        ("span", '{"data":\n[', "line 2: not valid JSON"),
        ("question", '[[["a"], [{"question": "q", "choice": ["x", "y"], "answer": "z"}]]]', "document 1.*'z'"),
        ("blank", '{"content": ["a #idiom01#"], "candidates": ["x", "y"]}', "train_answer.json"),
        ("blank", '{"content": "a", "candidates": ["x", "y"], "answer": 0}', "line 1.*0 blanks"),
    ],
)
def test_a_broken_layout_is_named(tmp_path, style, content, message):
    (tmp_path / "x.json").write_text(content)
    with pytest.raises(bert_zoo.UserError, match=message):
        questions.read(style, [tmp_path / "x.json"], labelled=True)


def test_the_cmrc_authors_own_layout(tmp_path):
    asked = {"query_id": "Q", "query_text": "几年？", "answers": [1949, "1949年"]}
    (tmp_path / "x.json").write_text(json.dumps([{"context_id": "C", "context_text": "在1949年", "qas": [asked]}]))
    (found,) = questions.read("span", [tmp_path / "x.json"], labelled=True).examples
    assert found == Question(("几年？", "在1949年"), "Q", ("1949", "1949年"), target=1)


@pytest.mark.slow
def test_perfect_logits_give_the_answers_of_the_real_cmrc(real):
    """What is lost is what no span of whole tokens, and of at most 50, can spell."""
    words = loading.open_tokenizer(str(real / "data" / "vocab" / "bert-base-chinese"))
    found = questions.read("span", [real / "data" / "clue" / "cmrc2018" / "dev.json"], labelled=True)
    usable = [question for question in found.examples if question.target is not None]
    kind = span_kind(words)
    formatter = kind.formatter(256)
    rows, labels = batching.encode(formatter, usable, ""), kind.training_rows(formatter, found).rows["labels"]
    answers = best_spans(rows, formatter.windows(rows), tf.one_hot(labels, 256), 50)
    scores = question_answering.mean_span_scores([answer.decode() for answer in answers["answer"].numpy()], usable)
    assert scores["exact_match"] > 0.96
