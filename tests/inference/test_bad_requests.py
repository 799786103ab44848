"""An export answers what it was asked, and one bad row changes no other row's answer."""

import dataclasses
import functools

import numpy as np
import pytest
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting.cloze import Demonstration, Prompt
from bert_zoo.formatting.template import Piece
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.serving import bad_rows, server_batching, signatures
from bert_zoo.store import loading, model_folder
from tests import helpers

TEXTS, SECONDS = [b"the cat is a fig", b"plum"], [b"it is the owl", b"lime dog"]
ODD_TEXTS = [
    b"",
    b" \n",
    b"\x00",
    b"fig\x00cat",
    b"\xff\xfe",
    b"cat \xe7\x8c",
    b"\xed\xa0\x80",
    b"[MASK]",
    b"owl " * 3000,
]


@pytest.fixture(scope="module")
def model(words, tmp_path_factory):
    """A function from a kind's name to a model of that kind."""
    root = tmp_path_factory.mktemp("models")
    start = loading.open_model(str(helpers.random_model(root / "start", words, "classifier", num_hidden_layers=1)))
    shown = (Demonstration(("fig",), 0), Demonstration(("cat",), 1))
    prompt = Prompt(words=("fig", "cat"), word_ids=((words.ids["fig"],), (words.ids["cat"],)), demonstrations=shown)
    template = (Piece("cls"), Piece("text"), Piece("mask"), Piece("sep"))
    changes = {
        "classifier": {},
        "any_count": {"takes_any_text_count": True},
        "windows": {"long_text": "windows"},
        "tagger": {"kind": "tagger", "labels": ("O", "B-X", "I-X")},
        "prompt": {"kind": "prompt", "labels": ("a", "b"), "prompt": prompt, "template": template, "embedder": start},
    }

    @functools.cache
    def make(name):
        if name in changes:
            card = dataclasses.replace(start.card, **changes[name])
            built = kinds.of(card).build(Backbone(card.encoder), kinds.of(card).formatter(card.max_length))
            model_folder.write(root / name, card, helpers.randomize(built))
        else:
            helpers.random_model(root / name, words, name, num_hidden_layers=1)
        return LoadedModel(str(root / name))

    return make


@pytest.fixture(scope="module")
def ask(model):
    """A function that sends inputs to one signature of one kind, and gives arrays."""
    maker = functools.cache(lambda kind: signatures.of(model(kind)))

    @functools.cache
    def signature(kind, name):
        return maker(kind).text_variants()[name] if name == "choice_lines" else maker(kind).make(name)

    def send(kind, name, **inputs):
        made = signature(kind, name)
        tensors = {key: tf.constant(inputs[key], value.dtype) for key, value in made.request.items()}
        return {key: value.numpy() for key, value in made.function(**tensors).items()}

    return send


def assert_rows(batched, rows, alone):
    """Checks that some rows of an answer are the whole of another, but for columns of padding."""
    for name, expected in alone.items():
        found = batched[name][rows]
        found = found[:, : expected.shape[1]] if found.ndim > 1 else found
        if expected.dtype.kind == "f":
            assert np.isfinite(expected).all()
            np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=name)
        else:
            np.testing.assert_array_equal(found, expected, err_msg=name)


def assert_marked(answer, rows):
    for values in answer.values():
        marked = values[rows]
        assert marked.size
        assert (
            np.isnan(marked) if marked.dtype.kind == "f" else marked == {"O": b"", "i": -1}[marked.dtype.kind]
        ).all()


def example(**features):
    lists = {name: {"bytes_list": {"value": values}} for name, values in features.items()}
    return tf.train.Example(features={"feature": lists}).SerializeToString()


def test_a_model_that_may_take_pairs_reads_the_second_text_in_every_signature(ask, model):
    pairs = ask("any_count", "text", text=TEXTS, text_pair=SECONDS)
    singles = ask("classifier", "text", text=TEXTS)  # it has the same weights
    assert np.abs(pairs["probabilities"] - singles["probabilities"]).max(axis=1).min() > 1e-3
    assert_rows(ask("any_count", "text", text=TEXTS, text_pair=["", ""]), ..., singles)
    mixed = [example(text=TEXTS[:1], text_pair=SECONDS[:1]), example(text=TEXTS[1:])]
    expected = {name: np.array([pairs[name][0], singles[name][1]]) for name in pairs}
    assert_rows(ask("any_count", "examples", examples=mixed), ..., expected)
    with pytest.raises(tf.errors.InvalidArgumentError, match="same number of rows"):
        ask("any_count", "text", text=TEXTS[:1], text_pair=SECONDS)


def test_an_example_that_is_not_the_models_question_is_marked(ask, capfd):
    odd = [example(), example(text=TEXTS), example(text=TEXTS[:1], text_pair=SECONDS[:1])]
    answer = ask("classifier", "examples", examples=[*odd, *(example(text=[text], id=[b"7"]) for text in TEXTS)])
    assert_marked(answer, slice(3))
    assert_rows(answer, slice(3, None), ask("classifier", "text", text=TEXTS))
    assert "more than one text; or no text; or a text_pair, which" in capfd.readouterr().err


def test_no_choice_is_lost(ask):
    request = {"text": TEXTS, "text_pair": SECONDS}
    choices = [["fig", "cat", "fig"], ["cat", "owl", "fig"]]
    answer = ask("question", "text", **request, choices=choices)
    assert (answer["probabilities"] > 0.01).all()
    assert answer["logits"][0, 0] == pytest.approx(answer["logits"][0, 2], abs=1e-5)
    assert_rows(answer, [1], ask("question", "text", text=TEXTS[1:], text_pair=SECONDS[1:], choices=choices[1:]))

    lines = ask("question", "choice_lines", **request, choices=["fig\r\ncat", "cat\nowl\nfig"])
    assert_rows(lines, ..., ask("question", "text", **request, choices=[["fig", "cat", ""], choices[1]]))


