"""Examples held in memory, as batches. This is the only place that pads them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.formatting.long_texts import MOST_WINDOWS
from bert_zoo.formatting.template import Formatter, Rows

INPUTS = ("token_ids", "segment_ids", "padding_mask")

_CHUNK_TOKENS = 8192  # the most that `in_chunks` gives the model at once
_TOKENIZED_TOGETHER = 8192  # examples
_WORRYING_SHARE = 0.05  # of rows that are cut, or of tokens that are unknown


class HasTexts(Protocol):
    """An example of any kind."""

    @property
    def texts(self) -> Sequence[str]: ...


def pad(rows: Rows) -> dict[str, tf.Tensor]:
    """Pads ragged entries on the right to the longest row, and adds `padding_mask` [B, L]."""
    batch = {key: value.to_tensor() if isinstance(value, tf.RaggedTensor) else value for key, value in rows.items()}
    batch["padding_mask"] = tf.sequence_mask(rows["token_ids"].row_lengths())
    return batch


def in_order_of_length(rows: Rows) -> Rows:
    """The rows with the shortest first, so that each micro-batch gets rows of similar length."""
    return take(rows, tf.argsort(rows["token_ids"].row_lengths(), stable=True))


def ragged(lists: Sequence[Sequence[int]]) -> tf.RaggedTensor:
    """Lists of numbers as int32 [B, (numbers)]. `tf.ragged.constant` takes minutes over a large file."""
    values = np.array([value for row in lists for value in row], np.int32)
    return tf.RaggedTensor.from_row_splits(values, np.cumsum([0, *map(len, lists)]), validate=False)


def take(rows: Rows, index: tf.Tensor) -> Rows:
    """The rows whose numbers are in `index`."""
    return {key: tf.gather(value, index) for key, value in rows.items()}


def stacked_parts(batch: Any, parts: int) -> Any:
    """Reshapes every tensor from [B, ...] to [parts, B / parts, ...]."""
    return tf.nest.map_structure(lambda values: tf.stack(tf.split(values, parts)), batch)


def in_chunks(compute: Callable[[Mapping[str, tf.Tensor]], tf.Tensor], batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """`compute(batch)`, a few rows at a time. It bounds memory where one example can become any number of rows.

    Args:
        compute: From the backbone's inputs [b, L] to a float32 tensor [b, ...].
        batch: The backbone's inputs [B, L].

    Returns:
        The results joined, [B, ...].
    """
    row_count, length = tf.unstack(tf.shape(batch["token_ids"]), 2)
    rows_in_chunk = tf.maximum(1, _CHUNK_TOKENS // length)
    chunk_count = (row_count + rows_in_chunk - 1) // rows_in_chunk
    result_shape = None  # known once the loop's body has been traced

    def compute_chunk(index: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        nonlocal result_shape
        start = index * rows_in_chunk
        result = compute({key: batch[key][start : start + rows_in_chunk] for key in INPUTS})
        result_shape = [None, *result.shape[1:]]
        return index + 1, results.write(index, result)

    no_results = tf.TensorArray(tf.float32, chunk_count, infer_shape=False)
    _, results = tf.while_loop(
        lambda index, _: index < chunk_count, compute_chunk, (0, no_results), parallel_iterations=1
    )
    return tf.ensure_shape(results.concat(), result_shape)


def text_columns(examples: Sequence[HasTexts]) -> list[tf.Tensor]:
    """One string tensor [B] for each of the examples' texts, and then their choices [B, K] if they have any."""
    text_lists = zip(*(example.texts for example in examples), strict=True)
    columns = [tf.constant(texts, tf.string) for texts in text_lists]
    choice_lists = [list(getattr(example, "choices", ())) for example in examples]
    most_choices = max(map(len, choice_lists))
    if most_choices:
        columns.append(tf.constant([choices + [""] * (most_choices - len(choices)) for choices in choice_lists]))
    return columns


def encode(formatter: Formatter, examples: Sequence[HasTexts], source: str | None) -> Rows:
    """Tokenizes all examples, and logs how well they fit the model. `source` names them in the log."""
    columns = text_columns(examples)
    parts = []
    for start in range(0, len(examples), _TOKENIZED_TOGETHER):
        parts.append(formatter([column[start : start + _TOKENIZED_TOGETHER] for column in columns]))
    rows = {key: tf.concat([part[key] for part in parts], axis=0) for key in parts[0]}
    stats = TruncationStats(formatter)
    stats.add(rows)
    stats.report(source)
    return rows


