"""An encoder with only its masked-LM head, to ask what belongs at the masks of a text."""

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Rows
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.pretrainer import MaskedWordHead


class MaskFiller(HeadedModel):
    """It is never trained."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.masked_lm = MaskedWordHead(backbone.config)

    def log_probabilities(self, rows: Rows) -> tf.Tensor:
        """Each token's log-probability at each of the rows' `slots` [B, K]. Gives [B, K, vocabulary]."""
        states = self.backbone.states_at(batching.pad(rows), rows["slots"], self.backbone.dropout(False))
        logits = self.masked_lm(tf.reshape(states, [-1, states.shape[-1]]), self.backbone.embeddings.words)
        return tf.reshape(tf.nn.log_softmax(logits), [-1, rows["slots"].shape[1], logits.shape[-1]])
