import numpy as np
import pytest
import tensorflow as tf

from bert_zoo.formatting import masking
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers

TOKENIZER = WordPiece([*helpers.SPECIAL, *(f"w{n}" for n in range(995))], "", True)


def masked(lengths, seed=0, **more):
    mask = np.arange(70) < np.array(lengths)[:, None]
    ids = np.where(mask, np.random.default_rng(0).integers(5, 1000, mask.shape), 0).astype(np.int32)
    ids[:, 0], ids[:, 2], ids[np.arange(len(ids)), np.array(lengths) - 1] = 2, 3, 3
    batch = {"token_ids": tf.constant(ids), "padding_mask": tf.constant(mask), **more}
    result = masking.mask_batch(batch, TOKENIZER, 0.15, 70, tf.random.stateless_uniform([3, *mask.shape], [seed, 0]))
    return ids, {key: value.numpy() for key, value in result.items()}


def test_the_quota_rounds_as_python_does():
    assert masked([5, 30, 50, 70])[1]["masked_weights"].sum(1).tolist() == [1, 4, 8, 10]


def test_only_chosen_ordinary_tokens_change_and_at_the_right_rates():
    ids, batch = masked([70, 40] * 500)
    rows, slots = np.nonzero(batch["masked_weights"])
    positions = batch["masked_positions"][rows, slots]
    before, after = ids[rows, positions], batch["token_ids"][rows, positions]
    assert before.min() >= 5
    assert (batch["masked_ids"][rows, slots] == before).all()
    assert (batch["token_ids"] != ids).sum() == (after != before).sum()
    assert (after == 4).mean() == pytest.approx(0.8, abs=0.02)
    assert (after == before).mean() == pytest.approx(0.1, abs=0.02)


def test_the_seed_alone_decides():
    first, same, other = (masked([60] * 4, seed)[1]["token_ids"] for seed in (1, 1, 2))
    assert (first == same).all()
    assert (first != other).any()


def test_words_are_masked_whole_and_fill_the_quota():
    continues = np.random.default_rng(1).random((400, 70)) < 0.5
    ids, batch = masked([70, 40] * 200, continues=tf.constant(continues))
    chosen = np.zeros(ids.shape, bool)
    rows, slots = np.nonzero(batch["masked_weights"])
    chosen[rows, batch["masked_positions"][rows, slots]] = True
    inner = continues[:, 1:] & (ids[:, 1:] >= 5) & (ids[:, :-1] >= 5)
    assert (chosen[:, 1:] == chosen[:, :-1])[inner].all()
    assert not chosen[ids < 5].any()
    assert (chosen.sum(1) <= [10, 6] * 200).all()
    assert chosen.sum() > 0.99 * 16 * 200
