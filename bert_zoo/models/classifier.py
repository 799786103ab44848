"""Classification or regression on the pooled output."""

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.inputs.batching import pad
from bert_zoo.layers.parts import dense
from bert_zoo.models.base import HeadedModel, Logs, cross_entropy, global_mean
from bert_zoo.text.template import Rows


class Classifier(HeadedModel):
    """With no `classes` it gives one score. `drop_first` adds the dropout that RoBERTa's head has before pooling."""

    def __init__(self, backbone: Backbone, classes: int, drop_first: bool = False) -> None:
        super().__init__(backbone)
        self.classes, self.drop_first = classes, drop_first
        self.head = dense(backbone.config, backbone.config.hidden_size, classes or 1, "classifier")

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """Float32 logits [B, classes], or scores [B, 1]."""
        drop, rate = self.backbone.dropout(training), self.backbone.config.hidden_dropout_prob
        first = self.backbone.read(batch, tf.zeros_like(batch["token_ids"][:, :1]), drop)[:, 0]
        pooled = self.backbone.pooler(drop(first, rate) if self.drop_first else first)
        return tf.cast(self.head(drop(pooled, rate)), tf.float32)

    def answers(self, rows: Rows) -> tf.Tensor:
        """Ragged rows to probabilities or scores; evaluation, prediction and exports all call this."""
        outputs = self(pad(rows))
        return tf.nn.softmax(outputs) if self.classes else outputs

    def objective(self, batch: Batch) -> Logs:
        outputs, truth = self(batch, training=True), batch["labels"]
        return {"loss": global_mean(cross_entropy(truth, outputs) if self.classes else (outputs[:, 0] - truth) ** 2)}
