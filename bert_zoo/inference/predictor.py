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
from bert_zoo.inference import confidence, explanation
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.kinds.base import Answer, Dataset, Kind, Outputs, Unlabelled
from bert_zoo.kinds.table import TableKind
from bert_zoo.metrics import calibration
from bert_zoo.models.base import HeadedModel
from bert_zoo.store.stored_model import ModelCard

BATCH_SIZE = 64
_EXPLAINED_TOGETHER = 128  # rows, each of which is copied many times


class Predictor:
    """A model with a task head, and the formatter and kind that go with it.

    It always uses the model's current weights, so it also scores a model that is being trained.
    """

    def __init__(self, kind: Kind, model: HeadedModel, formatter: Formatter) -> None:
        self.kind, self.model, self.formatter = kind, model, formatter
        self._runners: dict[int | None, Runner] = {}

    def _runner(self, top_k: int | None = None) -> Runner:
        """With `top_k`, the other classes' probabilities never leave the graph."""
        if top_k not in self._runners:
            outputs = functools.partial(self.kind.ragged_outputs, self.model)
            self._runners[top_k] = Runner(
                lambda rows: confidence.likeliest(outputs(rows), top_k) if top_k else outputs(rows)
            )
        return self._runners[top_k]

    def outputs(self, examples: Sequence[Any], source: str | None, batch_size: int = BATCH_SIZE) -> Outputs:
        """The kind's outputs for all examples at once, as arrays. `source` names the examples in the log."""
        return self._runner()(batching.encode(self.formatter, examples, source), batch_size)

    def answers(
        self,
        source: Unlabelled,
        batch_size: int = BATCH_SIZE,
        threshold: float | None = None,
        top_k: int | None = None,
        explain: bool = False,
    ) -> Iterator[Answer]:
        """What `predict` gives for each example, in order. It reads no further ahead than one chunk.

        `threshold`, `top_k` and `explain` are those of `predict`. The first two need a kind that `has_confidence`.
        """
        for chunk, outputs in self._runner(top_k).stream(self.formatter, source.examples, batch_size, source.name):
            answers = self.kind.describe(outputs, chunk)
            if explain:
                explained = zip(answers, self.explanations(chunk, batch_size), strict=True)
                answers = (answer | {"explanation": words} for answer, words in explained)
            for example, described in zip(chunk, answers, strict=True):
                answer = confidence.marked(described, threshold)
                yield {"id": example.id} | answer if source.has_ids else answer

    def explanations(self, examples: Sequence[Example], batch_size: int = BATCH_SIZE) -> Iterator[list[Any]]:
        """For each example, its words with their weights. The kind must have passed `explanation.check`."""
        for start in range(0, len(examples), _EXPLAINED_TOGETHER):
            yield from self._explained(examples[start : start + _EXPLAINED_TOGETHER], batch_size)

    def _explained(self, examples: Sequence[Example], batch_size: int) -> list[list[Any]]:
        kind, runner = self.kind, self._runner()
        assert isinstance(kind, TableKind)
        answered = runner(self.formatter.traced(batching.text_columns(examples)), batch_size)

        def evidence(changed: list[Example], rows: np.ndarray) -> np.ndarray:
            outputs = runner(self.formatter.traced(batching.text_columns(changed)), batch_size)
            return kind.evidence(outputs, {name: values[rows] for name, values in answered.items()})

        most_words = self.formatter.max_length * (MOST_WINDOWS if self.formatter.window else 1)
        return explanation.explain(examples, evidence, kind.evidence(answered, answered), most_words)

    def evaluator(
        self, dataset: Dataset, metrics: Sequence[str], batch_size: int = BATCH_SIZE
    ) -> Callable[..., dict[str, Any]]:
        """Tokenizes `dataset` once, and returns a function that scores the model on it.

        With `per_class=True`, that function adds `macro_f1` and each class's scores, if the kind has classes.
        With `warn=True`, it warns if the answers are no better than guesses.
        """
        rows = batching.encode(self.formatter, dataset.examples, dataset.path)

        def evaluate(per_class: bool = False, warn: bool = False) -> dict[str, Any]:
            outputs = self._runner()(rows, batch_size)
            if warn:
                self.kind.warn_if_guessing(outputs, dataset)
            return self.scores(outputs, dataset, metrics, per_class)

        return evaluate

    def scores(self, outputs: Outputs, dataset: Dataset, metrics: Sequence[str], per_class: bool) -> dict[str, Any]:
        """The scores of the `outputs` that the model gave for `dataset`."""
        if not (per_class and self.kind.has_classes):
            return self.kind.score(outputs, dataset, metrics)
        return self.kind.score(outputs, dataset, (*metrics, "macro_f1")) | self.kind.score_by_class(outputs, dataset)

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
        log.info("A temperature of %.2f makes the confidence fit the %d dev rows.", temperature, len(logits))
        self.kind = kinds.of(dataclasses.replace(card, temperature=temperature))
        self._runners.clear()
        return self.kind.card
