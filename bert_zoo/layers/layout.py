"""Moves between a padded batch, [B, L, N], and the matrix of its real tokens, [T, N]."""

import tensorflow as tf


class Layout:
    """Where the real tokens of a batch are.

    Token-wise layers work on the packed matrix, so padding costs them nothing. XLA needs shapes that do not
    depend on the data, so under it (and on a TPU) the matrix keeps a row for every position: T = B * L.
    """

    def __init__(self, mask: tf.Tensor) -> None:
        self.mask = tf.cast(mask, tf.bool)  # [B, L]
        self.batch, self.length = tf.unstack(tf.shape(self.mask), 2)
        self._static = tf.__internal__.get_enclosing_xla_context() is not None
        if self._static:
            index = tf.range(self.batch * self.length)
            self.coordinates = tf.stack([index // self.length, index % self.length], axis=1)
        else:
            self.coordinates = tf.cast(tf.where(self.mask), tf.int32)  # [T, 2]: example and position

    def pack(self, padded: tf.Tensor) -> tf.Tensor:
        """[B, L, ...] to [T, ...]."""
        if self._static:
            return tf.reshape(padded, [-1, *padded.shape[2:]])
        return tf.gather_nd(padded, self.coordinates)

    def unpack(self, packed: tf.Tensor) -> tf.Tensor:
        """[T, N] to [B, L, N], with zeros at padding."""
        shape = [self.batch, self.length, packed.shape[-1]]
        if self._static:
            return tf.where(self.mask[..., None], tf.reshape(packed, shape), tf.zeros([], packed.dtype))
        return tf.scatter_nd(self.coordinates, packed, shape)


class Queries:
    """The tokens for which a block computes outputs: all of `keys`, or the `wanted` of `positions` [B, P]."""

    def __init__(self, keys: Layout, positions: tf.Tensor | None = None, wanted: tf.Tensor | None = None) -> None:
        self.keys = keys
        self._all = positions is None
        if positions is None:
            self.layout, self.positions = keys, tf.range(keys.length)[None]
            self.coordinates = keys.coordinates
        else:
            self.layout = Layout(tf.ones_like(positions) if wanted is None else wanted)
            self.positions = positions
            self.coordinates = tf.stack([self.layout.coordinates[:, 0], self.layout.pack(positions)], axis=1)

    def take(self, packed: tf.Tensor) -> tf.Tensor:
        """The queries' rows, [R, N], of the keys' matrix, [T, N]."""
        return packed if self._all else tf.gather_nd(self.keys.unpack(packed), self.coordinates)
