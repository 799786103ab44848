"""Cuts long examples into chunks, so that local attention costs time in proportion to their length."""

import tensorflow as tf

from bert_zoo.layers.custom_gradients import linear_map
from bert_zoo.layers.packing import Packing, Queries

# A chunk's queries score three times their reach in keys. A batch is cut only if it is longer than this many reaches.
_WHOLE_UP_TO = 4


class Chunks:
    """A batch seen as many short examples, for attention in which a token sees only its neighbours.

    Each chunk holds `reach` queries. Its keys are those tokens, with a margin of `reach` more on either side. A short
    batch is left whole, as one chunk for each example with no margin. The queries keep their packed order.

    Args:
        packing: The packing of the whole examples. It must not be static.
        reach: How many tokens on either side a query may see.

    Attributes:
        queries: The chunks' queries, whose keys are the rows that `with_margins` gives.
    """

    def __init__(self, packing: Packing, reach: int) -> None:
        is_long = packing.length > _WHOLE_UP_TO * reach
        size = tf.where(is_long, reach, tf.maximum(packing.length, 1))
        margin = tf.where(is_long, reach, 0)
        count = (packing.length + size - 1) // size
        filler = count * size - packing.length
        window = size + 2 * margin
        # Where each chunk's keys lie in an example that has a margin of padding before it, [count, window].
        key_positions = tf.range(count)[:, None] * size + tf.range(window)

        def by_chunk(by_position: tf.Tensor) -> tf.Tensor:
            """[B, L] to the entries for each chunk's keys, [B * count, window]."""
            padded = tf.pad(by_position, [[0, 0], [margin, filler + margin]])
            return tf.reshape(tf.gather(padded, key_positions, axis=1), [-1, window])

        keys = Packing(by_chunk(packing.mask))
        is_query = keys.mask[:, margin : margin + size]
        query_positions = tf.broadcast_to(margin + tf.range(size), tf.shape(is_query))
        self.queries = Queries(keys, query_positions, Packing(is_query))
        self._key_rows = keys.pack(by_chunk(packing.rows))
        self._token_count = tf.shape(packing.coordinates)[0]

    def with_margins(self, packed: tf.Tensor) -> tf.Tensor:
        """The tokens' rows [T, N], each repeated for every chunk in which it is a key."""
        return linear_map(
            packed,
            forward=lambda rows: tf.gather(rows, self._key_rows),
            adjoint=lambda repeated: tf.math.unsorted_segment_sum(repeated, self._key_rows, self._token_count),
        )
