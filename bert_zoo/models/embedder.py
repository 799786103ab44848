"""One vector for each text, from the last layer."""

from collections.abc import Sequence

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch, mean_over_tokens
from bert_zoo.formatting.batching import pad
from bert_zoo.formatting.template import Formatter, Rows, Template
from bert_zoo.models import windows
from bert_zoo.tokenization.tokenizer import Tokenizer

_SIMILARITY_MAX_LENGTH = 256


def pooled_states(backbone: Backbone, rows: Rows, poolings: Sequence[str], window: int | None = None) -> tf.Tensor:
    """Pools the last layer's states over each row's tokens, the special ones too.

    Args:
        backbone: the encoder, of width N.
        rows: ragged `token_ids`, and perhaps `segment_ids`.
        poolings: one or more of sentence-transformers' names for a way of pooling, such as "cls" and "mean".
        window: the formatter's `window`. A row of several windows gets the mean of their vectors.

    Returns:
        Float32 [B, N * len(poolings)], the results side by side.
    """
    return windows.pooled(lambda batch: _pooled_batch(backbone, batch, poolings), pad(rows), window, "mean")


def _pooled_batch(backbone: Backbone, batch: Batch, poolings: Sequence[str]) -> tf.Tensor:
    if list(poolings) == ["cls"]:  # the last block then runs at one position only
        return tf.cast(backbone.first_token_state(batch, backbone.dropout(False)), tf.float32)
    states = tf.cast(backbone.layer_outputs(batch)[-1], tf.float32)
    return tf.concat([_pool(states, batch["padding_mask"], pooling) for pooling in poolings], axis=1)


def _pool(states: tf.Tensor, is_token: tf.Tensor, pooling: str) -> tf.Tensor:
    """States [B, L, N], which are zero at padding, to [B, N]."""
    token_counts = tf.reduce_sum(tf.cast(is_token, tf.float32), axis=1, keepdims=True)
    match pooling:
        case "cls":
            return states[:, 0]
        case "mean":
            return mean_over_tokens(states, is_token)
        case "mean_sqrt_len_tokens":
            return tf.reduce_sum(states, axis=1) / tf.sqrt(token_counts)
        case "max":
            return tf.reduce_max(tf.where(is_token[:, :, None], states, tf.float32.min), axis=1)
        case "weightedmean":
            weights = tf.cumsum(tf.ones_like(states[:, :, :1]), axis=1)  # 1 to L
            return tf.reduce_sum(states * weights, axis=1) / (token_counts * (token_counts + 1) / 2)
        case "lasttoken":
            return tf.gather(states, tf.cast(token_counts[:, 0], tf.int32) - 1, batch_dims=1)
    raise ValueError(f"Unknown pooling: {pooling}")


class SentenceEmbedder:
    """Mean embeddings of length 1, by which few-shot learning tells how alike texts are.

    Args:
        backbone: the encoder.
        tokenizer: its tokenizer.
        template: its plain template for one text.
    """

    def __init__(self, backbone: Backbone, tokenizer: Tokenizer, template: Template) -> None:
        self.backbone = backbone
        max_length = min(_SIMILARITY_MAX_LENGTH, backbone.config.max_position_embeddings)
        self.formatter = Formatter(tokenizer, template, max_length)

    def token_ids(self, texts: Sequence[tf.Tensor]) -> tf.RaggedTensor:
        """One or two string tensors [B] to ragged ids. A pair is joined by a space."""
        return self.formatter([tf.strings.join(list(texts), " ")])["token_ids"]

    def __call__(self, rows: Rows) -> tf.Tensor:
        """Ragged `token_ids` to vectors [B, N]."""
        return tf.math.l2_normalize(pooled_states(self.backbone, rows, ["mean"]), axis=1)
