"""Undoes the padding that TF Serving adds when it merges requests of different widths into one batch.

The server fills each tensor of a request with that tensor's first element. So a row of ids is filled with `[CLS]`, its
mask with ones, and a row of choices with the request's first choice.
"""

import tensorflow as tf

from bert_zoo.text.tokenizer import Tokenizer

# For the server's --batching_parameters_file.
PARAMETERS = """\
max_batch_size { value: 64 }
batch_timeout_micros { value: 2000 }
max_enqueued_batches { value: 100 }
pad_variable_length_inputs: true
"""


def is_padding(ids: tf.Tensor, tokenizer: Tokenizer) -> tf.Tensor:
    """Where rows of ids [B, L] end in copies of `[CLS]`, which no row that a formatter made does. Gives [B, L]."""
    is_copy = (ids == tokenizer.special["cls"]) & (tokenizer.special["cls"] != tokenizer.special["sep"])
    return _run_at_end(is_copy)


def without_padded_choices(choices: tf.Tensor) -> tf.Tensor:
    """The choices [B, K], with the empty text in place of those that the server added.

    The first row of a request that was padded ends in copies of its own first choice. The rows after it are taken to be
    of the same request for as long as they end in the same copies.
    """
    nothing = tf.zeros_like(choices[0], tf.bool)

    def padding_of(previous: tuple[tf.Tensor, tf.Tensor], row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """From the filler [] and the padded places [K] of the row before, to those of this row."""
        filler, places = previous
        goes_on = tf.reduce_any(places) & tf.reduce_all((row == filler) | ~places)
        own_places = _run_at_end(row == row[0])
        starts_anew = tf.reduce_any(own_places) | ~goes_on
        return tf.where(starts_anew, row[0], filler), tf.where(starts_anew, own_places, places)

    _, is_added = tf.scan(padding_of, choices, (tf.constant(""), nothing))
    return tf.where(is_added, "", choices)


def _run_at_end(matches: tf.Tensor) -> tf.Tensor:
    """Which of `matches` [..., L] are true, and have only true ones after them. The first of a row never counts."""
    misses_from_here = tf.cumsum(tf.cast(~matches, tf.int32), axis=-1, reverse=True)
    return (misses_from_here == 0) & (tf.range(tf.shape(matches)[-1]) > 0)
