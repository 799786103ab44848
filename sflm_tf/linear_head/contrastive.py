"""Tunes a sentence encoder so that the texts of a class lie close together, and apart from those of similar classes.

The loss is the supervised contrastive one (Khosla et al. 2020). docs/ablations.md has the evidence for the constants.
"""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from bert_zoo.devices import strategy as strategies
from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Rows
from bert_zoo.models.base import HeadedModel, Logs
from bert_zoo.training import loop
from bert_zoo.training.optimizer import Schedule
from sflm_tf.linear_head import discriminant
from sflm_tf.self_training.model import ADAM
from sflm_tf.settings import TrainSettings

_TRAINED_BLOCKS = 3
_LEARNING_RATE = 1e-4
_TEMPERATURE = 0.07
_CLASSES_IN_A_BATCH = 16
_CLASSES_IN_A_GROUP = 4  # one that is drawn at random, and those most like it
_ROWS_OF_A_CLASS = 4
_LEFT_OUT = -1e4  # a logit that softmax turns into 0


def tune(backbone: Backbone, rows: Rows, problem: discriminant.Problem, steps: int, settings: TrainSettings) -> None:
    """Trains the top blocks of `backbone` in place, on one device.

    Args:
        backbone: The sentence encoder.
        rows: The tokenized texts of `problem.known_rows()`, in that order.
        problem: Their classes, and the vectors that the encoder gives them now.
        steps: How many batches to train on.
        settings: Give the seed and the precision.
    """
    vectors, one_hot_classes = problem.known_rows()
    classes = one_hot_classes.argmax(axis=1)
    labelled_rows = {**rows, "labels": tf.constant(classes)}
    draws = draw_batches(vectors, classes, settings.seed)
    row_numbers = tf.data.Dataset.from_tensor_slices(np.array([next(draws) for _ in range(steps)]))
    batches = row_numbers.map(lambda numbers: batching.pad(batching.take(labelled_rows, numbers)))

    backbone.freeze_all_but_top(_TRAINED_BLOCKS)
    with strategies.precision(settings.precision):
        model = _ContrastiveModel(backbone)
    model.compile(ADAM(Schedule(_LEARNING_RATE, warmup=steps // 10, total=steps)))
    loop.train_in_memory(model, "Tuning the encoder", lambda *position: batches, steps)


def draw_batches(vectors: np.ndarray, classes: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yields batches of row numbers without end. Each has a few rows of several classes that are easy to confuse.

    Args:
        vectors: The rows' vectors, [rows, D].
        classes: The class of each row, [rows]. Every class has at least one.
        seed: Fixes the draws.
    """
    random = np.random.default_rng(seed)
    rows_by_class = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    groups = _groups_of_similar_classes(np.array([vectors[rows].mean(axis=0) for rows in rows_by_class]))
    while True:
        without_repeats = dict.fromkeys(random.permutation(groups).ravel())
        chosen_classes = list(without_repeats)[:_CLASSES_IN_A_BATCH]
        # A class with too few rows repeats them. Dropout makes the copies differ.
        yield np.concatenate(
            [np.resize(random.permutation(rows_by_class[label]), _ROWS_OF_A_CLASS) for label in chosen_classes]
        )


def _groups_of_similar_classes(class_means: np.ndarray) -> np.ndarray:
    """Takes each class's mean vector [C, D], and gives each class followed by its nearest others, [C, group]."""
    import sklearn.metrics.pairwise  # here, as it takes a second that other methods can save

    similarities = sklearn.metrics.pairwise.cosine_similarity(class_means - class_means.mean(axis=0))
    np.fill_diagonal(similarities, np.inf)
    return np.argsort(-similarities, axis=1)[:, :_CLASSES_IN_A_GROUP]


def loss(vectors: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    """The mean cross-entropy with which each row picks its classmates out of the batch's other rows.

    Args:
        vectors: [B, N].
        classes: [B]. Each class must have as many rows as any other, and at least two.
    """
    directions = tf.math.l2_normalize(tf.cast(vectors, tf.float32), axis=1)
    logits = tf.matmul(directions, directions, transpose_b=True) / _TEMPERATURE
    is_other_row = tf.eye(tf.shape(classes)[0]) == 0
    log_probabilities = tf.nn.log_softmax(tf.where(is_other_row, logits, _LEFT_OUT))
    is_classmate = tf.cast(is_other_row & (classes[:, None] == classes[None, :]), tf.float32)
    return -tf.reduce_sum(log_probabilities * is_classmate) / tf.reduce_sum(is_classmate)


class _ContrastiveModel(HeadedModel):
    """A backbone with no head. A batch has the backbone's inputs and `labels` [B]."""

    def add_loss_weights(self, batch: Batch) -> Batch:
        return batch  # the loss compares rows with each other, so a batch is never split

    def objective(self, batch: Batch) -> Logs:
        vectors = self.backbone.summary_state(batch, self.backbone.dropout(True))
        return {"loss": loss(vectors, batch["labels"])}
