"""Keeps padding out of a step that XLA compiles, although its shapes are fixed.

The step is traced for a few sizes, the shape buckets. On the device, each micro-batch takes the smallest bucket
that holds it. The largest holds any batch, so no row is ever dropped or moved to another step.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bert_zoo.devices import feeding
from bert_zoo.devices.feeding import View
from bert_zoo.formatting.batching import stacked_parts
from bert_zoo.layers import capacity

_SAMPLE_SIZE = 100  # micro-batches
_MULTIPLE = 8  # of every size, as accelerators multiply such matrices fastest
_LEAST_SAVING = 1.1  # a bucket is left out unless the next one has this many times its tokens, or twice its length


class Bucket(NamedTuple):
    """The size of a micro-batch, or the largest size that one branch of the step takes.

    Attributes:
        length: The tokens of the longest row.
        tokens: The real tokens, as the mean of the rows.
        targets: The masked-LM targets, as the mean of the rows that can have any.
    """

    length: Any
    tokens: Any
    targets: Any


_USUAL_PERCENTILES = Bucket(length=95, tokens=75, targets=90)
_LARGE_MARGINS = Bucket(length=1.25, tokens=1.1, targets=1.1)  # over the largest in the sample


def choose(batches: tf.data.Dataset, parts: int, length: int, predictions: int) -> list[Bucket]:
    """Up to three buckets, smallest first: for the usual micro-batch, for a large one, and for any.

    Args:
        batches: Global batches that are typical of the run, and whose rows divide into `parts`.
        parts: The number of micro-batches in one of them, over all replicas.
        length: The most tokens in a row.
        predictions: The most masked-LM targets in a row.
    """
    sample = batches.take(math.ceil(_SAMPLE_SIZE / parts))
    micro_batches = sample.map(lambda batch: stacked_parts(batch, parts)).unbatch()
    sizes = np.array(list(micro_batches.map(_size).as_numpy_iterator()))  # [micro-batches, 3]
    usual = [np.percentile(column, percentile) for column, percentile in zip(sizes.T, _USUAL_PERCENTILES, strict=True)]
    large = sizes.max(axis=0) * _LARGE_MARGINS

    buckets = [Bucket(length, length, predictions)]
    for longest, tokens, targets in (large, usual):
        bucket = Bucket(min(length, _rounded_up(longest)), float(tokens), min(predictions, float(targets)))
        if bucket.tokens * _LEAST_SAVING <= buckets[0].tokens or 2 * bucket.length <= buckets[0].length:
            buckets.insert(0, bucket)
    return buckets


def in_smallest(buckets: Sequence[Bucket], function: Callable[[Any], Any], batch: Any) -> Any:
    """`function(batch)`, computed at the shapes of the first of the `buckets` that holds the micro-batch."""
    *tight_buckets, _ = buckets
    if not tight_buckets:
        return function(batch)
    branches = [functools.partial(in_bucket, bucket, function, batch) for bucket in tight_buckets]
    return tf.switch_case(first_that_holds(buckets, batch), [*branches, lambda: function(batch)])


def first_that_holds(buckets: Sequence[Bucket], batch: Any) -> tf.Tensor:
    """The number of the first bucket that holds a micro-batch of fixed shapes. The last bucket holds any."""
    length, tokens, targets = _counts(batch)
    holds = []
    for bucket in buckets[:-1]:
        most_tokens, most_targets = capacities(bucket, batch)
        holds.append((length <= bucket.length) & (tokens <= most_tokens) & (targets <= most_targets))
    return tf.argmax(tf.cast([*holds, True], tf.int32), output_type=tf.int32)


def capacities(bucket: Bucket, batch: Any) -> tuple[int, int]:
    """How many real tokens, and how many masked-LM targets, a bucket holds for a batch with these many rows."""
    rows = sum(mask.shape[:-1].num_elements() for mask in _token_masks(batch))
    rows_with_targets = sum(mask.shape[0] for mask in _target_masks(batch))
    return _rounded_up(rows * bucket.tokens), _rounded_up(rows_with_targets * bucket.targets)


def in_bucket(bucket: Bucket, function: Callable[[Any], Any], batch: Any) -> Any:
    """`function(batch)`, computed at the shapes of a bucket that holds the micro-batch."""
    with capacity.reserved(*capacities(bucket, batch)):
        return function(feeding.each_view(lambda view: feeding.cut_to(bucket.length, view), batch))


def _size(batch: Any) -> tf.Tensor:
    """The fields of a micro-batch's `Bucket`, [3]."""
    length, tokens, targets = _counts(batch)
    rows = sum(tf.size(mask[..., 0]) for mask in _token_masks(batch))
    rows_with_targets = sum(tf.shape(mask)[0] for mask in _target_masks(batch))
    return tf.stack([length, tokens, targets]) / tf.stack([1, rows, tf.maximum(1, rows_with_targets)])


def _counts(batch: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The tokens of a batch's longest row, all its real tokens, and all its masked-LM targets."""
    lengths = tf.concat([tf.reshape(tf.reduce_sum(mask, axis=-1), [-1]) for mask in _token_masks(batch)], axis=0)
    targets = sum((tf.reduce_sum(mask) for mask in _target_masks(batch)), start=tf.constant(0))
    return tf.reduce_max(lengths), tf.reduce_sum(lengths), targets


def _token_masks(batch: Any) -> list[tf.Tensor]:
    return [tf.cast(view["padding_mask"], tf.int32) for view in _views(batch)]


def _target_masks(batch: Any) -> list[tf.Tensor]:
    return [tf.cast(view["masked_weights"] > 0, tf.int32) for view in _views(batch) if "masked_weights" in view]


def _views(batch: Any) -> list[View]:
    return [batch] if "token_ids" in batch else list(batch.values())


def _rounded_up(size: float) -> int:
    return max(1, math.ceil(size / _MULTIPLE)) * _MULTIPLE
