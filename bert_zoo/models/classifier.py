"""Classification on the pooled output."""

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.inputs.batching import pad
from bert_zoo.layers.parts import dense
from bert_zoo.models.base import HeadedModel, Logs, cross_entropy, global_mean
from bert_zoo.text.template import Rows


class Classifier(HeadedModel):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__(backbone)
        self.head = dense(backbone.config, backbone.config.hidden_size, classes, "classifier")

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """Float32 logits [B, classes]."""
        drop = self.backbone.dropout(training)
        first = self.backbone.read(batch, tf.zeros_like(batch["token_ids"][:, :1]), drop)[:, 0]
        pooled = drop(self.backbone.pooler(first), self.backbone.config.hidden_dropout_prob)
        return tf.cast(self.head(pooled), tf.float32)

    def probabilities(self, rows: Rows) -> tf.Tensor:
        """Ragged rows to [B, classes]; evaluation, prediction and exports all call this."""
        return tf.nn.softmax(self(pad(rows)))

    def objective(self, batch: Batch) -> Logs:
        return {"loss": global_mean(cross_entropy(batch["labels"], self(batch, training=True)))}
