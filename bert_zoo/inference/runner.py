"""Runs a model over any number of rows, in batches of similar length, and gives the results in input order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter, Rows

# A chunk is what is held in memory, and sorted by length, at one time.
_CHUNK_ROWS = 2048
_CHUNK_CHARACTERS = 2_000_000
_LONGEST_FOR_FULL_BATCHES = 512  # tokens


class Runner:
    """Traces a function once, and applies it batch by batch.

    Args:
        compute: takes a formatter's ragged rows, and returns a tensor or a dict of tensors with one entry a row.
    """

    def __init__(self, compute: Callable[[Rows], Any]) -> None:
        self._compute = tf.function(lambda rows, numbers: compute(batching.take(rows, numbers)), autograph=False)
        self._traced: Callable[[Rows, tf.Tensor], Any] | None = None

    def __call__(self, rows: Rows, batch_size: int) -> Any:
        """An array, or a dict of arrays, as `compute` gives a tensor or a dict.

        A ragged tensor [B, (items)] becomes an array [rows] of arrays, so that no row is padded to another's length.
        """
        if self._traced is None:
            self._traced = self._compute.get_concrete_function(specs(rows), tf.TensorSpec([None], tf.int64))
        row_count = len(batching.token_counts(rows))
        joined: list[np.ndarray] = []
        for row_numbers in _batches(rows, batch_size):
            result = self._traced(rows, tf.constant(row_numbers))
            parts = [_as_array(part) for part in tf.nest.flatten(result)]
            joined = joined or [np.empty((row_count, *part.shape[1:]), part.dtype) for part in parts]
            for whole, part in zip(joined, parts, strict=True):
                whole[row_numbers] = part
        return tf.nest.pack_sequence_as(result, joined)

    def stream(
        self, formatter: Formatter, examples: Iterable[Any], batch_size: int, source: str | None
    ) -> Iterator[tuple[list[Any], Any]]:
        """Yields the examples a chunk at a time, each beside its results, so memory does not grow with their number.

        At the end it reports how many rows of `source` were cut.
        """
        truncation = batching.TruncationStats(formatter)
        for chunk in chunks(examples):
            rows = formatter.traced(batching.text_columns(chunk))
            truncation.add(rows)
            yield chunk, self(rows, batch_size)
        truncation.report(source)


def _as_array(result: tf.Tensor | tf.RaggedTensor) -> np.ndarray:
    if not isinstance(result, tf.RaggedTensor):
        return result.numpy()
    return np.fromiter(np.split(result.values.numpy(), result.row_splits.numpy()[1:-1]), object)


def rows_in_batch(batch_size: int, longest: int) -> int:
    """Attention's memory grows with the square of the length, so rows of `longest` tokens may get a smaller batch."""
    return max(1, batch_size * _LONGEST_FOR_FULL_BATCHES**2 // max(longest, _LONGEST_FOR_FULL_BATCHES) ** 2)


def _batches(rows: Rows, batch_size: int) -> Iterator[np.ndarray]:
    """Row numbers, in batches of similar length."""
    lengths = batching.token_counts(rows)
    for batch in batching.by_length(rows, batch_size):
        size = rows_in_batch(batch_size, int(lengths[batch].max()))
        for start in range(0, len(batch), size):
            yield batch[start : start + size]


def specs(rows: Rows) -> dict[str, tf.TypeSpec]:
    """The types and shapes that any number of such rows have in common."""
    return {key: _spec(value) for key, value in rows.items()}


def _spec(value: tf.Tensor | tf.RaggedTensor) -> tf.TypeSpec:
    if isinstance(value, tf.RaggedTensor):
        return tf.RaggedTensorSpec([None, None], value.dtype)
    if value.dtype == tf.string:  # the number of choices varies too
        return tf.TensorSpec([None] * value.shape.rank, tf.string)
    return tf.TensorSpec([None, *value.shape[1:]], value.dtype)


def chunks(examples: Iterable[Any]) -> Iterator[list[Any]]:
    """The examples in order, as many at a time as may be held in memory."""
    chunk: list[Any] = []
    characters = 0
    for example in examples:
        is_full = len(chunk) >= _CHUNK_ROWS or characters >= _CHUNK_CHARACTERS
        if is_full and not _in_one_group(chunk[-1], example):
            yield chunk
            chunk, characters = [], 0
        chunk.append(example)
        characters += sum(map(len, example.texts))
    if chunk:
        yield chunk


def _in_one_group(first: Any, second: Any) -> bool:
    """Blanks that share their choices are decided together, so they must not be parted."""
    group = getattr(first, "group", None)
    return group is not None and group == second.group