def test_a_question_with_no_choices_or_very_many_spoils_no_other(ask):
    answer = ask(
        "question",
        "choice_lines",
        text=[TEXTS[0], "", "fig " * 40],
        text_pair=SECONDS[:1] * 3,
        choices=["fig\ncat", "", "owl\n" * 700],
    )
    assert_marked(answer, [1])
    assert_rows(answer, [0], ask("question", "text", text=TEXTS[:1], text_pair=SECONDS[:1], choices=[["fig", "cat"]]))
    assert_marked(ask("question", "text", text=TEXTS, text_pair=SECONDS, choices=[[], []]), ...)


@pytest.mark.parametrize(
    "kind",
    ["classifier", "question", *map(helpers.slow, ("blank", "span", "tagger", "prompt", "windows", "pretrained"))],
)
def test_any_bytes_are_a_text(ask, kind):
    def send(texts, seconds):
        return ask(kind, "text", text=texts, text_pair=seconds, choices=[[b"fig", second] for second in seconds])

    alone = send(TEXTS, SECONDS)
    assert_rows(send([*ODD_TEXTS, *TEXTS], [*ODD_TEXTS[::-1], *SECONDS]), slice(-2, None), alone)
    for text in ODD_TEXTS[:-1]:
        assert all(len(values) == 1 for values in send([text], [text]).values())
    assert all(len(values) == 0 for values in send([], []).values())


def merged(requests):
    """Requests of ids as the server batches them: each tensor is padded with its first element."""
    batch = {}
    for name in requests[0]:
        arrays = [np.array(request[name]) for request in requests]
        width = max(array.shape[1] for array in arrays)
        padded = [np.pad(each, [(0, 0), (0, width - each.shape[1])], constant_values=each[0, 0]) for each in arrays]
        batch[name] = np.concatenate(padded)
    return batch


@pytest.mark.parametrize(
    "kind", ["classifier", *map(helpers.slow, ("question", "span", "tagger", "prompt", "windows", "pretrained"))]
)
def test_bad_ids_are_marked_and_spoil_no_other_row(ask, words, kind):
    cls, sep, mask = (words.special[role] for role in ("cls", "sep", "mask"))

    def request(*ids, **changes):
        inputs = {"token_ids": ids, "segment_ids": [0] * len(ids), "padding_mask": [1] * len(ids)}
        return {name: [list(row)] for name, row in (inputs | {"embedder_ids": [cls, 7, sep]} | changes).items()}

    sound = request(cls, 15, mask, sep)
    bad = [
        request(cls, words.size, mask, sep),
        request(cls, -1, mask, sep),
        request(cls, 15, mask, sep, segment_ids=[0, 2, 0, 0]),
        request(cls, 15, mask, sep, padding_mask=[0] * 4),
        request(cls, *[15] * 1100, mask, sep),
        request(15, mask, 16),  # padded with 15s, which could be its own
    ]
    if kind == "prompt":
        bad += [request(cls, 15, sep), request(cls, mask, mask, sep)]
        bad += [request(cls, mask, sep, embedder_ids=ids) for ids in ([-1], [cls, words.size], [cls, *[7] * 40, sep])]
    alone = ask(kind, "token_ids", **sound)
    batched = ask(kind, "token_ids", **merged([sound, *bad, sound]))
    assert_marked(batched, slice(1, -1))
    assert_rows(batched, [0], alone)
    assert_rows(batched, [-1], alone)

    narrow_mask = request(cls, 15, 16, 17, mask, sep, padding_mask=[1] * 5)
    uneven = ask(kind, "token_ids", **merged([sound, narrow_mask]))
    assert_rows(uneven, [0], alone)
    assert_marked(uneven, [1])
    assert_marked(ask(kind, "token_ids", **request()), ...)
    if kind not in ("span", "tagger"):  # those answer column by column
        assert_rows(ask(kind, "token_ids", **request(-5, cls, 15, mask, sep, padding_mask=[0, 1, 1, 1, 1])), ..., alone)


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        (["C 7 S C C", "C 7 8 9 S"], [3, 5]),
        (["7 8 S 7 7", "9 S 0 7 7"], [3, 2]),  # a template with no [CLS]
        (["7 8 9 9 9"], [5]),
        (["7 8 9 7 7", "C 8 S C C"], [None, 3]),
        (["S 8 S S S", "S 7 8 9 S"], [None, 5]),
    ],
)
def test_the_servers_padding_is_found_or_said_to_be_in_doubt(words, rows, kept):
    names = {"C": words.special["cls"], "S": words.special["sep"]}
    ids = tf.constant([[int(names.get(token, token)) for token in row.split()] for row in rows])
    is_token, is_doubtful = server_batching.unpadded(ids, ids != 0, words)
    assert [None if doubt else row.sum() for row, doubt in zip(is_token.numpy(), is_doubtful, strict=True)] == kept


def test_a_marked_row_abstains():
    request = bad_rows.Checked({"row": tf.constant([1, 2])}, {"a fault": tf.constant([False, True])})
    answer = tf.function(
        lambda: bad_rows.answer_others(lambda rows: {"abstained": rows["row"] < 0}, request, request.inputs),
        autograph=False,
    )
    assert answer()["abstained"].numpy().tolist() == [False, True]
