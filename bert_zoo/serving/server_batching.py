"""The padding that TF Serving adds when it merges requests of different widths into one batch.

The server fills each tensor of a request with that tensor's first element. So a row of ids is filled with `[CLS]`, and
its mask with ones. A row of choices would be filled with a copy of a choice, which nothing can tell from a real one.
"""

from typing import NamedTuple

import tensorflow as tf

from bert_zoo.tokenization.tokenizer import Tokenizer

_PARAMETERS = """\
max_batch_size { value: 64 }
batch_timeout_micros { value: 2000 }
max_enqueued_batches { value: 100 }
"""
_PADDING = "pad_variable_length_inputs: true\n"
_NO_PADDING = """\
# Keep this false: the server would pad `choices` with copies of a choice, which the model would take for real ones.
pad_variable_length_inputs: false
"""


class Unpadded(NamedTuple):
    """What is left of a batch of ids without the server's padding."""

    is_token: tf.Tensor  # [B, L]
    is_doubtful: tf.Tensor  # [B]: whether a row's last ids may be padding and may be its own


def parameters(may_pad: bool) -> str:
    """The server's `BatchingParameters`, in the text format of its files."""
    return _PARAMETERS + (_PADDING if may_pad else _NO_PADDING)


def unpadded(ids: tf.Tensor, mask: tf.Tensor, tokenizer: Tokenizer) -> Unpadded:
    """Finds the server's padding in ids [B, L], where L is at least 1. `mask` [B, L] is false at the client's own.

    That padding is a run of one id, with which a row of the batch begins. No formatter ends a row with `[CLS]`, or
    with such a run after `[SEP]`, so those are padding. Any other such run is in doubt, unless it is one `[SEP]`.
    """
    cls, sep = tokenizer.special["cls"], tokenizer.special["sep"]
    last_id = ids[:, -1]
    begins_a_row = tf.reduce_any(last_id[:, None] == tf.unique(ids[:, 0]).y, axis=1)
    is_cls = (last_id == cls) & (cls != sep)
    in_run = _run_at_end((ids == last_id[:, None]) & mask) & (begins_a_row | is_cls)[:, None]
    last_before_run = tf.reduce_max(tf.where(mask & ~in_run, tf.range(tf.shape(ids)[1]), 0), axis=1)
    is_padded = is_cls | (tf.gather(ids, last_before_run, batch_dims=1) == sep)
    own_run_length = tf.cast(last_id == sep, tf.int64)
    is_doubtful = ~is_padded & (tf.math.count_nonzero(in_run, axis=1) > own_run_length)
    return Unpadded(mask & ~(in_run & is_padded[:, None]), is_doubtful)


def _run_at_end(matches: tf.Tensor) -> tf.Tensor:
    """Which of `matches` [B, L] are true, and have only true ones after them. The first of a row never counts."""
    misses_from_here = tf.cumsum(tf.cast(~matches, tf.int32), axis=1, reverse=True)
    return (misses_from_here == 0) & (tf.range(tf.shape(matches)[1]) > 0)
