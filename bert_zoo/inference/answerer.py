"""Turns a model's outputs into answers, explanations and scores, whatever it is that computes them."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bert_zoo.inference import confidence, explanation
from bert_zoo.inputs.examples import Example
from bert_zoo.kinds.base import Answer, Dataset, Kind, Outputs, Unlabelled
from bert_zoo.kinds.table import TableKind

BATCH_SIZE = 64
_EXPLAINED_TOGETHER = 128  # rows, each of which is copied many times


class Answerer(abc.ABC):
    """A model with a task head. A subclass says how examples become its kind's outputs.

    Attributes:
        kind: What its outputs mean.
        threshold: The confidence below which it abstains when no other is asked for. Only an export can have one.
        top_k: How many probabilities it can give for a row, if not all. Only an export can have such a limit.
    """

    kind: Kind
    threshold: float | None = None
    top_k: int | None = None

    @property
    @abc.abstractmethod
    def text_count(self) -> int:
        """1 if it takes single texts, and 2 if it takes pairs."""

    @property
    @abc.abstractmethod
    def _most_tokens(self) -> int:
        """How many tokens of a text it can read, in all its windows."""

    @abc.abstractmethod
    def outputs(self, examples: Sequence[Any], source: str | None, batch_size: int = BATCH_SIZE) -> Outputs:
        """The kind's outputs for all examples at once, as arrays. `source` names the examples in the log."""

    @abc.abstractmethod
    def _quiet_outputs(self, examples: Sequence[Any], batch_size: int) -> Outputs:
        """The same, with nothing logged."""

    @abc.abstractmethod
    def _stream(self, source: Unlabelled, batch_size: int, top_k: int | None) -> Iterator[tuple[list[Any], Outputs]]:
        """The examples a chunk at a time, each beside its outputs. With `top_k`, they are `confidence.likeliest`."""

    def answers(
        self,
        source: Unlabelled,
        batch_size: int = BATCH_SIZE,
        threshold: float | None = None,
        top_k: int | None = None,
        explain: bool = False,
    ) -> Iterator[Answer]:
        """What `predict` gives for each example, in order. It reads no further ahead than one chunk.

        `threshold`, `top_k` and `explain` are those of `predict`, and must have passed `check`.
        """
        threshold = self.threshold if threshold is None else threshold
        for chunk, outputs in self._stream(source, batch_size, top_k or self.top_k):
            answers = self.kind.describe(outputs, chunk)
            if explain:
                explained = zip(answers, self.explanations(chunk, batch_size), strict=True)
                answers = (answer | {"explanation": words} for answer, words in explained)
            for example, described in zip(chunk, answers, strict=True):
                answer = confidence.marked(described, threshold)
                yield {"id": example.id} | answer if source.has_ids else answer

    def check(self, threshold: float | None, top_k: int | None, explain: bool) -> None:
        """Refuses any of these flags of `predict` that the model cannot follow."""
        confidence.check(self.kind, threshold=threshold, top_k=top_k)
        explanation.check(self.kind, explain)

    def explanations(self, examples: Sequence[Example], batch_size: int = BATCH_SIZE) -> Iterator[list[Any]]:
        """For each example, its words with their weights. The kind must have passed `explanation.check`."""
        for start in range(0, len(examples), _EXPLAINED_TOGETHER):
            yield from self._explained(examples[start : start + _EXPLAINED_TOGETHER], batch_size)

    def _explained(self, examples: Sequence[Example], batch_size: int) -> list[list[Any]]:
        kind = self.kind
        assert isinstance(kind, TableKind)
        answered = self._quiet_outputs(examples, batch_size)

        def evidence(changed: list[Example], rows: np.ndarray) -> np.ndarray:
            outputs = self._quiet_outputs(changed, batch_size)
            return kind.evidence(outputs, {name: values[rows] for name, values in answered.items()})

        return explanation.explain(examples, evidence, kind.evidence(answered, answered), self._most_tokens)

    def scores(self, outputs: Outputs, dataset: Dataset, metrics: Sequence[str], per_class: bool) -> dict[str, Any]:
        """The scores of the `outputs` that the model gave for `dataset`."""
        if not (per_class and self.kind.has_classes):
            return self.kind.score(outputs, dataset, metrics)
        return self.kind.score(outputs, dataset, (*metrics, "macro_f1")) | self.kind.score_by_class(outputs, dataset)
