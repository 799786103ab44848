"""What differs between training an embedding model and training a reranker."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from bert_zoo.devices import feeding
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.inputs.search.judged import Judged
from bert_zoo.models.base import HeadedModel
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.training.starting_point import StartingPoint

NONE = -1  # in place of the number of a query or a passage


class Lessons(NamedTuple):
    """The training data, in units such as a passage with its queries.

    Attributes:
        units: How many there are.
        units_a_batch: How many make up a step.
        batch_of: Takes the numbers of some units [B] and a seed [2] for drawing negatives, and gives their batch.
        tokens_a_batch: About the most tokens in a step.
    """

    units: int
    units_a_batch: int
    batch_of: Callable[[tf.Tensor, tf.Tensor], Any]
    tokens_a_batch: int

    def batches(self, seed: int, shuffle: bool) -> feeding.Batches:
        def with_seed(step: tf.Tensor, numbers: tf.Tensor) -> Any:
            return self.batch_of(numbers, tf.stack([tf.constant(seed, tf.int64), step]))

        def from_step(first_step: int) -> tf.data.Dataset:
            numbers = batching.row_numbers(self.units, self.units_a_batch, seed, shuffle, first_step)
            return numbers.enumerate(first_step).map(with_seed)

        return feeding.shared(from_step)


class Recipe(abc.ABC):
    """One way to train for search.

    Attributes:
        start: The starting point, with the card of the model to be trained. Its length is still the stored one.
        can_search: Whether the stored model was trained for this job before.
    """

    flag: ClassVar[str]
    metric: ClassVar[str]  # the one that picks the best step by default

    start: StartingPoint
    can_search: bool

    def set_length(self, max_length: int) -> None:
        self.start = self.start.with_card(max_length=max_length)

    @abc.abstractmethod
    def measured_texts(self, query: str, passage: str) -> tuple[str, ...]:
        """The texts of the longest row that a pair gives."""

    @abc.abstractmethod
    def lessons(self, train: Judged, settings: FinetuneSettings) -> Lessons:
        """Mines the negatives that are wanted, and tokenizes all texts."""

    @abc.abstractmethod
    def build(self, backbone: Backbone) -> HeadedModel:
        """The model to train."""

    @abc.abstractmethod
    def evaluator(self, model: Any, dev: Judged) -> Callable[[], dict[str, float]]:
        """Tokenizes the dev rows once, and returns a function that scores the model as it then is."""


def draw(pools: tf.RaggedTensor, count: int, seed: tf.Tensor) -> tf.Tensor:
    """`count` different numbers from each row of `pools` [B, (any)], as [B, count]. `NONE` fills a short row."""
    candidates = tf.pad(pools.to_tensor(NONE), [[0, 0], [0, count]], constant_values=NONE)
    keys = tf.where(candidates == NONE, -1.0, tf.random.stateless_uniform(tf.shape(candidates), seed))
    return tf.gather(candidates, tf.math.top_k(keys, count).indices, batch_dims=1)
