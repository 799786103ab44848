"""Multiple choice: each choice is encoded apart and given one score."""

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting.batching import INPUTS, in_chunks
from bert_zoo.formatting.choices import ChoiceFormatter
from bert_zoo.formatting.template import Rows
from bert_zoo.models.base import Logs, cross_entropy
from bert_zoo.models.classifier import Classifier

_MISSING_CHOICE_LOGIT = -1e9


class ChoiceReader(Classifier):
    """Scores each of a question's K choices, and takes the softmax over them.

    A training batch has the backbone's inputs [B, K, L] and `labels` [B]. Where a question has fewer than K choices,
    the missing ones take no part. (CLUE's baseline fills them with a dummy choice instead.)

    Args:
        backbone: the encoder.
        formatter: turns a question into one input for each choice.
    """

    def __init__(self, backbone: Backbone, formatter: ChoiceFormatter) -> None:
        super().__init__(backbone, classes=0)
        self._formatter = formatter

    def objective(self, batch: Batch) -> Logs:
        logits = by_question(self(by_choice(batch), training=True), batch)
        return {"loss": tf.reduce_sum(cross_entropy(batch["labels"], logits) * batch["weights"])}

    def logits(self, rows: Rows) -> tf.Tensor:
        """Ragged rows to logits [B, K]."""
        batch = self._formatter.inputs(rows)
        # Only real choices are run. Beside a question with very many, a whole chunk could otherwise be padding.
        choices = by_choice(batch)
        is_choice = choices["padding_mask"][:, :1]
        real = tf.where(is_choice)[:, :1]
        scores = in_chunks(self.infer, {key: tf.gather_nd(values, real) for key, values in choices.items()})
        return by_question(tf.scatter_nd(real, scores, tf.shape(is_choice, tf.int64)), batch)


def by_choice(batch: Batch) -> Batch:
    """The backbone's inputs [B, K, L] as [B * K, L]."""
    length = tf.shape(batch["token_ids"])[2]
    return {key: tf.reshape(batch[key], [-1, length]) for key in INPUTS}


def by_question(scores: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Scores [B * K, 1] as logits [B, K]."""
    is_choice = batch["padding_mask"][:, :, 0]
    return tf.where(is_choice, tf.reshape(scores, tf.shape(is_choice)), _MISSING_CHOICE_LOGIT)
