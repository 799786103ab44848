"""Moves between a padded batch, [B, L, N], and the matrix of its real tokens, [T, N].

Shapes in the layers and encoders use these letters: B examples of padded length L, T real tokens in all, hidden size
N, feed-forward size I, and H heads of size d. A block computes outputs at P positions of each example, R in all.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import tensorflow as tf

from bert_zoo.layers import compat
from bert_zoo.layers.custom_gradients import linear_map

Value = TypeVar("Value")


class _HeadIndices(NamedTuple):
    """Where each head's vector of each token lies, in the two layouts. One gather then also transposes."""

    in_packed: tf.Tensor  # [B, H, L]: its row in the packed states seen as [T * H, d], or T * H at padding
    in_padded: tf.Tensor  # [T, H]: its row in the padded heads seen as [B * H * L, d]


class Packing:
    """Where the real tokens of a batch are.

    Token-wise layers work on the packed matrix, so padding costs them nothing. XLA needs shapes that do not
    depend on the data, so under it (and on a TPU) the matrix has a fixed number of rows. Those that the real tokens
    leave over stand for positions of padding, and nothing reads them.

    Args:
        mask: [B, L], true or 1 at real tokens.
        capacity: Under XLA, the number of rows, which the real tokens must not exceed. By default it is B * L.

    Attributes:
        static: Whether the matrix has a fixed number of rows.
        capacity: As above.
        coordinates: [T, 2], the example and the position of each row.
        rows: [B, L], the row of each real token. It is T at padding, unless the packing is static.
    """

    def __init__(self, mask: tf.Tensor, capacity: int | None = None) -> None:
        self.mask = tf.cast(mask, tf.bool)
        self.batch, self.length = tf.unstack(tf.shape(self.mask), 2)
        self.static = compat.under_xla()
        self.capacity = capacity
        if self.static:
            rows = tf.range(self.batch * self.length) if capacity is None else _real_ones_first(self.mask)
            index = rows if capacity is None else tf.math.invert_permutation(rows)[:capacity]
            self.coordinates = tf.stack([index // self.length, index % self.length], axis=1)
            self.rows = tf.reshape(tf.minimum(rows, tf.size(index) - 1), tf.shape(self.mask))
        else:
            self.coordinates = tf.cast(tf.where(self.mask), tf.int32)
            tokens_so_far = tf.cumsum(tf.cast(tf.reshape(self.mask, [-1]), tf.int32))
            self.rows = tf.where(self.mask, tf.reshape(tokens_so_far - 1, tf.shape(self.mask)), tokens_so_far[-1])
        self._head_indices: dict[int, _HeadIndices] = {}

    def lengths(self) -> tf.Tensor:
        """The number of real tokens in each example, [B]."""
        return tf.reduce_sum(tf.cast(self.mask, tf.int32), axis=1)

    def pack(self, padded: tf.Tensor) -> tf.Tensor:
        """[B, L, ...] to [T, ...]."""
        if self.static and self.capacity is None:
            return tf.reshape(padded, [-1, *padded.shape[2:]])
        if self.static and padded.shape.rank == 3:
            return linear_map(padded, self._pack_to_capacity, self._unpack_from_capacity)
        return tf.gather_nd(padded, self.coordinates)

    def unpack(self, packed: tf.Tensor) -> tf.Tensor:
        """[T, N] to [B, L, N], with zeros at padding."""
        if self.static and self.capacity is None:
            return self._zero_at_padding(tf.reshape(packed, [self.batch, self.length, packed.shape[-1]]))
        if self.static:
            return linear_map(packed, self._unpack_from_capacity, self._pack_to_capacity)
        return linear_map(packed, lambda packed: _gather_or_zero(packed, self.rows), self.pack)

    def split_heads(self, packed: tf.Tensor, heads: int) -> tf.Tensor:
        """[T, H * d] to [B, H, L, d], with zeros at padding."""
        head_size = packed.shape[1] // heads
        if self.static:
            by_position = tf.reshape(self.unpack(packed), [self.batch, self.length, heads, head_size])
            return tf.transpose(by_position, [0, 2, 1, 3])
        return linear_map(
            packed,
            forward=lambda packed: self._gather_padded_heads(packed, heads, head_size),
            adjoint=lambda padded: self._gather_packed_heads(padded, heads, head_size),
        )

    def join_heads(self, padded: tf.Tensor, heads: int, head_size: int) -> tf.Tensor:
        """[B, H, L, d] to [T, H * d]."""
        if self.static:
            by_position = tf.transpose(padded, [0, 2, 1, 3])
            return self.pack(tf.reshape(by_position, [self.batch, self.length, heads * head_size]))
        return linear_map(
            padded,
            forward=lambda padded: self._gather_packed_heads(padded, heads, head_size),
            adjoint=lambda packed: self._gather_padded_heads(packed, heads, head_size),
        )

    def _pack_to_capacity(self, padded: tf.Tensor) -> tf.Tensor:
        return tf.gather_nd(self._zero_at_padding(padded), self.coordinates)

    def _unpack_from_capacity(self, packed: tf.Tensor) -> tf.Tensor:
        return self._zero_at_padding(tf.gather(packed, self.rows))

    def _zero_at_padding(self, padded: tf.Tensor) -> tf.Tensor:
        return tf.where(self.mask[..., None], padded, tf.zeros([], padded.dtype))

    def _gather_padded_heads(self, packed: tf.Tensor, heads: int, head_size: int) -> tf.Tensor:
        return _gather_or_zero(tf.reshape(packed, [-1, head_size]), self._indices_for(heads).in_packed)

    def _gather_packed_heads(self, padded: tf.Tensor, heads: int, head_size: int) -> tf.Tensor:
        by_token = tf.gather(tf.reshape(padded, [-1, head_size]), self._indices_for(heads).in_padded)
        return tf.reshape(by_token, [-1, heads * head_size])

    def _indices_for(self, heads: int) -> _HeadIndices:
        if heads not in self._head_indices:
            head = tf.range(heads)
            example, position = tf.unstack(self.coordinates[..., None], 2, axis=1)  # each [T, 1]
            zero_row = tf.size(example) * heads
            self._head_indices[heads] = _HeadIndices(
                in_packed=tf.minimum(self.rows[:, None] * heads + head[:, None], zero_row),
                in_padded=(example * heads + head) * self.length + position,
            )
        return self._head_indices[heads]


def _real_ones_first(mask: tf.Tensor) -> tf.Tensor:
    """Numbers the positions of a mask [B, L]: first the real tokens in order, and then the padding. Gives [B * L]."""
    is_real = tf.reshape(mask, [-1])
    real_so_far = tf.cumsum(tf.cast(is_real, tf.int32))
    padding_before = tf.range(tf.size(is_real)) - real_so_far
    return tf.where(is_real, real_so_far - 1, real_so_far[-1] + padding_before)


def _gather_or_zero(matrix: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """Gathers rows of a matrix. The index just past its last row gives zeros."""
    zero_row = tf.zeros([1, matrix.shape[1]], matrix.dtype)
    return tf.gather(tf.concat([matrix, zero_row], axis=0), index)


class Queries:
    """The tokens for which a block computes outputs.

    That is every token in most blocks. In the last block, it is only the tokens that a head will read.

    Args:
        keys: The packing of all tokens, to which the queries attend.
        positions: [B, P], the queries' positions. By default every real token is a query.
        wanted: The packing of those entries of `positions` that are not padding. By default all are wanted.

    Attributes:
        packing: The packing of the queries themselves, between [B, P, N] and [R, N].
        positions: [B, P], or [1, L] if every token is a query.
        coordinates: [R, 2], the example and the position of each query.
        everywhere: Whether every token is a query.
        single: Whether each example has exactly one query.
    """

    def __init__(self, keys: Packing, positions: tf.Tensor | None = None, wanted: Packing | None = None) -> None:
        self.keys = keys
        self.everywhere = positions is None
        self.single = positions is not None and positions.shape[1] == 1 and wanted is None
        if positions is None:
            self.packing = keys
            self.positions = tf.range(keys.length)[None]
            self.coordinates = keys.coordinates
        else:
            self.packing = wanted or Packing(tf.ones_like(positions))
            self.positions = positions
            self.coordinates = tf.stack([self.packing.coordinates[:, 0], self.packing.pack(positions)], axis=1)
        self._shared: dict[Hashable, Any] = {}

    def take(self, packed: tf.Tensor) -> tf.Tensor:
        """The queries' rows, [R, N], of all tokens' states, [T, N]."""
        if self.everywhere:
            return packed
        return tf.gather_nd(self.keys.unpack(packed), self.coordinates)

    def distances(self) -> tf.Tensor:
        """Each key's position minus each query's, [B or 1, P, L]."""
        return tf.range(self.keys.length) - self.positions[..., None]

    def shared(self, name: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, run once in a forward pass for all the blocks that have these queries and ask by this name."""
        if name not in self._shared:
            self._shared[name] = compute()
        return self._shared[name]
