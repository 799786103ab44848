"""Dropout that differs between replicas and resumes exactly."""

import keras
import tensorflow as tf


class Dropout:
    """Draws every mask of one forward pass from one seed; with no generator it changes nothing.

    Keras's own layer draws the same mask on every replica, and keeps a seed state for each use.
    """

    def __init__(self, generator: keras.random.SeedGenerator | None) -> None:
        self._seed = None if generator is None else replica_seed(generator)
        self._uses = 0

    def __call__(self, values: tf.Tensor, rate: float) -> tf.Tensor:
        if self._seed is None or rate == 0:
            return values
        self._uses += 1
        return tf.nn.experimental.stateless_dropout(values, rate, tf.random.fold_in(self._seed, self._uses))


def replica_seed(generator: keras.random.SeedGenerator) -> tf.Tensor:
    """The generator's next stateless seed, made different on each replica."""
    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.random.fold_in(tf.cast(generator.next(), tf.int32), replica)
