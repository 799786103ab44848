"""Pre-training batches. Batch k depends only on the seed and k, and is reached without reading those before it.

A corpus is read as an endless run of records: its blocks, in a new order each epoch. That run is cut into windows,
each of which holds the records of K steps. Row r of the batch owns the r-th stretch of K records in each window, and
takes them in a shuffled order, one a step. So a worker reads only the stretches that its own rows own, and the batches
are the same for any number of workers.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from bert_zoo.corpus.records import RecordRange, Records
from bert_zoo.formatting import masking
from bert_zoo.formatting.batching import permutation

WINDOW_RECORDS = 262_144  # over all workers together

_FEWEST_MIXED_STEPS = 200  # in a window of several corpora, so that their weights hold to 0.5%


class WorkerSlice(NamedTuple):
    """Which rows of each global batch a worker takes.

    Attributes:
        worker: This worker's number.
        workers: How many there are.
        multiple: Its number of rows must be a multiple of this, to divide among replicas and micro-batches.
    """

    worker: int = 0
    workers: int = 1
    multiple: int = 1


class Stream:
    """An endless stream of masked batches, which can start at any step.

    Args:
        corpora: Sets of records of one form.
        batch_size: The rows of a global batch.
        mask_rate: The share of tokens to predict, for records that are not masked already.
        seed: Fixes the order and the masks.
        shuffle: Whether to shuffle. Otherwise the records come in the order of their files.
        weights: Each corpus's share of the examples. With none, the corpora are read as one.

    Attributes:
        counts: How many records of each corpus a row takes in a window.
    """

    def __init__(
        self,
        corpora: Sequence[Records],
        batch_size: int,
        mask_rate: float,
        seed: int,
        shuffle: bool,
        weights: Sequence[float] = (),
    ) -> None:
        self._records = corpora[0]  # for its form and its tokenizer
        self._batch_size = batch_size
        self._mask_rate = mask_rate
        self._seed = seed
        self._shuffle = shuffle

        all_blocks = [block for corpus in corpora for block in corpus.train]
        steps = min(WINDOW_RECORDS, _count_records(all_blocks)) // batch_size
        if weights:
            steps = max(steps, _FEWEST_MIXED_STEPS)
            self._blocks_by_corpus = [corpus.train for corpus in corpora]
            self.counts = [max(1, round(steps * weight / sum(weights))) for weight in weights]
        else:
            self._blocks_by_corpus = [all_blocks]
            self.counts = [max(steps, 1)]
        self._window_steps = sum(self.counts)

    def __call__(self, first_step: int, worker_slice: WorkerSlice = WorkerSlice()) -> tf.data.Dataset:  # noqa: B008
        """One worker's rows of the batches that follow `first_step` finished steps."""
        rows = self._batch_size // worker_slice.workers
        first_row = worker_slice.worker * rows
        if self._shuffle:
            first_window, steps_into_it = divmod(first_step, self._window_steps)
            windows = _count_from(first_window).flat_map(lambda number: self._window(number, first_row, rows))
            serialized = windows.skip(steps_into_it)
        else:  # every worker has to read all the records
            first_record = tf.constant(first_step * self._batch_size, tf.int64)
            global_batches = _read(self._blocks_from(0, first_record)).batch(self._batch_size)
            serialized = global_batches.map(lambda batch: batch[first_row : first_row + rows])
        numbered = serialized.enumerate(first_step)
        return _masked(numbered, self._records, self._mask_rate, self._seed, first_row, self._batch_size)

    def damaged(self, step: int) -> str:
        """Names a file that cannot be read, of those that the batches around this step come from."""
        first_step = step - step % self._window_steps if self._shuffle else step
        for corpus, count in enumerate(self.counts):
            records_in_a_window = self._batch_size * count
            first_record = first_step * records_in_a_window // self._window_steps
            records_left = 2 * records_in_a_window  # the pipeline may have read on into the next window
            blocks = self._blocks_from(corpus, tf.constant(first_record, tf.int64))
            for path, _, records in blocks.as_numpy_iterator():
                if not _is_readable(path):
                    return path.decode()
                records_left -= records
                if records_left <= 0:
                    break
        return "A shard of --data"

    def _window(self, number: tf.Tensor, first_row: int, rows: int) -> tf.data.Dataset:
        """The K batches of one window, each as the serialized records [rows] of one worker."""
        stretches = []
        for corpus, count in enumerate(self.counts):
            first_record = (number * self._batch_size + first_row) * count
            stretches.append(_read(self._blocks_from(corpus, first_record)).batch(rows * count).take(1))

        def by_step(*records_by_corpus: tf.Tensor) -> tf.Tensor:
            by_row = tf.concat([tf.reshape(records, [rows, -1]) for records in records_by_corpus], axis=1)  # [rows, K]
            key = tf.stack([tf.constant(~self._seed, tf.int64), number])  # not the masks' key
            uniform = tf.random.stateless_uniform([self._batch_size, self._window_steps], key)
            order = tf.argsort(uniform[first_row : first_row + rows], stable=True)
            return tf.transpose(tf.gather(by_row, order, batch_dims=1))  # [K, rows]

        return tf.data.Dataset.zip(*stretches).map(by_step).unbatch()

    def _blocks_from(self, corpus: int, first_record: tf.Tensor) -> tf.data.Dataset:
        """A corpus's endless blocks from a record of its endless run on, each as its path, start and count."""
        blocks = self._blocks_by_corpus[corpus]
        paths, starts, counts = _as_tensors(blocks)
        epoch_records = _count_records(blocks)
        seed = self._seed + (corpus << 31)  # seeds are below 2**31, so each corpus gets one of its own

        def blocks_of_epoch(epoch: tf.Tensor) -> tf.data.Dataset:
            order = permutation(len(blocks), seed, epoch) if self._shuffle else tf.range(len(blocks))
            sizes = tf.gather(counts, order)
            positions = epoch * epoch_records + tf.cumsum(sizes, exclusive=True)  # in the endless run
            skipped = tf.clip_by_value(first_record - positions, 0, sizes)
            columns = tf.gather(paths, order), tf.gather(starts, order) + skipped, sizes - skipped
            return tf.data.Dataset.from_tensor_slices(tuple(column[skipped < sizes] for column in columns))

        return _count_from(first_record // epoch_records).flat_map(blocks_of_epoch)


@tf.autograph.experimental.do_not_convert
def evaluation_batches(
    records: Records, blocks: Sequence[RecordRange], batch_size: int, mask_rate: float, limit: int, pieces: int
) -> tf.data.Dataset:
    """Batches to evaluate on, which are the same, with the same masks, in every run.

    Args:
        records: The set that the blocks belong to.
        blocks: The records to take them from. If there are too many, an equal number is taken from each block.
        batch_size: The rows of a global batch.
        mask_rate: The share of tokens to predict.
        limit: The most global batches.
        pieces: Into how many pieces each batch is cut, since one device need not have room for a global batch.
    """
    wanted_records = limit * batch_size
    if _count_records(blocks) > wanted_records:
        from_each = math.ceil(wanted_records / len(blocks))
        blocks = [block._replace(records=min(block.records, from_each)) for block in blocks]
    serialized = _read(tf.data.Dataset.from_tensor_slices(_as_tensors(blocks))).batch(batch_size).take(limit)
    batches = _masked(serialized.enumerate(), records, mask_rate, seed=0, first_row=0, batch_size=batch_size)
    return batches.flat_map(lambda batch: tf.data.Dataset.from_tensor_slices(batch).batch(batch_size // pieces))


def _count_records(blocks: Sequence[RecordRange]) -> int:
    return sum(block.records for block in blocks)


def _count_from(start: int | tf.Tensor) -> tf.data.Dataset:
    """`Dataset.counter` gives the same numbers, but leaves a graph in memory each time it is called."""
    return tf.data.Dataset.range(start, tf.int64.max)


def _as_tensors(blocks: Sequence[RecordRange]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The blocks' paths, starts and counts. They are made outside any graph, which would hold a copy of them."""
    paths, starts, counts = zip(*blocks, strict=True)
    with tf.init_scope():
        return tf.constant(paths), tf.constant(starts, tf.int64), tf.constant(counts, tf.int64)


def _read(blocks: tf.data.Dataset) -> tf.data.Dataset:
    return blocks.flat_map(lambda path, start, count: tf.data.TFRecordDataset(path).skip(start).take(count))


def _is_readable(path: bytes) -> bool:
    try:
        for _ in tf.data.TFRecordDataset(path).batch(4096):
            pass
    except (tf.errors.DataLossError, tf.errors.NotFoundError):
        return False
    return True


def _masked(
    numbered: tf.data.Dataset, records: Records, rate: float, seed: int, first_row: int, batch_size: int
) -> tf.data.Dataset:
    """Parses batches that come with their step numbers, and draws their masks unless the records hold some."""

    def prepare(step: tf.Tensor, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        batch = records.parse(serialized)
        if records.predictions is not None:
            return batch
        rows, width = tf.unstack(tf.shape(batch["token_ids"]), 2)
        # Drawn for the whole global batch, so that a row's mask does not depend on which worker has it.
        key = tf.stack([tf.constant(seed, tf.int64), step])
        uniform = tf.random.stateless_uniform([3, batch_size, records.max_length], key)
        uniform = uniform[:, first_row : first_row + rows, :width]
        return masking.mask_batch(batch, records.tokenizer, rate, records.max_length, uniform)

    return numbered.map(prepare)
