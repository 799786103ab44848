"""Tunes a sentence encoder so that the texts of a class lie close together, and apart from those of similar classes.

The loss is the supervised contrastive one (Khosla et al. 2020). docs/ablations.md has the evidence for the constants.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from bert_zoo.devices import strategy as strategies
from bert_zoo.encoders.backbone import Batch
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter
from bert_zoo.inputs.examples import Example
from bert_zoo.models.base import HeadedModel, Logs
from bert_zoo.settings.defaults import USUAL_LENGTH
from bert_zoo.training import loop
from bert_zoo.training.optimizer import Schedule
from sflm_tf.data import Data
from sflm_tf.defaults import FEW_CLASSES
from sflm_tf.linear_head import discriminant
from sflm_tf.linear_head.vectors import Encoder, names_as_rows
from sflm_tf.self_training import augment
from sflm_tf.self_training.model import ADAM
from sflm_tf.settings import TrainSettings

_TEMPERATURE = 0.07
_CLASSES_IN_A_GROUP = 4  # one that is drawn at random, and those most like it
_FEWEST_ROWS_OF_A_CLASS = 4
_FEWEST_ROWS_IN_A_BATCH = 16
_LEFT_OUT = -1e4  # a logit that softmax turns into 0
_NO_ROWS = np.zeros(0, int)


class _Recipe(NamedTuple):
    trained_blocks: int
    learning_rate: float
    classes_in_a_batch: int


def _recipe(class_count: int, block_count: int) -> _Recipe:
    """Many classes are topics or intents, which the top blocks already hold.

    Few are often something else, such as a sentiment or a kind of question, which the lower blocks must first pass on.
    """
    if class_count > FEW_CLASSES:
        return _Recipe(trained_blocks=3, learning_rate=1e-4, classes_in_a_batch=16)
    return _Recipe(trained_blocks=block_count - 1, learning_rate=4e-5, classes_in_a_batch=6)


class Tuner:
    """Trains the upper blocks of a sentence encoder in place, on one device.

    Args:
        encoder: The sentence encoder.
        data: The labelled rows, and the classes' names.
        problem: The vectors that the encoder gives those now.
        settings: Give the seed and the precision.
        pool_rows: The rows of the pool that follow the labelled ones in `problem`.
    """

    def __init__(
        self,
        encoder: Encoder,
        data: Data,
        problem: discriminant.Problem,
        settings: TrainSettings,
        pool_rows: Sequence[Example] = (),
    ) -> None:
        self._settings = settings
        self._recipe = _recipe(problem.class_count, len(encoder.backbone.blocks))
        self._vectors, one_hot_classes = problem.known_rows()
        self._classes = one_hot_classes.argmax(axis=1)
        whole = encoder.formatter
        self._token_ids = Formatter(whole.tokenizer, whole.template, whole.max_length).tokenize(
            batching.text_columns([*data.labelled_rows, *pool_rows, *names_as_rows(data)])
        )
        # A batch of this loss cannot be split, so its memory is bounded by reading only a span of each long text.
        self._formatter = Formatter(whole.tokenizer, whole.template, min(whole.max_length, USUAL_LENGTH))
        self._backbone = encoder.backbone
        self._backbone.freeze_all_but_top(self._recipe.trained_blocks)

    def steps_for(self, passes: int) -> int:
        """How many steps read about `passes` times as many rows as there are."""
        batch_size = len(next(self._draws(np.arange(len(self._classes)))))
        return math.ceil(passes * len(self._classes) / batch_size)

    def tune(self, title: str, steps: int, without: np.ndarray = _NO_ROWS) -> None:
        """Takes `steps` on all the rows but the labelled ones of the numbers `without`. `title` names the progress."""
        draws = self._draws(np.delete(np.arange(len(self._classes)), without))
        row_numbers = tf.data.Dataset.from_tensor_slices(np.array([next(draws) for _ in range(steps)]))
        batches = row_numbers.enumerate().map(self._batch)
        with strategies.precision(self._settings.precision):
            model = _ContrastiveModel(self._backbone)
        model.compile(ADAM(Schedule(self._recipe.learning_rate, warmup=steps // 10, total=steps)))
        loop.train_in_memory(model, title, lambda *position: batches, steps)

    def _draws(self, kept: np.ndarray) -> Iterator[np.ndarray]:
        """Endless batches of the row numbers in `kept`."""
        most_classes, seed = self._recipe.classes_in_a_batch, self._settings.seed
        return (kept[draw] for draw in draw_batches(self._vectors[kept], self._classes[kept], most_classes, seed))

    def _batch(self, step: tf.Tensor, numbers: tf.Tensor) -> Batch:
        """The rows of these `numbers` [B]. A long text gives another span at each step, so all of it is learned."""
        texts = [tf.gather(token_ids, numbers) for token_ids in self._token_ids]
        kept_lengths = self._formatter.kept_lengths([text.row_lengths() for text in texts])
        seed = tf.stack([self._settings.seed, step])
        spans = [augment.random_spans(text, lengths, seed) for text, lengths in zip(texts, kept_lengths, strict=True)]
        return batching.pad(self._formatter.assemble(spans) | {"labels": tf.gather(self._classes, numbers)})

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        """After this block, the encoder has the weights that it had before."""
        earlier = [(weight, weight.numpy()) for weight in self._backbone.trainable_weights]
        yield
        for weight, values in earlier:
            weight.assign(values)


def draw_batches(vectors: np.ndarray, classes: np.ndarray, most_classes: int, seed: int) -> Iterator[np.ndarray]:
    """Yields batches of row numbers without end. Each has a few rows of several classes that are easy to confuse.

    Args:
        vectors: The rows' vectors, [rows, D].
        classes: The class of each row, [rows]. Every class has at least one.
        most_classes: How many a batch may have.
        seed: Fixes the draws.
    """
    random = np.random.default_rng(seed)
    rows_by_class = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    rows_of_a_class = max(_FEWEST_ROWS_OF_A_CLASS, _FEWEST_ROWS_IN_A_BATCH // len(rows_by_class))
    groups = _groups_of_similar_classes(np.array([vectors[rows].mean(axis=0) for rows in rows_by_class]))
    while True:
        without_repeats = dict.fromkeys(random.permutation(groups).ravel())
        chosen_classes = list(without_repeats)[:most_classes]
        # A class with too few rows repeats them. Dropout makes the copies differ.
        yield np.concatenate(
            [np.resize(random.permutation(rows_by_class[label]), rows_of_a_class) for label in chosen_classes]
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
