"""What `predict`, `evaluate` and `embed` need of a model, whether it is built from stored weights or is an export."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from bert_zoo import kinds
from bert_zoo.errors import UserError
from bert_zoo.inference.answerer import Answerer
from bert_zoo.inputs import tasks
from bert_zoo.inputs.examples import Example
from bert_zoo.kinds.base import Expected
from bert_zoo.settings.commands.shared import PromptSettings
from bert_zoo.store.prompts import SearchPrompts
from bert_zoo.store.sentence_pipeline import Similarity
from bert_zoo.store.stored_model import ModelCard

_TEXT_COUNTS = {1: "single texts", 2: "pairs of texts"}


class VectorSource(Protocol):
    """Turns texts into vectors of one `width`."""

    @property
    def width(self) -> int: ...

    def embed(
        self, examples: Iterable[Example], text_count: int, batch_size: int, source: str | None, prompt: str | None, /
    ) -> Iterator[np.ndarray]: ...


class UsableModel(abc.ABC):
    """A model that is ready to answer.

    Attributes:
        source: What the user called it, for messages.
        card: What it takes and gives.
        files: Its own files, which no output may replace.
    """

    source: str
    card: ModelCard
    files: Sequence[Path]

    @property
    def has_task_head(self) -> bool:
        return kinds.has_task_head(self.card)

    @property
    @abc.abstractmethod
    def predictor(self) -> Answerer:
        """What answers the model's usual number of texts. Asking one that has no head is the user's mistake."""

    @abc.abstractmethod
    def predictor_for(self, text_count: int, source: str | None) -> Answerer:
        """The predictor for single texts or for pairs. `source` says who gave them, should the model refuse them."""

    @abc.abstractmethod
    def embedder(self, pooling: str | None = None) -> VectorSource:
        """With no `pooling`, the model's sentence-transformers pipeline if it has one, and otherwise the mean."""

    @abc.abstractmethod
    def prompt(self, given: str | None) -> str | None:
        """The value of `--prompt`, in the form that the embedder takes."""

    @abc.abstractmethod
    def search_prompts(self, settings: PromptSettings) -> SearchPrompts:
        """The same for queries and for passages."""

    @property
    @abc.abstractmethod
    def similarity(self) -> Similarity:
        """How a query's vector is compared with a passage's."""

    def expected(self, text_column: str | None, pair_column: str | None) -> Expected:
        """What a table must agree with for this model to read it, given the columns that the user named."""
        text_count: int | None = self.predictor.text_count
        if self.card.takes_any_text_count:
            # A likely cross-encoder wants two columns, unless the user names only one. Otherwise the table decides.
            names_one_text = text_column is not None and pair_column is None
            if text_count == 1 or names_one_text:
                text_count = None
        return Expected(self.card.labels, text_count, self.card.columns or self.predictor.kind.usual_columns)

    def predictor_for_task(self, task: tasks.Task, name: str | None) -> Answerer:
        """The predictor for a task, which must be of the model's own kind."""
        predictor = self.predictor_for(task.text_count, f"--task={name}")
        task_gives, model_gives = kinds.of_task(task).gives, predictor.kind.gives
        if task_gives != model_gives:
            raise UserError(f"--task={name}: the task has {task_gives}, but the model gives {model_gives}.")
        return predictor

    def _wrong_text_count(self, text_count: int, source: str | None) -> UserError:
        takes, given = _TEXT_COUNTS[self.predictor.text_count], _TEXT_COUNTS[text_count]
        return UserError(f"{source}: the model takes {takes}, but was given {given}.")
