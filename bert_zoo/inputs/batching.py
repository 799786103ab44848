"""Examples held in memory, as batches. This is the only place that pads them."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.inputs.examples import Example
from bert_zoo.text.template import Formatter, Rows


def pad(rows: Rows) -> dict[str, tf.Tensor]:
    """Pads ragged entries on the right to the longest row, and adds `padding_mask`."""
    batch = {key: value.to_tensor() if isinstance(value, tf.RaggedTensor) else value for key, value in rows.items()}
    return batch | {"padding_mask": tf.sequence_mask(rows["token_ids"].row_lengths())}


def take(rows: Rows, index: tf.Tensor) -> Rows:
    return {key: tf.gather(value, index) for key, value in rows.items()}


def text_columns(examples: Sequence[Example]) -> list[tf.Tensor]:
    """One string tensor [B] for each of the examples' texts."""
    return [tf.constant(column, tf.string) for column in zip(*(e.texts for e in examples), strict=True)]


def encode(formatter: Formatter, examples: Sequence[Example], source: str) -> Rows:
    """Tokenizes all examples, and reports how well they fit the model."""
    parts = [formatter(text_columns(examples[at : at + 8192])) for at in range(0, len(examples), 8192)]
    rows = {key: tf.concat([part[key] for part in parts], axis=0) for key in parts[0]}
    fit = Fit(formatter)
    fit.add(rows)
    fit.report(source)
    return rows


class Fit:
    """Counts the rows that were cut and the tokens that are unknown."""

    def __init__(self, formatter: Formatter) -> None:
        self._formatter = formatter
        self._rows = self._cut = self._tokens = self._unknown = 0

    def add(self, rows: Rows) -> None:
        ids, truncated = rows["token_ids"].values.numpy(), rows["truncated"].numpy()
        self._rows += len(truncated)
        self._cut += int(truncated.sum())
        self._tokens += len(ids)
        self._unknown += int((ids == self._formatter.tokenizer.special["unk"]).sum())

    def report(self, source: str | None) -> None:
        """Texts passed in from Python have no `source`, and get a word only if some were cut."""
        if source is None and not self._cut:
            return
        unknown = self._unknown / max(1, self._tokens)
        say = log.warning if unknown > 0.05 or self._cut > 0.05 * self._rows else log.info
        cut = f"{self._cut:,} of {self._rows:,} rows cut to {self._formatter.max_length} tokens"
        say("%s: %s; %.2f%% of tokens unknown.", source or "texts", cut, 100 * unknown)


def permutation(size: int | tf.Tensor, seed: int, epoch: tf.Tensor) -> tf.Tensor:
    key = tf.stack([tf.constant(seed, tf.int64), tf.cast(epoch, tf.int64)])
    return tf.random.experimental.stateless_shuffle(tf.range(size), key)


def row_numbers(count: int, batch_size: int, seed: int, shuffle: bool, first_step: int) -> tf.data.Dataset:
    """Endless full batches of row numbers from `first_step` on; all rows are shuffled for each epoch."""
    epoch, offset = divmod(first_step * batch_size, count)
    orders = tf.data.Dataset.counter(epoch).map(
        lambda epoch: permutation(count, seed, epoch) if shuffle else tf.range(count)
    )
    return orders.unbatch().skip(offset).batch(batch_size, drop_remainder=True)


def training_batches(rows: Rows, batch_size: int, seed: int, shuffle: bool, first_step: int) -> tf.data.Dataset:
    numbers = row_numbers(int(rows["token_ids"].nrows()), batch_size, seed, shuffle, first_step)
    return numbers.map(lambda index: pad(take(rows, index)))


def by_length(rows: Rows, batch_size: int) -> Iterator[np.ndarray]:
    """Every row's number once, in batches of similar length, so that attention sees little padding."""
    order = np.argsort(rows["token_ids"].row_lengths().numpy(), kind="stable")
    return (order[start : start + batch_size] for start in range(0, len(order), batch_size))
