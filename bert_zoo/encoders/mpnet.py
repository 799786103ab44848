"""MPNet (Song et al. 2020): BERT with a learned bias on the attention scores for each range of distances."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.attention import Attention
from bert_zoo.layers.base import initializer
from bert_zoo.layers.packing import Queries
from bert_zoo.settings.encoder import EncoderConfig

_BUCKETS = 32
# Each direction has 16 buckets, and these are the least distances in them. The first eight hold one distance each.
# The rest grow by a factor of the square root of 2, as in T5, and the last has no end.
_BUCKET_STARTS = (0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91)
_FARTHEST = _BUCKET_STARTS[-1]


class MPNet(Variant):
    """All blocks share one table of biases, with a row for each bucket of distances and a column for each head."""

    # Every block reads the table, so its gradient would need a backward pass through the frozen ones.
    frozen_with_lower_blocks = True

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        shape = (_BUCKETS, config.num_attention_heads)
        self.relative_bias = self.add_weight(shape, initializer(config), name="relative_bias", autocast=False)

    def attention(self, index: int) -> keras.layers.Layer:
        return BiasedAttention(self.config, self.position_bias)

    def position_bias(self, queries: Queries) -> tf.Tensor:
        """The bias of each head for each query and key, in float32, [B or 1, H, P, L]."""
        clipped = tf.clip_by_value(queries.distances(), -_FARTHEST, _FARTHEST)
        buckets = tf.gather(_bucket_of_each_distance(), clipped + _FARTHEST)
        by_pair = tf.gather(tf.cast(self.relative_bias.value, tf.float32), buckets)  # [B or 1, P, L, H]
        return tf.transpose(by_pair, [0, 3, 1, 2])


def _bucket_of_each_distance() -> np.ndarray:
    """For distances from -_FARTHEST to _FARTHEST. Keys after the query take the second half of the buckets."""
    distances = np.arange(-_FARTHEST, _FARTHEST + 1)
    within_direction = np.searchsorted(_BUCKET_STARTS, np.abs(distances), side="right") - 1
    return np.where(distances > 0, within_direction + _BUCKETS // 2, within_direction).astype(np.int32)


class BiasedAttention(Attention):
    """Attention that adds `position_bias(queries)` to its scores. The bias is worked out once for all blocks."""

    def __init__(self, config: EncoderConfig, position_bias: Callable[[Queries], tf.Tensor]) -> None:
        super().__init__(config)
        self._position_bias = position_bias

    def score_bias(self, queries: Queries) -> tf.Tensor:
        padding_bias = super().score_bias(queries)
        return queries.shared("position bias", lambda: padding_bias + self._position_bias(queries))
