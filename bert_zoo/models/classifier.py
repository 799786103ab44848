"""Classification or regression on the pooled output."""

import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting.batching import pad
from bert_zoo.formatting.template import Rows
from bert_zoo.layers.base import dense
from bert_zoo.models import windows
from bert_zoo.models.base import HeadedModel, Logs, cross_entropy, loss_weights

_LEAST_SLOPE = 0.25  # in standard deviations of the targets, for one of the head's outputs


class Classifier(HeadedModel):
    """One dense layer on the backbone's pooled output, trained by cross-entropy or by squared error.

    A training batch has the backbone's inputs and `labels` [B], and may have `weights` [B].

    Args:
        backbone: The encoder. Its config says how tokens are pooled, and gives the dropout rate.
        classes: The number of classes, or 0 for a regression, which gives one score.
        drop_first: Whether there is dropout before the pooler too, as in RoBERTa's head.
        window: The formatter's `window`. Of each pooled value, the head reads the largest in any window of a row, so
            that one passage can decide for a whole document.
    """

    def __init__(self, backbone: Backbone, classes: int, drop_first: bool = False, window: int | None = None) -> None:
        super().__init__(backbone)
        config = backbone.config
        self.classes = classes
        self.drop_first = drop_first
        self.window = window
        self.dropout_rate = config.classifier_dropout_prob
        self.head = dense(config, config.hidden_size, classes or 1, "classifier", use_bias=True)

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """A padded batch to float32 logits [B, classes], or scores [B, 1]."""
        drop = self.backbone.dropout(training)

        def pooled_output(inputs: Batch) -> tf.Tensor:
            states = self.backbone.summary_state(inputs, drop)
            if self.drop_first:
                states = drop(states, self.dropout_rate)
            return self.backbone.pool(states)

        pooled = windows.pooled(pooled_output, batch, self.window, "max")
        return tf.cast(self.head(drop(pooled, self.dropout_rate)), tf.float32)

    def logits(self, rows: Rows) -> tf.Tensor:
        """Ragged rows to float32 logits [B, classes], or scores [B, 1]."""
        return self.infer(pad(rows))

    def add_loss_weights(self, batch: Batch) -> Batch:
        return {**batch, "weights": loss_weights(batch, batch.get("weights"))}

    def objective(self, batch: Batch) -> Logs:
        outputs, labels = self(batch, training=True), batch["labels"]
        losses = cross_entropy(labels, outputs) if self.classes else (outputs[:, 0] - labels) ** 2
        return {"loss": tf.reduce_sum(losses * batch["weights"])}


class MultiLabel(Classifier):
    """A classifier with a yes or no for each class. A batch's `labels` and `weights` are [B, classes]."""

    def add_loss_weights(self, batch: Batch) -> Batch:
        equal_weights = tf.ones_like(batch["labels"], tf.float32)
        return super().add_loss_weights({"weights": equal_weights, **batch})

    def objective(self, batch: Batch) -> Logs:
        labels = tf.cast(batch["labels"], tf.float32)
        losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, self(batch, training=True))
        return {"loss": tf.reduce_sum(losses * batch["weights"])}


class Standardised(Classifier):
    """A regression that trains on standardised scores, so that one learning rate suits scores of any size.

    Args:
        backbone: The encoder.
        mean: The mean of the training scores.
        spread: Their standard deviation.
        window: As for `Classifier`.
    """

    def __init__(self, backbone: Backbone, mean: float, spread: float, window: int | None = None) -> None:
        super().__init__(backbone, classes=0, window=window)
        self._mean = mean
        self._spread = spread

    def logits(self, rows: Rows) -> tf.Tensor:
        """Ragged rows to scores [B, 1], in the units of the training file."""
        return super().logits(rows) * self._spread + self._mean

    def objective(self, batch: Batch) -> Logs:
        return super().objective({**batch, "labels": (batch["labels"] - self._mean) / self._spread})

    def fit_scale(self, outputs: np.ndarray, targets: np.ndarray) -> None:
        """Scales and shifts the head by least squares, but never so that its order of the rows is lost.

        Args:
            outputs: What the head now gives for some training rows, [rows].
            targets: Their scores, in the units of the training file, [rows].
        """
        standardised = (targets - self._mean) / self._spread
        spread = outputs.std() or 1.0
        slope = max(np.mean((outputs - outputs.mean()) / spread * standardised), _LEAST_SLOPE) / spread
        self.head.kernel.assign(self.head.kernel * slope)
        self.head.bias.assign((self.head.bias - outputs.mean()) * slope + standardised.mean())

    def finish(self) -> None:
        """Moves the mean and the spread into the head's weights, so that what is stored is a plain `Classifier`."""
        self.head.kernel.assign(self.head.kernel * self._spread)
        self.head.bias.assign(self.head.bias * self._spread + self._mean)
