import itertools

import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.formatting import template
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers

TOKENIZER = WordPiece([*helpers.SPECIAL, *"abcdefghi"], "", True)


def formatter(pair, max_length):
    return template.Formatter(TOKENIZER, template.plain_template(pair), max_length)


@pytest.mark.parametrize("max_length", [5, 8, 9])
def test_pairs_are_cut_as_google_cuts_them(max_length):
    sizes = list(itertools.product(range(10), repeat=2))
    columns = [tf.constant([" ".join("abcdefghi"[:n]) for n in column]) for column in zip(*sizes, strict=True)]
    rows = formatter(True, max_length)(columns)
    for index, size in enumerate(sizes):
        a, b = (list(range(5, 5 + n)) for n in size)
        if not b:
            a = a[: max_length - 2]
        while b and len(a) + len(b) > max_length - 3:
            (a if len(a) > len(b) else b).pop()
        first, second = [2, *a, 3], [*b, 3] if b else []
        assert rows["token_ids"][index].numpy().tolist() == first + second
        assert rows["segment_ids"][index].numpy().tolist() == [0] * len(first) + [1] * len(second)
        assert bool(rows["truncated"][index]) == (len(a) + len(b) < sum(size))


def test_a_single_text_keeps_its_start():
    assert formatter(False, 4)([tf.constant(["a b c", ""])])["token_ids"].to_list() == [[2, 5, 6, 3], [2, 3]]


def test_a_length_with_no_room_for_text_is_refused():
    with pytest.raises(bert_zoo.UserError, match="no room"):
        formatter(True, 4)


@pytest.mark.parametrize("segment", [0, 1])
def test_a_pair_with_two_separators(segment):
    pieces = template.plain_template(pair=True, separators=2, second_segment=segment)
    rows = template.Formatter(TOKENIZER, pieces, 9)([tf.constant(["a", "a"]), tf.constant(["b", ""])])
    assert rows["token_ids"].to_list() == [[2, 5, 3, 3, 6, 3], [2, 5, 3]]
    assert rows["segment_ids"].to_list() == [[0, 0, 0, segment, segment, segment], [0, 0, 0]]
