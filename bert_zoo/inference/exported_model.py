"""An export as a model: its own SavedModel answers, just as it does in a server."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bert_zoo.console import log
from bert_zoo.errors import UserError, shorten, some
from bert_zoo.fileio import paths
from bert_zoo.inference import earlier_exports, export_card, export_folder
from bert_zoo.inference.export_card import ExportCard
from bert_zoo.inference.export_predictor import ExportPredictor
from bert_zoo.inference.export_runner import ExportRunner
from bert_zoo.inference.export_session import ExportSession
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.inputs.examples import Example
from bert_zoo.settings import limits
from bert_zoo.settings.commands.shared import PromptSettings
from bert_zoo.store.prompts import PASSAGE_NAMES, QUERY_NAMES, SearchPrompts
from bert_zoo.store.sentence_pipeline import Similarity

_TEXT_KEYS = (export_folder.DEFAULT, "text", "embedding")  # those that `--signatures` can give a signature of texts
_KEYS_BY_TEXT_COUNT = {1: "single", 2: "pair"}
_KEYS_BY_PROMPT = dict.fromkeys(QUERY_NAMES, "query") | dict.fromkeys(PASSAGE_NAMES, "passage")
_USE_THE_SOURCE = "Use the model that it was made from."


class ExportedModel(UsableModel):
    """One version of an export.

    Args:
        version: The folder that holds its saved_model.pb.
        options: The flags that say how to load a model. An export cannot follow them, so they must agree with it.
    """

    card: ExportCard

    def __init__(self, version: Path, **options: Any) -> None:
        self.source, self.version = str(version), version  # not the folder of versions, to which more may be added
        self.files = list(paths.files_under(version))
        card = export_card.read(version / export_folder.DESCRIPTION)
        _check_options(card, options, self.source)
        self._session = ExportSession(version)
        self._max_length = card.max_length or limits.MAX_LENGTH
        self._task_key = self._text_key(lambda outputs: outputs.keys().isdisjoint({"embedding", "token_ids"}))
        if card.kind == export_card.UNSTATED:
            signature = self._session.signatures.get(self._task_key or "")
            card = earlier_exports.with_kind(card, version, signature, self._session.run)
        self.card = dataclasses.replace(card, takes_any_text_count="pair" in self._session.signatures)
        log.info("%s: loaded the export%s.", version, f", in {card.quantize}" if card.quantize else "")

    def _text_key(self, has_outputs: Callable[[Any], bool]) -> str | None:
        """The name of the first signature that takes raw text, and whose outputs pass a test."""
        for key in _TEXT_KEYS:
            signature = self._session.signatures.get(key)
            if signature is not None and "text" in signature.inputs and has_outputs(signature.outputs):
                return key
        return None

    def _lacks(self, what: str, signature: str) -> UserError:
        keys = sorted(key for key in self._session.signatures if not key.startswith("__"))
        return UserError(
            f"{self.source}: the export has no signature that {what}; it has {some(keys)}. "
            f"Export the model again, with `{signature}` among its --signatures."
        )

    @functools.cached_property
    def predictor(self) -> ExportPredictor:
        if self._task_key is None:
            if not self.has_task_head and self._text_key(lambda outputs: "embedding" in outputs):
                raise UserError(f"{self.source}: the export gives only embeddings, and no labels. Use `embed`.")
            raise self._lacks("answers raw text", "text")
        may_leave_out_pair = "text_pair" in self._session.signatures[self._task_key].defaults
        return self._predictor("single" if may_leave_out_pair else self._task_key)

    def predictor_for(self, text_count: int, source: str | None) -> ExportPredictor:
        if text_count == self.predictor.text_count:
            return self.predictor
        if not self.card.takes_any_text_count:
            raise self._wrong_text_count(text_count, source)
        return self._predictor(_KEYS_BY_TEXT_COUNT[text_count])

    def _predictor(self, key: str) -> ExportPredictor:
        """A card that was edited, or copied from another export, would put the wrong names on the outputs."""
        predictor = ExportPredictor(self._session, key, self.card, self._max_length)
        outputs = self._session.signatures[key].outputs
        widths = {outputs[name].tensor_shape.dim[-1].size for name in ("probabilities", "scores") if name in outputs}
        has_outputs = predictor.kind.served_outputs[0] in outputs and bool(self.card.top_k) == ("top_labels" in outputs)
        if not has_outputs or not widths <= {-1, len(self.card.labels)}:
            raise UserError(f"{self.version / export_folder.DESCRIPTION}: it does not fit the graph. Restore the file.")
        return predictor

    def embedder(self, pooling: str | None = None) -> "ExportEmbedder":
        if pooling is not None:
            raise UserError(f"--pooling: {self.source} is an export, which pools in one way only. {_USE_THE_SOURCE}")
        return ExportEmbedder(self._session, self._embedding_key(), self._max_length)

    def _embedding_key(self) -> str:
        key = self._text_key(lambda outputs: "embedding" in outputs)
        if key is None:
            raise self._lacks("embeds raw text", "embedding")
        return key

    def prompt(self, given: str | None) -> str | None:
        """An export's prompts are inside its graph, so a prompt is the name of the signature that has it."""
        if given is None:
            return None
        key = _KEYS_BY_PROMPT.get(given)
        if key is None or key not in self._session.signatures:
            has_any = "query" in self._session.signatures
            offer = "Its prompts are 'query' and 'passage'" if has_any else "It has none to choose from"
            raise UserError(
                f"--prompt: the export {self.source} has no prompt '{shorten(given)}'. {offer}. {_USE_THE_SOURCE}"
            )
        return key

    def search_prompts(self, settings: PromptSettings) -> SearchPrompts:
        if settings.query_prompt is not None or settings.passage_prompt is not None:
            raise UserError(
                f"{self.source} is an export, so it cannot take --query_prompt or --passage_prompt. "
                "Give them to `export`."
            )
        if "query" in self._session.signatures:
            return SearchPrompts("query", "passage")
        log.info("The export has no signatures `query` and `passage`, so it embeds both alike.")
        return SearchPrompts(self._embedding_key(), self._embedding_key())

    @property
    def similarity(self) -> Similarity:
        return self.card.similarity


