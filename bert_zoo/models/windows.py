"""Runs an encoder on rows that hold several windows of a long text, and pools each row's windows."""

from collections.abc import Callable
from typing import Literal

import tensorflow as tf

from bert_zoo.encoders.backbone import Batch
from bert_zoo.formatting.batching import INPUTS

_POOLINGS = {"max": tf.math.unsorted_segment_max, "mean": tf.math.unsorted_segment_mean}


def pooled(
    compute: Callable[[Batch], tf.Tensor], batch: Batch, window: int | None, pooling: Literal["max", "mean"]
) -> tf.Tensor:
    """`compute` on every window, pooled over each row.

    Args:
        compute: From the backbone's inputs [W, L] to one vector for each, [W, N].
        batch: The backbone's inputs, [B, windows * window] or shorter.
        window: The tokens of a window. With None, a row is one window whatever its length.
        pooling: How each of the N values is pooled.

    Returns:
        [B, N].
    """
    if window is None:
        return compute(batch)
    row_count, length = tf.unstack(tf.shape(batch["token_ids"]), 2)
    width = tf.minimum(length, window)
    windows_in_row = (length + width - 1) // width
    padding = [[0, 0], [0, windows_in_row * width - length]]
    cut = {name: tf.reshape(tf.pad(batch[name], padding), [-1, width]) for name in INPUTS}
    filled = tf.where(cut["padding_mask"][:, 0])[:, 0]  # a shorter row ends in windows that are all padding
    vectors = compute({name: tf.gather(values, filled) for name, values in cut.items()})
    return _POOLINGS[pooling](vectors, tf.cast(filled, tf.int32) // windows_in_row, row_count)
