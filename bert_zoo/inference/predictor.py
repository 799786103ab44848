"""Answers and scores examples with a model of any kind."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.formatting import batching
from bert_zoo.formatting.long_texts import MOST_WINDOWS
from bert_zoo.formatting.template import Formatter
from bert_zoo.inference import confidence
from bert_zoo.inference.answerer import BATCH_SIZE, Answerer
from bert_zoo.inference.runner import Runner
from bert_zoo.kinds.base import Dataset, Kind, Outputs, Unlabelled
from bert_zoo.metrics import calibration
from bert_zoo.models.base import HeadedModel
from bert_zoo.store.stored_model import ModelCard


class Predictor(Answerer):
    """A model with a task head, and the formatter and kind that go with it.

    It always uses the model's current weights, so it also scores a model that is being trained.
    """

    def __init__(self, kind: Kind, model: HeadedModel, formatter: Formatter) -> None:
        self.kind, self.model, self.formatter = kind, model, formatter
        self._runners: dict[int | None, Runner] = {}

    @property
    def text_count(self) -> int:
        return self.formatter.texts

    @property
    def _most_tokens(self) -> int:
        return self.formatter.max_length * (MOST_WINDOWS if self.formatter.window else 1)

    def _runner(self, top_k: int | None = None) -> Runner:
        """With `top_k`, the other classes' probabilities never leave the graph."""
        if top_k not in self._runners:
            outputs = functools.partial(self.kind.ragged_outputs, self.model)
            self._runners[top_k] = Runner(
                lambda rows: confidence.likeliest(outputs(rows), top_k) if top_k else outputs(rows)
            )
        return self._runners[top_k]

    def outputs(self, examples: Sequence[Any], source: str | None, batch_size: int = BATCH_SIZE) -> Outputs:
        return self._runner()(batching.encode(self.formatter, examples, source), batch_size)

    def _quiet_outputs(self, examples: Sequence[Any], batch_size: int) -> Outputs:
        return self._runner()(self.formatter.traced(batching.text_columns(examples)), batch_size)

    def _stream(self, source: Unlabelled, batch_size: int, top_k: int | None) -> Iterator[tuple[list[Any], Outputs]]:
        return self._runner(top_k).stream(self.formatter, source.examples, batch_size, source.name)

    def evaluator(
        self, dataset: Dataset, metrics: Sequence[str], batch_size: int = BATCH_SIZE
    ) -> Callable[..., dict[str, Any]]:
        """Tokenizes `dataset` once, and returns a function that scores the model on it.

        With `per_class=True`, that function adds `macro_f1` and each class's scores, if the kind has classes.
        With `warn=True`, it warns if the answers are no better than guesses.
        With `is_unchanged=True`, the model is taken to be as it was at the last call, whose outputs then serve again.
        """
        rows = batching.encode(self.formatter, dataset.examples, dataset.path)
        outputs: Outputs = {}

        def evaluate(per_class: bool = False, warn: bool = False, is_unchanged: bool = False) -> dict[str, Any]:
            nonlocal outputs
            if not (is_unchanged and outputs):
                outputs = self._runner()(rows, batch_size)
            if warn:
                self.kind.warn_if_guessing(outputs, dataset)
            return self.scores(outputs, dataset, metrics, per_class)

        return evaluate

    def calibrate(self, dev: Any) -> ModelCard:
        """Fits a temperature on rows that the model was not trained on, and answers with it from now on.

        Returns:
            The model's card with that temperature; or as it was, for a kind that has no confidence.
        """
        card = self.kind.card
        if not self.kind.has_confidence:
            return card
        logits = self.outputs(dev.examples, None)["logits"]
        temperature = round((card.temperature or 1) / calibration.best_factor(logits, np.asarray(dev.targets)), 4)
        log.info("A temperature of %.2f makes the confidence fit %d unseen rows.", temperature, len(logits))
        return self.with_temperature(temperature)

    def with_temperature(self, temperature: float | None) -> ModelCard:
        """Answers with this temperature from now on, and gives the card that has it."""
        self.kind = kinds.of(dataclasses.replace(self.kind.card, temperature=temperature))
        self._runners.clear()
        return self.kind.card