class ExportEmbedder:
    """Embeds with the signature `key` of an export, or with another that puts a prompt first."""

    def __init__(self, session: ExportSession, key: str, max_length: int) -> None:
        self._session, self._key, self._max_length = session, key, max_length

    @functools.cached_property
    def width(self) -> int:
        stated = self._session.signatures[self._key].outputs["embedding"].tensor_shape.dim
        if stated and stated[-1].size > 0:
            return stated[-1].size
        return len(next(self.embed([Example(("",))], 1, 1, None, None)))

    def embed(
        self, examples: Iterable[Example], text_count: int, batch_size: int, source: str | None, prompt: str | None
    ) -> Iterator[np.ndarray]:
        """One vector for each example, in order. `prompt` is what `ExportedModel.prompt` gave."""
        if text_count != 1:
            raise UserError(f"{source or 'pairs'}: an export embeds single texts, and not pairs. {_USE_THE_SOURCE}")
        chunks = ExportRunner(self._session, prompt or self._key, self._max_length).stream(examples, batch_size)
        return (vector for _, outputs in chunks for vector in outputs["embedding"])


def _check_options(card: ExportCard, options: dict[str, Any], source: str) -> None:
    """Refuses a flag that asks for anything but what the export does anyway."""
    for name, given in options.items():
        own = (card.long_text or "start") if name == "long_text" else getattr(card, name)
        if given not in (None, "auto", own):
            raise UserError(f"--{name}: {source} is an export, in which that is fixed. Give the flag to `export`.")
