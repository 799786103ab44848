"""A classifier that learns from another model's logits, and not from labels."""

import tensorflow as tf

from bert_zoo.encoders.backbone import Batch
from bert_zoo.models.base import Logs
from bert_zoo.models.classifier import Classifier

# Softens both models' probabilities, so that the teacher's second and third choices also teach (Hinton et al. 2015).
_TEMPERATURE = 2.0


class Student(Classifier):
    """A batch's `labels` are the teacher's logits [B, classes]. It is stored as a plain `Classifier`."""

    def objective(self, batch: Batch) -> Logs:
        wanted = tf.nn.log_softmax(batch["labels"] / _TEMPERATURE)
        given = tf.nn.log_softmax(self(batch, training=True) / _TEMPERATURE)
        divergences = tf.reduce_sum(tf.exp(wanted) * (wanted - given), axis=1)
        # Softening shrinks the gradients by the square of the temperature.
        return {"loss": _TEMPERATURE**2 * tf.reduce_sum(divergences * batch["weights"])}
