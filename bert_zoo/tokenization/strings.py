"""Small graph operations on strings, which all tokenizers share."""

import hashlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import tensorflow as tf

# Marks the places at which to split. The byte is never part of UTF-8, so no text holds it and no pattern matches it.
CUT = b"\xff"
# Unicode's white space, as the inside of a regular expression's character class.
SPACE = r"\t-\r\x{85}\p{Z}"


Resource = TypeVar("Resource")

_resources: dict[bytes, Any] = {}


class Tokens(NamedTuple):
    """The tokens of a batch of texts."""

    ids: tf.RaggedTensor  # int32 [B, (tokens)]
    widths: tf.Tensor  # int32, one for each of `ids.values`: how many bytes of normalized text the token covers


def valid_utf8(texts: tf.Tensor) -> tf.Tensor:
    """Replaces invalid bytes, which a server can be sent, by U+FFFD."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")


def strip_left(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, rf"\A[{SPACE}]+", "")


def strip_right(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, rf"[{SPACE}]+\z", "")


def split_at_cuts(texts: tf.Tensor) -> tf.RaggedTensor:
    """Strings [B] to the non-empty stretches between their `CUT` marks, [B, (stretches)]."""
    stretches = tf.strings.split(texts, CUT)
    # `tf.ragged.boolean_mask` calls `value_rowids`; see `row_ids`.
    is_kept = stretches.values != ""
    kept_before = tf.pad(tf.cumsum(tf.cast(is_kept, tf.int64)), [[1, 0]])
    row_splits = tf.gather(kept_before, stretches.row_splits)
    return tf.RaggedTensor.from_row_splits(stretches.values[is_kept], row_splits, validate=False)


def split_around(texts: tf.Tensor, pattern: str) -> tf.RaggedTensor:
    """Strings [B] to parts [B, (parts)], in which other text and matches of `pattern` take turns.

    Each row starts and ends with other text, which may be empty.
    """
    marked = tf.strings.regex_replace(texts, pattern, CUT + rb"\0" + CUT)
    return tf.strings.split(marked, CUT)


def row_ids(rows: tf.RaggedTensor | tf.Tensor) -> tf.Tensor:
    """For each value of ragged rows, or of rows with these lengths [B], the number of its row, as int64.

    `value_rowids` and `tf.repeat` give the same by way of a tensor [B, longest row], which one long text makes huge.
    """
    lengths = rows.row_lengths() if isinstance(rows, tf.RaggedTensor) else rows
    splits = tf.pad(tf.cumsum(tf.cast(lengths, tf.int64)), [[1, 0]])
    return tf.searchsorted(splits, tf.range(splits[-1]), side="right", out_type=tf.int64) - 1


def index_in_row(rows: tf.RaggedTensor) -> tf.Tensor:
    """For each of `rows.values`, its index within its row."""
    return tf.range(tf.size(rows.values, tf.int64)) - tf.gather(rows.row_starts(), row_ids(rows))


def lookup_table(
    keys: list[str] | list[int], values: list[str] | list[int], default: int | bytes
) -> tf.lookup.StaticHashTable:
    """A table from strings or int64 to strings or int64, as `default` is. With no keys, it takes int64."""

    def make() -> tf.lookup.StaticHashTable:
        key_type = tf.string if keys and isinstance(keys[0], str) else tf.int64
        value_type = tf.string if isinstance(default, bytes) else tf.int64
        initializer = tf.lookup.KeyValueTensorInitializer(tf.constant(keys, key_type), tf.constant(values, value_type))
        return tf.lookup.StaticHashTable(initializer, default)

    return shared_resource(repr((keys, values, default)).encode(), make)


def shared_resource(content: bytes, make: Callable[[], Resource]) -> Resource:
    """What `make` gives, on the CPU and outside any graph being traced. It is made once for each `content`.

    TensorFlow never frees a table, so a process that opens one model many times would otherwise keep growing.
    """
    key = hashlib.sha256(content).digest()
    if key not in _resources:
        with tf.init_scope(), tf.device("CPU:0"):
            _resources[key] = make()
    return _resources[key]


def as_lists(ids: tf.RaggedTensor) -> list[list[int]]:
    """The same as `ids.to_list()`, but much faster."""
    values = ids.values.numpy().tolist()
    splits = ids.row_splits.numpy().tolist()
    return [values[start:end] for start, end in itertools.pairwise(splits)]
