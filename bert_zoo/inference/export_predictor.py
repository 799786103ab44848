"""Answers and scores examples with one signature of an export."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bert_zoo.errors import UserError
from bert_zoo.formatting.long_texts import MOST_WINDOWS
from bert_zoo.inference import confidence, earlier_exports
from bert_zoo.inference.answerer import BATCH_SIZE, Answerer
from bert_zoo.inference.export_card import ExportCard
from bert_zoo.inference.export_runner import ExportRunner
from bert_zoo.inference.export_session import Arrays, ExportSession
from bert_zoo.inputs.examples import Example
from bert_zoo.kinds.base import Dataset, Outputs, Unlabelled


class ExportPredictor(Answerer):
    """The SavedModel computes every output. Only their layout as answers, and the scores, are made here.

    Args:
        session: The loaded export.
        key: The name of its signature that answers texts.
        card: Its card.
        max_length: The most tokens that it reads at once.
    """

    def __init__(self, session: ExportSession, key: str, card: ExportCard, max_length: int) -> None:
        self.kind = earlier_exports.kind_of(card, session.signatures[key])
        self.threshold, self.top_k = card.threshold, card.top_k
        self._max_length = max_length
        self._class_numbers = {label.encode(): number for number, label in enumerate(card.labels)}
        self._runner = ExportRunner(session, key, max_length, self._converted)

    @property
    def text_count(self) -> int:
        return 2 if "text_pair" in self._runner.signature.inputs else 1

    @property
    def _most_tokens(self) -> int:
        return self._max_length * (MOST_WINDOWS if self.kind.card.long_text == "windows" else 1)

    def _converted(self, served: Arrays) -> Outputs:
        """Under `top_k`, the classes that the export leaves out have the probability 0."""
        if not self.top_k:
            return self.kind.from_served(served)
        classes = np.vectorize(self._class_numbers.__getitem__)(served["top_labels"])
        probabilities = np.zeros((len(classes), len(self._class_numbers)), np.float32)
        np.put_along_axis(probabilities, classes, served["top_probabilities"], axis=1)
        return {"label": served["label"], "probabilities": probabilities}

    def outputs(self, examples: Sequence[Any], source: str | None, batch_size: int = BATCH_SIZE) -> Outputs:
        return self._runner(examples, batch_size)

    def _quiet_outputs(self, examples: Sequence[Any], batch_size: int) -> Outputs:
        return self._runner(examples, batch_size)

    def _stream(self, source: Unlabelled, batch_size: int, top_k: int | None) -> Iterator[tuple[list[Any], Outputs]]:
        for chunk, outputs in self._runner.stream(source.examples, batch_size):
            if top_k:
                outputs = {name: np.asarray(values) for name, values in confidence.likeliest(outputs, top_k).items()}
            yield chunk, outputs

    def check(self, threshold: float | None, top_k: int | None, explain: bool) -> None:
        super().check(threshold, top_k, explain)
        if self.top_k and (explain or min(top_k or 0, len(self._class_numbers)) > self.top_k):
            raise UserError(
                f"{'--explain' if explain else '--top_k'}: the export gives only the {self.top_k} highest "
                "probabilities, which are too few. Use the model that it was made from."
            )

    def explanations(self, examples: Sequence[Example], batch_size: int = BATCH_SIZE) -> Iterator[list[Any]]:
        """With only the highest probabilities no word can be weighed, so a report's texts stay unmarked."""
        return ([] for _ in examples) if self.top_k else super().explanations(examples, batch_size)

    def scores(self, outputs: Outputs, dataset: Dataset, metrics: Sequence[str], per_class: bool) -> dict[str, Any]:
        scores = super().scores(outputs, dataset, metrics, per_class)
        if self.top_k:  # it needs the probability of the right class, which may have been left out
            del scores["loss"]
        return scores
