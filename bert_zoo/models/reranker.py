"""A cross-encoder in training, which learns the order of a query's passages."""

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.models import choice
from bert_zoo.models.base import Logs, cross_entropy
from bert_zoo.models.classifier import Classifier


class Reranker(Classifier):
    """Takes the softmax over K pairs of one query, of which the first has the most relevant passage.

    A training batch has the backbone's inputs [B, K, L], where a missing pair is all padding. Only the differences
    between scores count, so a published head is not pulled to a new scale. It is stored as a plain `Classifier`.
    """

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone, classes=0)

    def objective(self, batch: Batch) -> Logs:
        logits = choice.by_question(self(choice.by_choice(batch), training=True), batch)
        first = tf.zeros(tf.shape(logits)[:1], tf.int32)
        return {"loss": tf.reduce_sum(cross_entropy(first, logits) * batch["weights"])}
