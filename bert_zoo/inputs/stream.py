"""Pre-training batches. Batch k depends only on the seed and k, and is reached without reading those before."""

from collections.abc import Sequence

import tensorflow as tf

from bert_zoo.inputs.batching import permutation
from bert_zoo.inputs.records import BLOCK_RECORDS, Block, Records
from bert_zoo.text import masking

# Blocks are shuffled each epoch, and then this many at a time have their records shuffled together.
WINDOW_BLOCKS = 16


def training_batches(
    records: Records, batch_size: int, mask_rate: float, seed: int, shuffle: bool, first_step: int
) -> tf.data.Dataset:
    """Endless full batches, which run across the ends of epochs. Our shards are masked afresh each time."""
    blocks = records.train
    counts = tf.constant([block.records for block in blocks], tf.int64)
    windows = -(-len(blocks) // WINDOW_BLOCKS)

    def members(number: tf.Tensor) -> tf.Tensor:
        """The blocks of a window; windows are numbered on through the epochs."""
        order = permutation(len(blocks), seed, number // windows) if shuffle else tf.range(len(blocks))
        start = number % windows * WINDOW_BLOCKS
        return order[start : start + WINDOW_BLOCKS]

    def load(number: tf.Tensor) -> tf.data.Dataset:
        window = _read(blocks, members(number))
        if not shuffle:
            return window
        whole = window.batch(WINDOW_BLOCKS * BLOCK_RECORDS)
        return whole.map(lambda rows: tf.gather(rows, permutation(tf.size(rows), ~seed, number))).unbatch()

    epoch, offset = divmod(first_step * batch_size, int(tf.reduce_sum(counts)))
    number = epoch * windows
    while offset >= (size := int(tf.reduce_sum(tf.gather(counts, members(tf.constant(number, tf.int64)))))):
        number, offset = number + 1, offset - size
    serialized = tf.data.Dataset.counter(number).flat_map(load).skip(offset).batch(batch_size)
    return _masked(serialized.enumerate(first_step), records, mask_rate, seed)


def evaluation_batches(
    records: Records, blocks: Sequence[Block], batch_size: int, mask_rate: float, limit: int
) -> tf.data.Dataset:
    """At most `limit` batches, taken evenly from the first blocks and masked alike in every run."""
    share = -(-limit * batch_size // len(blocks))
    enough = sum(block.records for block in blocks) > limit * batch_size
    heads = [block._replace(records=min(block.records, share)) if enough else block for block in blocks]
    serialized = _read(heads, tf.range(len(heads))).batch(batch_size).take(limit)
    return _masked(serialized.enumerate(), records, mask_rate, seed=0)


def _read(blocks: Sequence[Block], chosen: tf.Tensor) -> tf.data.Dataset:
    paths, starts, counts = zip(*blocks, strict=True)
    columns = (tf.constant(paths), tf.constant(starts, tf.int64), tf.constant(counts, tf.int64))
    return tf.data.Dataset.from_tensor_slices(tuple(tf.gather(column, chosen) for column in columns)).flat_map(
        lambda path, start, count: tf.data.TFRecordDataset(path).skip(start).take(count)
    )


def _masked(numbered: tf.data.Dataset, records: Records, rate: float, seed: int) -> tf.data.Dataset:
    def prepare(step: tf.Tensor, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        batch = records.parse(serialized)
        if records.predictions is not None:
            return batch
        key = tf.stack([tf.constant(seed, tf.int64), step])
        return masking.mask_batch(batch, records.tokenizer, rate, records.max_length, key)

    return numbered.map(prepare)
