"""Rotary position encoding (Su et al. 2021)."""

import numpy as np
import tensorflow as tf

from bert_zoo.layers.custom_gradients import linear_map


class Rotation:
    """Turns each head's vector by angles that are proportional to its token's position.

    Features i and i + d / 2 of a head form a plane, which turns by position / theta ** (2i / d). The product of a
    query and a key then depends on their distance, but not on where they are.

    Args:
        positions: [T], the position of each packed token.
        heads: The number of heads, H.
        head_size: Their size, d, which must be even.
        theta: The base of the wavelengths.
        dtype: That of the vectors. The angles are always computed in float32.
    """

    def __init__(self, positions: tf.Tensor, heads: int, head_size: int, theta: float, dtype: str) -> None:
        self._half = head_size // 2
        frequencies = 1 / np.float32(theta) ** (np.arange(0, head_size, 2, dtype=np.float32) / head_size)
        angles = tf.cast(positions, tf.float32)[:, None] * frequencies  # [T, d / 2]
        cosines = tf.cast(tf.cos(angles), dtype)
        sines = tf.cast(tf.sin(angles), dtype)
        # Both have the vectors' full shape, [T, H * d], since products that broadcast are much slower on a CPU.
        self._cosines = tf.tile(cosines, [1, 2 * heads])
        self._signed_sines = tf.tile(tf.concat([-sines, sines], axis=1), [1, heads])

    def __call__(self, vectors: tf.Tensor) -> tf.Tensor:
        """[T, H * d] to [T, H * d]."""
        return linear_map(vectors, forward=self._turn, adjoint=self._turn_back)

    def _turn(self, vectors: tf.Tensor) -> tf.Tensor:
        return vectors * self._cosines + self._swap_halves(vectors) * self._signed_sines

    def _turn_back(self, vectors: tf.Tensor) -> tf.Tensor:
        return vectors * self._cosines - self._swap_halves(vectors) * self._signed_sines

    def _swap_halves(self, vectors: tf.Tensor) -> tf.Tensor:
        halves = tf.reshape(vectors, [-1, 2, self._half])
        return tf.reshape(tf.reverse(halves, axis=[1]), [-1, vectors.shape[1]])
