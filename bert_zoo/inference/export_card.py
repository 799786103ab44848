"""The only reader and writer of zoo_export.json, which says what an export answers and what it was made from."""

import dataclasses
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.settings import schema
from bert_zoo.store.sentence_pipeline import Similarity
from bert_zoo.store.stored_model import ModelCard

FORMAT_VERSION = 1
UNSTATED = "unstated"  # the `kind` of an export from a release that did not record it

# The fields of the model's own card that a `Kind` needs to read rows, and to describe and score answers.
FROM_MODEL = ("kind", "labels", "separator", "score_activation", "reading", "columns", "metrics", "long_text")
_OWN = ("max_length", "lower_case", "precision", "quantize", "threshold", "top_k", "similarity")
_FOR_THE_RECORD = ("source", "origin", "scores")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportCard(ModelCard):
    """The card of an export. It has no encoder, tokenizer or template, since those are inside the graph.

    Attributes:
        lower_case: Whether its tokenizer lower-cases.
        precision: What it computes in.
        quantize: What its weights are rounded to.
        threshold: The confidence below which it abstains.
        top_k: How many of the highest probabilities it gives, if not all.
        similarity: How a query's vector is compared with a passage's.
        source: The model that it was made from.
        scores: What that model scored on its dev rows, when it was trained.
    """

    kind: str = UNSTATED
    encoder: Any = None
    tokenizer: Any = None
    lower_case: bool | None = None
    precision: str | None = None
    quantize: str | None = None
    threshold: float | None = None
    top_k: int | None = None
    similarity: Similarity = "cosine"
    source: str | None = None
    scores: dict[str, Any] | None = None


def write(path: Path, card: ExportCard, notes: Mapping[str, Any]) -> None:
    """Stores the card. `notes` go beside its fields, and are never read back."""
    values = {name: getattr(card, name) for name in (*FROM_MODEL, *_OWN, *_FOR_THE_RECORD)}
    values["reading"] = card.reading and dataclasses.asdict(card.reading)
    files.write_json(path, {"format_version": FORMAT_VERSION, **values, **notes})


def read(path: Path) -> ExportCard:
    """A key that is absent or null has its field's default."""
    types = typing.get_type_hints(ExportCard)
    with files.versioned_json(path, FORMAT_VERSION) as values:
        stated = [name for name in (*FROM_MODEL, *_OWN, *_FOR_THE_RECORD) if values.get(name) is not None]
        card = ExportCard(**{name: schema.convert(values[name], types[name], f"{path}: {name}") for name in stated})
    for name in ("max_length", "top_k"):
        if getattr(card, name) is not None and getattr(card, name) < 1:
            raise UserError(f"{path}: its {name} must be at least 1. Restore the file.")
    return card
