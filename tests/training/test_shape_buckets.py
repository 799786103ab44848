import numpy as np
import pytest
import tensorflow as tf

from bert_zoo.devices import shape_buckets
from bert_zoo.devices.shape_buckets import Bucket
from bert_zoo.layers import capacity
from bert_zoo.layers.packing import Packing

LENGTH, PREDICTIONS = 64, 8
BUCKETS = [Bucket(16, 8, 2), Bucket(32, 16, 4), Bucket(LENGTH, LENGTH, PREDICTIONS)]


def view(lengths, targets=0):
    mask = tf.sequence_mask(lengths, LENGTH)
    weights = tf.sequence_mask([targets] * len(lengths), PREDICTIONS, tf.float32)
    return {"token_ids": tf.cast(mask, tf.int32), "padding_mask": mask, "masked_weights": weights}


def dataset(lengths):
    return tf.data.Dataset.from_tensor_slices(view(lengths)).batch(32).repeat()


@pytest.mark.parametrize(
    ("batch", "bucket"),
    [
        (view([16, 8, 4, 4], targets=2), 0),
        (view([16, 8, 4, 5]), 1),  # a token too many
        (view([17, 1, 1, 1]), 1),  # a row too long
        (view([4, 4, 4, 4], targets=3), 1),
        (view([33, 1, 1, 1]), 2),
        ({"labelled": view([16, 16]), "strong": view([0, 0])}, 0),
        ({"labelled": view([16, 16]), "strong": view([1, 0])}, 1),
    ],
)
def test_a_batch_takes_the_smallest_bucket_that_holds_it(batch, bucket):
    assert shape_buckets.first_that_holds(BUCKETS, batch) == bucket


def test_one_compilation_runs_each_bucket_at_its_own_shapes_and_loses_no_token():
    def measure(batch):
        packed = Packing(batch["padding_mask"], capacity.tokens()).pack(batch["token_ids"])
        return tf.stack([tf.shape(batch["token_ids"])[1], tf.size(packed), tf.reduce_sum(packed)])

    step = tf.function(
        lambda batch: shape_buckets.in_smallest(BUCKETS, measure, batch), jit_compile=True, autograph=False
    )
    found = [step(view(lengths)).numpy().tolist() for lengths in ([9, 3], [2, 30], [64, 1])]
    assert found == [[16, 16, 12], [32, 32, 32], [64, 128, 65]]
    assert step.experimental_get_tracing_count() == 1


def test_most_rows_of_the_chosen_buckets_are_real_tokens():
    lengths = np.random.default_rng(0).poisson(12, 32 * 300)
    chosen = shape_buckets.choose(dataset(lengths), 1, LENGTH, PREDICTIONS)
    batches = list(dataset(lengths).take(300))
    computed = sum(
        shape_buckets.capacities(chosen[shape_buckets.first_that_holds(chosen, batch)], batch)[0] for batch in batches
    )
    assert 0.85 < lengths.sum() / computed <= 1


def test_full_rows_need_only_one_bucket():
    assert shape_buckets.choose(dataset([LENGTH] * 32), 2, LENGTH, PREDICTIONS) == BUCKETS[-1:]
