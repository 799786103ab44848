"""What differs in exports from earlier releases, which recorded their labels but not their kind."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bert_zoo import kinds
from bert_zoo.formatting.windows import QuestionAnsweringConfig
from bert_zoo.inference import export_folder
from bert_zoo.inference.export_card import ExportCard
from bert_zoo.inference.export_session import Arrays
from bert_zoo.kinds.base import Answer, Kind, Outputs

_PROBES = np.array([b"", b"?", b"a fine film", b"0 no no no"], object)
_BLANK_PATTERN = b"#idiom[0-9]*#"  # by which those releases' graphs found the other blanks of a passage


class _BareSpan(kinds.Span):
    """A span model whose export gives only the best span's text and its score, and so answers every question."""

    def from_served(self, served: Outputs) -> Outputs:
        return {**served, "no_answer": np.zeros(len(served["answer"]), bool)}

    def describe(self, outputs: Outputs, examples: Sequence[Any]) -> list[Answer]:
        rows = zip(outputs["answer"], outputs["score"].tolist(), strict=True)
        return [{"answer": answer.decode(), "score": score} for answer, score in rows]


def kind_of(card: ExportCard, signature: Any) -> Kind:
    """`kinds.of(card)`, unless the signature gives less than that kind's exports now do."""
    kind = kinds.of(card)
    is_bare = isinstance(kind, kinds.Span) and not set(kind.served_outputs) <= set(signature.outputs)
    return _BareSpan(card) if is_bare else kind


def with_kind(card: ExportCard, version: Path, signature: Any, run: Callable[[Any, Arrays], Arrays]) -> ExportCard:
    """The card with its `kind`, and whatever else picks the `Kind`, as told by what the graph gives.

    Args:
        card: What the export says of itself.
        version: Its folder.
        signature: The one that answers a task's texts, or None if it has none.
        run: Runs a signature.
    """
    outputs = () if signature is None else signature.outputs
    found: dict[str, Any]
    if signature is None:
        found = {"kind": "pretrained"}
    elif "entity_count" in outputs:
        found = {"kind": "tagger"}
    elif "choice" in outputs:
        fills_blanks = _BLANK_PATTERN in (version / export_folder.GRAPH).read_bytes()
        found = {"kind": "reader", "reading": QuestionAnsweringConfig(style="blank" if fills_blanks else "question")}
    elif "answer" in outputs:
        found = {"kind": "reader", "reading": QuestionAnsweringConfig(style="span")}
    elif "scores" in outputs:
        found = {"kind": "scores"}
    elif "probabilities" in outputs and not _adds_up_to_one(run(signature, dict.fromkeys(signature.inputs, _PROBES))):
        found = {"kind": "multi_label", "separator": "|"}  # any separator will do, as the graph joins the labels
    else:
        found = {"kind": "classifier"}
    return dataclasses.replace(card, **found)


def _adds_up_to_one(outputs: Arrays) -> bool:
    """A softmax does so for every text. The sigmoids of a multi-label model do so only by chance."""
    return bool(np.allclose(outputs["probabilities"].sum(axis=1, dtype=np.float64), 1, rtol=0, atol=1e-5))
