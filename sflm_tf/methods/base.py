"""What every few-shot method must say about itself."""

import abc
import dataclasses
from typing import ClassVar

import numpy as np
import tensorflow as tf

from bert_zoo.settings import defaults as shared_defaults
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.defaults import Models
from bert_zoo.settings.resumable import Default
from bert_zoo.store import loading
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training import acceleration, lengths
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import defaults, job
from sflm_tf.cross_validation import LeftOut
from sflm_tf.data import Data
from sflm_tf.settings import TrainSettings

_MEASURED_POOL_ROWS = 1000
_EPOCHS = 4


class Method(abc.ABC):
    """A way to make a model from a few labelled rows. A run calls `start`, `resolve` and `train`, in that order.

    Attributes:
        name: Its value of `--method`.
        needs_pool: Whether it is refused without unlabeled rows.
        most_pool_rows: A larger pool is sampled.
        takes_the_rest_as_pool: Whether a task's pool is all the rows outside its split, and not `mu` for each label.
        can_be_zero_shot: Whether it gives a model with no labelled rows.
        own_flags: The flags that a method refuses unless it lists them too.
        idle_flags: The flags that change nothing for it.
    """

    name: ClassVar[str]
    needs_pool: ClassVar[bool] = False
    most_pool_rows: ClassVar[int] = 200_000  # more than a run of thousands of steps visits
    takes_the_rest_as_pool: ClassVar[bool] = False
    can_be_zero_shot: ClassVar[bool] = False
    own_flags: ClassVar[tuple[str, ...]] = ()
    idle_flags: ClassVar[tuple[str, ...]] = ()

    def uses_pool(self, settings: TrainSettings) -> bool:
        """Whether a run with these settings learns anything from unlabeled rows."""
        return False

    def candidates(self, models: Models) -> tuple[str, ...]:
        """Which of a language's published models it can start from, the usual one first."""
        return (models.prompt,)

    def doubt_of_other_candidates(self, data: Data) -> float:
        """By how many standard errors another of its `candidates` must beat the first."""
        return 0

    def left_out(self, settings: TrainSettings, data: Data) -> LeftOut | None:
        """How `settings.model` answers labelled rows that it has not learned from, if that is quick to find out."""
        return None

    def for_language(self, settings: TrainSettings, data: Data, models: Models) -> TrainSettings:
        """Fills in whatever other settings follow from the language of the rows."""
        return settings

    def check(self, settings: TrainSettings, data: Data) -> None:  # noqa: B027
        """Refuses rows that it cannot learn from, before any model is opened."""

    def start(self, settings: TrainSettings, data: Data) -> tuple[TrainSettings, StartingPoint]:
        """Opens `--model`, gives it this method's head, and fills in the settings that its card holds."""
        settings, start = self._open(settings, data)
        return self._with_head(settings, data, start)

    def _open(self, settings: TrainSettings, data: Data) -> tuple[TrainSettings, StartingPoint]:
        stored = loading.open_model(settings.model, settings.lower_case, for_training=True)
        encoder = encoder_settings.resolve(None, settings.set, stored.card.encoder)
        card = dataclasses.replace(
            stored.card.bare(),
            encoder=encoder,
            labels=data.labels,
            columns=data.columns,
            metrics=data.metrics,
            origin=settings.model,
        )
        least, row_lengths = self._lengths(settings, data, card)
        settings = settings.with_defaults(
            max_length=shared_defaults.max_length(lengths.longest(row_lengths), least, encoder.max_position_embeddings),
            lower_case=Default(card.tokenizer.lower_case),
        )
        start = StartingPoint(card, stored).with_length(settings.max_length, row_lengths)
        return settings.with_defaults(row_cost=defaults.row_cost(float(start.row_lengths.mean()))), start

    def _lengths(self, settings: TrainSettings, data: Data, card: ModelCard) -> tuple[int, np.ndarray]:
        """The length for short rows, and the lengths [rows] of a user's rows. A task has its own length."""
        if data.task or not (data.train or data.pool) or not settings.follows_rows:
            return data.task.max_length if data.task else shared_defaults.USUAL_LENGTH, lengths.UNMEASURED
        rows = [*data.labelled_rows, *data.pool_sample(_MEASURED_POOL_ROWS)]
        return shared_defaults.USUAL_LENGTH, lengths.of_rows(card.tokenizer, rows)

    @abc.abstractmethod
    def _with_head(
        self, settings: TrainSettings, data: Data, start: StartingPoint
    ) -> tuple[TrainSettings, StartingPoint]: ...

    @abc.abstractmethod
    def resolve(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> TrainSettings:
        """Fills in the rest of its defaults."""

    @abc.abstractmethod
    def train(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        """Trains the model, or resumes its run, and writes it to `settings.output`."""


class OneJob(Method):
    """A method whose model is trained step by step, by a job.

    Attributes:
        job_class: The class of that job.
        is_only_a_job: Whether there is no other work, so that Keras's `fit` can do all of it.
        self_trains: Whether the job learns from its own pseudo-labels.
    """

    job_class: ClassVar[type[job.Job]]
    is_only_a_job: ClassVar[bool] = True
    self_trains: ClassVar[bool] = False

    def resolve(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> TrainSettings:
        trains_whole_model = not 0 < settings.train_layers < start.card.encoder.num_hidden_layers
        rate = defaults.learning_rate(self.self_trains, len(data.labels), trains_whole_model)
        settings = self._with_steps(settings.with_defaults(learning_rate=rate), data)
        return acceleration.resolve(settings, start, strategy)

    def _with_steps(self, settings: TrainSettings, data: Data) -> TrainSettings:
        rows = len(data.classes()) + len(data.pseudo_labelled)
        row_cost = settings.row_cost if self.uses_pool(settings) else 1  # steps on labels alone are cheap enough
        return settings.with_defaults(steps=defaults.steps(rows, settings.batch_size, _EPOCHS, row_cost))

    def train(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        output = job.claim(settings, data, start)
        self.job_class(settings, data, start, strategy).train(output)
