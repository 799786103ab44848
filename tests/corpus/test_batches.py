import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from bert_zoo.corpus import batches as corpus_batches
from bert_zoo.corpus import records
from bert_zoo.corpus.documents import Pair
from bert_zoo.formatting import batching
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers

COUNT = 120


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Forty blocks of three records, in which example n starts with the id n + 5."""
    folder = tmp_path_factory.mktemp("shards")
    tokenizer = WordPiece([*helpers.SPECIAL, *(f"w{n}" for n in range(COUNT))], "", True)
    blocks = []
    for start in range(0, COUNT, 6):
        path = folder / str(start)
        records.write_shard(
            path, (Pair([n + 5] * 9, [5] * (1 + n % 7), False) for n in range(start, start + 6)), tokenizer
        )
        blocks += [records.RecordRange(str(path), offset, 3) for offset in (0, 3)]
    return records.Records(blocks, [], 32, tokenizer, "")


def take(numbered, count, first_step=0, shuffle=True, worker=0, workers=1):
    batches = corpus_batches.Stream([numbered], 8, 0.15, 3, shuffle)(
        first_step, corpus_batches.WorkerSlice(worker, workers)
    )
    return list(batches.take(count).as_numpy_iterator())


def examples(batches):
    return [int(np.median(row[1:10])) - 5 for batch in batches for row in batch["token_ids"]]


def test_each_epoch_has_every_example_in_a_new_order_with_new_masks(numbered):
    batches = take(numbered, 30)
    first, second = examples(batches[:15]), examples(batches[15:])
    assert sorted(first) == sorted(second) == list(range(COUNT))
    assert first != second
    plain = take(numbered, 16, shuffle=False)
    assert examples(plain[:15]) == list(range(COUNT))
    assert examples(plain[15:]) == examples(plain[:1])
    assert (plain[15]["masked_positions"] != plain[0]["masked_positions"]).any()


@pytest.mark.parametrize("step", [1, 6, 14, 15, 23])
def test_starting_at_a_step_gives_the_batches_of_an_unbroken_run(numbered, step):
    np.testing.assert_equal(take(numbered, 3, step), take(numbered, step + 3)[step:])


@pytest.mark.parametrize("shuffle", [True, False])
def test_the_workers_rows_make_up_the_batch_of_one(numbered, monkeypatch, shuffle):
    monkeypatch.setattr(corpus_batches, "WINDOW_RECORDS", 56)  # so that windows run across the ends of epochs

    def rows(batch):
        return [ids[mask].tolist() for ids, mask in zip(batch["token_ids"], batch["padding_mask"], strict=True)]

    shares = [take(numbered, 20, 2, shuffle, worker, 4) for worker in range(4)]
    for whole, *parts in zip(take(numbered, 20, 2, shuffle), *shares, strict=True):
        assert rows(whole) == [row for part in parts for row in rows(part)]


def test_a_worker_opens_only_the_shards_of_its_share(numbered):
    shards = {number // 6 for number in examples(take(numbered, 15, worker=1, workers=8))}
    blocks = [
        block if int(Path(block.path).name) // 6 in shards else block._replace(path="gone") for block in numbered.train
    ]
    assert len(shards) <= 6
    partial = dataclasses.replace(numbered, train=blocks)
    np.testing.assert_equal(take(partial, 14, worker=1, workers=8), take(numbered, 14, worker=1, workers=8))


def test_corpora_are_mixed_by_weight_and_not_by_size(numbered):
    small, large = (dataclasses.replace(numbered, train=part) for part in (numbered.train[:4], numbered.train[4:]))
    mixed = corpus_batches.Stream([small, large], 8, 0.15, 3, True, weights=(3, 1))
    batches = list(mixed(0).take(200).as_numpy_iterator())
    drawn = np.array(examples(batches))
    assert (drawn < 12).mean() == pytest.approx(0.75, abs=0.005)
    assert (drawn[:160] < 12).mean() == pytest.approx(0.75, abs=0.12)
    assert len(set(drawn)) >= COUNT
    np.testing.assert_equal(next(mixed(199).as_numpy_iterator()), batches[199])


def test_a_far_step_is_reached_without_reading_up_to_it(numbered):
    np.testing.assert_equal(take(numbered, 1, 10**12 + 1), take(numbered, 2, 10**12)[1:])


def test_rows_in_memory_are_shuffled_whole_and_can_be_sought():
    def numbers(step, count):
        return list(itertools.chain(*batching.row_numbers(10, 4, 0, True, step).take(count).as_numpy_iterator()))

    assert sorted(numbers(0, 5)[:10]) == sorted(numbers(0, 5)[10:]) == list(range(10))
    assert numbers(0, 5)[:10] != numbers(0, 5)[10:]
    assert numbers(3, 2) == numbers(0, 5)[12:]


def test_batches_are_padded_to_their_longest_row():
    batch = batching.pad({"token_ids": tf.ragged.constant([[0, 0], [7]])})
    assert batch["padding_mask"].numpy().tolist() == [[True, True], [True, False]]
