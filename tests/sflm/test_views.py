"""The strong views, and what they must leave alone."""

import numpy as np
import pytest
import tensorflow as tf

import sflm_tf
from sflm_tf.self_training import augment

LENGTHS = [0, 1, 2, 3, 7, 20] * 100
SENTENCES = tf.ragged.constant([list(range(length)) for length in LENGTHS], tf.int32)
SEED = tf.constant([1, 2], tf.int64)
CLS, SEP, MASK = 2, 3, 4


def test_crop_keeps_one_span_from_any_start():
    rows = augment.crop(SENTENCES, SEED).to_list()
    assert [len(row) for row in rows[:6]] == [0, 1, 2, 3, 6, 17]
    assert all(row == list(range(row[0], row[-1] + 1)) for row in rows if row)
    assert {row[0] for row in rows[5::6]} == {0, 1, 2, 3}


def test_swap_exchanges_different_positions_three_times():
    rows = augment.swap(SENTENCES, SEED).to_list()
    assert [sorted(row) for row in rows] == SENTENCES.to_list()
    for row in (row for row in rows if len(row) > 1):
        assert sum(a > b for index, a in enumerate(row) for b in row[index:]) % 2 == 1
    assert max(sum(a != b for a, b in enumerate(row)) for row in rows) == 6


def test_deletion_drops_15_percent_and_never_everything():
    rows = augment.deletion(SENTENCES, SEED).to_list()
    assert [bool(row) for row in rows] == [length > 0 for length in LENGTHS]
    assert all(row == sorted(row) for row in rows)
    assert np.mean([len(row) for row in rows[5::6]]) == pytest.approx(17, abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("view", ["mask", "dropout", "crop", "swap", "deletion"])
def test_the_slots_are_never_corrupted_or_cut(flags, view):
    flags |= {"template": "{text} it is {mask}", "label_words": "fruit:fig pear,动物:cat dog", "supervised_share": 0}
    flags |= {"strong_view": view, "mask_rate": 0.9, "max_length": 10, "demonstrations": True}
    for batch in sflm_tf.prepare(**flags).batches.take(10).as_numpy_iterator():
        assert batch.keys() == {"labelled", "weak", "strong"} | ({"masked"} if view != "mask" else set())
        for part in batch.values():
            assert part["token_ids"].shape[1] <= 10
            assert (np.take_along_axis(part["token_ids"], part["slots"], 1) == MASK).all()
            if "masked_ids" in part:
                assert not np.isin(part["masked_ids"][part["masked_weights"] > 0], [0, CLS, SEP, MASK]).any()
        assert (batch["strong"]["token_ids"].tolist() == batch["weak"]["token_ids"].tolist()) == (view == "dropout")


@pytest.mark.parametrize("changes", [{}, {"pure_masking": True, "mask_text_only": True}], ids=str)
def test_masking_rates(flags, changes):
    batch = next(sflm_tf.prepare(**flags | {"mu": 1000, "supervised_share": 0} | changes).batches.as_numpy_iterator())
    weak, strong = batch["weak"], batch["strong"]
    chosen = strong["masked_weights"] > 0
    eligible = weak["in_text"] if changes else weak["token_ids"] > MASK
    assert np.take_along_axis(eligible, strong["masked_positions"], 1)[chosen].all()
    assert chosen.sum() / eligible.sum() == pytest.approx(0.15, abs=0.01)
    now = np.take_along_axis(strong["token_ids"], strong["masked_positions"], 1)[chosen]
    assert np.mean(now == MASK) == pytest.approx(1 if changes else 0.8, abs=0.02)
    assert np.mean(now == strong["masked_ids"][chosen]) == pytest.approx(0 if changes else 0.105, abs=0.02)
    assert now.min() >= MASK  # no other special token is ever drawn