class TruncationStats:
    """Counts the rows that were cut, and the share of the texts' own tokens that are unknown."""

    def __init__(self, formatter: Formatter) -> None:
        self._formatter = formatter
        self._row_count = 0
        self._cut_count = 0
        self._token_count = 0
        self._unknown_count = 0

    def add(self, rows: Rows) -> None:
        """Counts rows that the formatter has made."""
        truncated = rows["truncated"].numpy()
        self._row_count += len(truncated)
        self._cut_count += int(truncated.sum())

        special_ids = dict(self._formatter.tokenizer.special)
        unknown_id = special_ids.pop("unk", None)
        ids = rows["token_ids"].values.numpy()
        if "in_text" in rows:  # a prompt, whose own words do not count either
            ids = ids[rows["in_text"].values.numpy()]
        is_unknown = ids == unknown_id
        is_real = is_unknown | ~np.isin(ids, list(special_ids.values()))
        self._token_count += int(is_real.sum())
        self._unknown_count += int(is_unknown.sum())

    def report(self, source: str | None) -> None:
        """Logs the counts. Texts passed in from Python have no `source`, and are logged only if some were cut."""
        if source is None and not self._cut_count:
            return
        unknown_share = self._unknown_count / max(1, self._token_count)
        in_windows = f"{MOST_WINDOWS} windows of " if self._formatter.window else ""
        summary = (
            f"{source or 'texts'}: {self._cut_count:,} of {self._row_count:,} rows cut to {in_windows}"
            f"{self._formatter.max_length} tokens; {unknown_share:.2%} of tokens unknown."
        )
        remedies = []
        if self._cut_count > _WORRYING_SHARE * self._row_count:
            remedies.append("To keep more of each text, raise --max_length, or start from a model for long texts.")
            if not in_windows:
                remedies.append("A classifier or `embed` reads all of it with --long_text=windows.")
        if unknown_share > _WORRYING_SHARE:
            remedies.append(
                "The vocabulary does not cover this text. Start from a multilingual --model, such as "
                "hf://FacebookAI/xlm-roberta-base, or add tokens with `bert-zoo vocab --extend`."
            )
        if remedies:
            log.warning("%s %s", summary, " ".join(remedies))
        else:
            log.info("%s", summary)


def permutation(size: int | tf.Tensor, seed: int, epoch: tf.Tensor) -> tf.Tensor:
    """The numbers below `size`, in an order that depends only on the seed and the epoch."""
    key = tf.stack([tf.constant(seed, tf.int64), tf.cast(epoch, tf.int64)])
    return tf.random.experimental.stateless_shuffle(tf.range(size), key)


def row_numbers(count: int, batch_size: int, seed: int, shuffle: bool, first_step: int) -> tf.data.Dataset:
    """Endless full batches of row numbers, from `first_step` on. With `shuffle`, each epoch has a new order."""
    first_epoch, rows_done = divmod(first_step * batch_size, count)
    epochs = tf.data.Dataset.range(first_epoch, tf.int64.max)  # `Dataset.counter` leaks a function on each call
    orders = epochs.map(lambda epoch: permutation(count, seed, epoch) if shuffle else tf.range(count))
    return orders.unbatch().skip(rows_done).batch(batch_size, drop_remainder=True)


def training_batches(
    rows: Rows, batch_size: int, seed: int, shuffle: bool, first_step: int, padded: Callable[[Rows], Rows] = pad
) -> tf.data.Dataset:
    """Endless batches of `rows`, in the order of `row_numbers`. `padded` makes a batch of some ragged rows."""
    numbers = row_numbers(int(rows["token_ids"].nrows()), batch_size, seed, shuffle, first_step)
    return numbers.map(lambda index: padded(take(rows, index)))


def token_counts(rows: Rows) -> np.ndarray:
    """The length of each row, [B]. An eager `row_lengths` takes a millisecond."""
    return np.diff(rows["token_ids"].row_splits.numpy())


def by_length(rows: Rows, batch_size: int) -> Iterator[np.ndarray]:
    """Every row's number once, in batches of similar length, so that attention sees little padding."""
    order = np.argsort(token_counts(rows), kind="stable")
    return (order[start : start + batch_size] for start in range(0, len(order), batch_size))
