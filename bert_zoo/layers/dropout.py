"""Dropout that differs between replicas and resumes exactly."""

import functools

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.layers import compat
from bert_zoo.layers.custom_gradients import WithGradient, call_with_gradient, once_ready

# Random numbers are most of dropout's cost, so one draw of 16 bits decides a run of eight values.
_RUN_LENGTH = 8
_POSSIBLE_DRAWS = 2**16
# Outside these rates, 16 bits cannot give every place in a run its rate to within 1%.
_LOWEST_RATE, _HIGHEST_RATE = 0.02, 0.98
_HASH_MULTIPLIERS = (0x7FEB352D, 0x846CA68B)  # of Wellons's `lowbias32`


class Dropout:
    """The dropout of one forward pass. Each call, `drop(values, rate)`, draws a new mask from the pass's one seed.

    Keras's own layer draws the same mask on every replica, and keeps a seed state for each use.

    Args:
        generator: Gives the seed. With None, as in inference, values pass through unchanged.
    """

    def __init__(self, generator: keras.random.SeedGenerator | None) -> None:
        self._seed = None if generator is None else replica_seed(generator)
        self._uses = 0
        self._tables: dict[tuple[float, tf.DType], tf.Tensor] = {}

    def __call__(self, values: tf.Tensor, rate: float) -> tf.Tensor:
        if self._seed is None or rate == 0:
            return values
        self._uses += 1
        if compat.under_xla():
            return _drop_by_hash(values, rate, self._seed, self._uses)
        seed = tf.random.fold_in(self._seed, self._uses)
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            return tf.nn.experimental.stateless_dropout(values, rate, seed)
        return _drop_in_runs(values, self._table(rate, values.dtype), seed)

    def _table(self, rate: float, dtype: tf.DType) -> tf.Tensor:
        """For each possible draw, the factors of a run of values: 0 where dropped, and 1 / (1 - rate) where kept."""
        if (rate, dtype) not in self._tables:
            patterns, pattern_of_draw = run_patterns(rate)
            self._tables[rate, dtype] = tf.gather(tf.constant(patterns / (1 - rate), dtype), pattern_of_draw)
        return self._tables[rate, dtype]


def _drop_by_hash(values: tf.Tensor, rate: float, seed: tf.Tensor, use: int) -> tf.Tensor:
    """Drops a value if the hash of its position is low. `use` counts the masks that have been drawn from `seed` [2].

    XLA merges this arithmetic into the kernel that reads the values, so the mask costs no pass over memory.
    """
    first_key, second_key = tf.unstack(tf.bitcast(seed, tf.uint32))
    positions = _hash(first_key + use, second_key)  # where this mask's numbering starts
    # One range over all values would be stored in the program as a constant, so each axis has its own.
    sizes = tf.shape(values)
    for axis in range(values.shape.rank):
        offsets = tf.range(sizes[axis]) * tf.reduce_prod(sizes[axis + 1 :])
        positions = positions[..., None] + tf.bitcast(offsets, tf.uint32)
    is_kept = _hash(positions, _hash(second_key + use, first_key)) >= tf.constant(int(rate * 2**32), tf.uint32)
    return values * (tf.cast(is_kept, values.dtype) * (1 / (1 - rate)))


def _hash(numbers: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    """Scrambles uint32 numbers one to one, in a way that depends on the `key`."""
    first, second = (tf.constant(multiplier, tf.uint32) for multiplier in _HASH_MULTIPLIERS)
    numbers = (numbers ^ tf.bitwise.right_shift(numbers, 16)) * first
    numbers = (numbers ^ tf.bitwise.right_shift(numbers, 15) ^ key) * second
    return numbers ^ tf.bitwise.right_shift(numbers, 16)


def _drop_in_runs(values: tf.Tensor, table: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Multiplies each run of values by a random row of `table`. The backward pass stores the draws, not the mask."""
    word_count = tf.size(values) // (2 * _RUN_LENGTH) + 1  # a word of 32 bits holds two draws
    words = tf.random.stateless_uniform([word_count], seed, minval=None, maxval=None, dtype=tf.int32)
    draws = tf.cast(tf.bitcast(words, tf.uint16), tf.int32)

    def masked(values: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        factors = tf.reshape(tf.gather(table, draws), [-1])[: tf.size(values)]
        return values * tf.reshape(factors, tf.shape(values))

    def forward(values: tf.Tensor) -> WithGradient:
        return masked(values, draws), lambda upstream: masked(upstream, once_ready(upstream, draws))

    return call_with_gradient(forward, values)


@functools.cache
def run_patterns(rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Shares out the possible draws among the patterns of a run, in proportion to each pattern's probability.

    Returns:
        Every pattern, [256, 8], with 1 where a value is kept; and the index of the pattern for each draw, [65536].
    """
    patterns = (np.arange(2**_RUN_LENGTH)[:, None] >> np.arange(_RUN_LENGTH)) & 1
    probabilities = np.where(patterns, 1 - rate, rate).prod(axis=1)
    quantiles = (np.arange(_POSSIBLE_DRAWS) + 0.5) / _POSSIBLE_DRAWS
    return patterns, np.searchsorted(np.cumsum(probabilities), quantiles).astype(np.int32)


def replica_seed(generator: keras.random.SeedGenerator) -> tf.Tensor:
    """The generator's next stateless seed, made different on each replica."""
    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.random.fold_in(tf.cast(generator.next(), tf.int32), replica)
