"""One vector for each text, from the last layer."""

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.inputs.batching import pad
from bert_zoo.text.template import Rows


def embeddings(backbone: Backbone, pooling: str, rows: Rows) -> tf.Tensor:
    """Float32 [B, N]: the first token's state for `cls`, else the mean over all tokens, special ones too."""
    batch = pad(rows)
    if pooling == "cls":
        first = tf.zeros_like(batch["token_ids"][:, :1])
        return tf.cast(backbone.read(batch, first, backbone.dropout(False))[:, 0], tf.float32)
    states = tf.cast(backbone.layer_outputs(batch)[-1], tf.float32)
    return tf.reduce_sum(states, axis=1) / tf.cast(rows["token_ids"].row_lengths(), tf.float32)[:, None]
