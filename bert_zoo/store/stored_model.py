"""A model as read from any format: plain tensors under our names, and a card that says what they mean."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import keras
import numpy as np

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.formatting import template as templates
from bert_zoo.formatting.cloze import Prompt
from bert_zoo.formatting.template import Template
from bert_zoo.formatting.windows import QuestionAnsweringConfig
from bert_zoo.layers.base import stored_weights
from bert_zoo.settings.commands import LongText
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import load_report
from bert_zoo.store.families import registry
from bert_zoo.store.families.base import Family
from bert_zoo.store.foreign.hf_tokenizer_json import PairFormat
from bert_zoo.store.sentence_pipeline import NamedPrompts, SentencePipeline
from bert_zoo.tokenization.tokenizer import Tokenizer

# For each tensor's name, a function that reads it. So a model's card can be had without its weights.
Tensors = Mapping[str, Callable[[], np.ndarray]]

POOLER = "encoder/pooler"
POSITIONS = "encoder/embeddings/positions"
SEGMENTS = "encoder/embeddings/segments"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelCard:
    """Everything about a model but its weights. It is stored as `zoo.json`.

    Attributes:
        kind: What its head does, such as "classifier". A "pretrained" model has no task head.
        encoder: The encoder's variant and sizes.
        tokenizer: What turns its texts into ids.
        family_name: The name of the checkpoint family that it descends from. None leaves `family` to infer it.
        pair_format: How it joins two texts, if not as its family does.
        template: How texts and special tokens make up its input. None if it has no task head.
        takes_any_text_count: Whether it may be given single texts or pairs. A Hugging Face classifier does not say
            which it was trained on, so its `template` is only the likelier of the two.
        max_length: The length that it was trained at, and the default for using it.
        long_text: What it reads of a longer text. None is its start.
        labels: Its classes in order. A head that gives one score has none.
        separator: What joins the labels that a multi-label model gives.
        strict_tags: Whether a tagger learned to open every entity with B-. An I- that follows none is then a mistake.
        word_prefixes: The marks, such as @, that a tagger reads as part of the word after them.
        score_activation: What a cross-encoder applies to its one score.
        temperature: What a classifier's logits are divided by, so that its confidence matches its accuracy.
        background_logit: The logit of "none of its classes", whose probability a classifier spreads over them all.
        reading: How a question and its passage or choices are put to it.
        blank_as_pair: Whether the text around a blank is in another segment than the choice for it.
        prompt: The label words and demonstrations of a few-shot model.
        embedder: The model with which a prompt picks demonstrations that are similar to the text.
        sentence: How a sentence-transformers model makes its vectors.
        named_prompts: The prompts of such a model, or of a cross-encoder, whose default goes before the first text.
        columns: The training file's names for its texts and label.
        metrics: What it is scored by, the default first.
        settings: The settings of the run that made it, for the record.
        origin: The model that that run started from, for the record.
    """

    kind: str = "pretrained"
    encoder: EncoderConfig
    tokenizer: Tokenizer
    family_name: str | None = None
    pair_format: PairFormat | None = None
    template: Template | None = None
    takes_any_text_count: bool = False
    max_length: int | None = None
    long_text: LongText | None = None
    labels: tuple[str, ...] = ()
    separator: str | None = None
    strict_tags: bool = False
    word_prefixes: str = ""
    score_activation: Literal["sigmoid"] | None = None
    temperature: float | None = None
    background_logit: float | None = None
    reading: QuestionAnsweringConfig | None = None
    blank_as_pair: bool = False
    prompt: Prompt | None = None
    embedder: "StoredModel | None" = None
    sentence: SentencePipeline | None = None
    named_prompts: NamedPrompts | None = None
    columns: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    origin: str | None = None

    @property
    def family(self) -> Family:
        """The checkpoint family whose conventions it follows."""
        if self.family_name is None:
            return registry.infer(self.encoder, self.tokenizer)
        return registry.FAMILIES[self.family_name]

    @property
    def default_prompt(self) -> str:
        """What a cross-encoder puts before its first text. A `sentence` pipeline has its own `prefix`."""
        return self.named_prompts.default_text if self.named_prompts and not self.sentence else ""

    def plain_template(self, pair: bool) -> Template:
        """The template, with no prompt, that it was pre-trained on: for one text or for a pair."""
        if self.pair_format is None:
            return templates.plain_template(pair, self.family.pair_separators)
        return templates.plain_template(pair, self.pair_format.separators, self.pair_format.second_segment)

    def reads_second_segment(self) -> bool:
        """Whether the second text of a pair gets a segment embedding of its own."""
        has_second_row = self.encoder.use_token_type and self.encoder.type_vocab_size > 1
        pieces = self.template or self.plain_template(True)
        return has_second_row and any(piece.segment for piece in pieces)

    def bare(self) -> "ModelCard":
        """The card of the same encoder and tokenizer with no head."""
        return ModelCard(
            encoder=self.encoder,
            tokenizer=self.tokenizer,
            family_name=self.family_name,
            pair_format=self.pair_format,
            origin=self.origin,
        )


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """A model's card, and its tensors under our names.

    Attributes:
        source: What the user called it, for messages.
        card: Everything but the weights.
        tensors: The weights. A foreign tensor that we have no name for keeps its own.
        weight_files: Files whose contents change whenever the weights do.
        foreign_names: The source's own name for each of our tensors, for messages.
        pooler_is_optional: Whether the source may lack a pooler without being damaged.
        is_foreign: Whether another library wrote it, so that what it says of its casing may be wrong.
        unread_head: If it has a task head that we do not read, a sentence that says why.
    """

    source: str
    card: ModelCard
    tensors: Tensors
    weight_files: tuple[Path, ...]
    foreign_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    pooler_is_optional: bool = False
    is_foreign: bool = False
    unread_head: str | None = None

    def arrays(self) -> dict[str, np.ndarray]:
        """Reads every tensor, as float32."""
        return {name: np.ascontiguousarray(read(), np.float32) for name, read in self.tensors.items()}

    def arrays_with_segments(self) -> dict[str, np.ndarray]:
        """The same for a format that always has segment embeddings. A model that has none gets zeros."""
        encoder, arrays = self.card.encoder, self.arrays()
        if not encoder.use_token_type:
            arrays[SEGMENTS] = np.zeros((encoder.type_vocab_size, encoder.embedding_width), np.float32)
        return arrays

    def has(self, part: str) -> bool:
        """Whether it has any tensor of a part, such as "masked_lm" or "encoder/pooler"."""
        return any(name.startswith(f"{part}/") for name in self.tensors)

    def output_count(self, head: str) -> int:
        """How many outputs a head has, such as "classifier"."""
        name = f"{head}/bias"
        bias = self.tensors[name]() if name in self.tensors else None
        if bias is None or bias.ndim != 1 or not bias.size:
            raise self._misfit(name, bias, "(outputs,)")
        return len(bias)

    def without(self, part: str) -> "StoredModel":
        """The same model with the tensors of a part left out."""
        tensors = {name: read for name, read in self.tensors.items() if not name.startswith(f"{part}/")}
        pooler_is_optional = self.pooler_is_optional or part == POOLER
        return dataclasses.replace(self, tensors=tensors, pooler_is_optional=pooler_is_optional)

    def lacks_pooler(self, name: str) -> bool:
        """Whether the tensor `name` is of a pooler that was left out, as Hugging Face's masked-LM classes do."""
        return name.startswith(f"{POOLER}/") and self.pooler_is_optional and not self.has(POOLER)

    def load_into(
        self,
        model: keras.layers.Layer,
        prefix: str = "",
        may_be_fresh: Callable[[str], bool] = lambda name: False,
        quiet: bool = False,
    ) -> list[str]:
        """Fills a model's weights from the stored tensors, and logs what was loaded.

        Args:
            model: A whole model, or one part of one.
            prefix: What the stored names of that part start with, such as "encoder/".
            may_be_fresh: Whether the weight of this stored name may stay as it is, if no tensor fits it.
            quiet: Whether to leave out the log's line.

        Returns:
            The stored names of the weights that stayed as they were.

        Raises:
            UserError: If any other weight has no tensor of its shape.
        """
        loaded, fresh = [], []
        for name_in_model, weight in stored_weights(model).items():
            name = prefix + name_in_model
            value = self.tensors[name]() if name in self.tensors else None
            if value is not None and value.shape == tuple(weight.shape):
                weight.assign(value.astype(np.float32, copy=False))
                loaded.append(name)
            elif may_be_fresh(name):
                fresh.append(name)
            else:
                raise self._misfit(name, value, tuple(weight.shape))
        if not quiet:
            self._log_loading(prefix, loaded, fresh)
        return fresh

    def _misfit(self, name: str, value: np.ndarray | None, shape: object) -> UserError:
        cause = "is missing" if value is None else f"has shape {value.shape}, not {shape}"
        return UserError(
            f"{self.source}: the tensor '{self.foreign_names.get(name, name)}' {cause}. "
            "Check that its weights and its config belong together."
        )

    def _log_loading(self, prefix: str, loaded: list[str], fresh: list[str]) -> None:
        wanted = {*loaded, *fresh}
        not_needed = [name for name in self.tensors if name.startswith(prefix) and name not in wanted]
        if not any(name.startswith(("classifier/", "next_sentence/")) for name in wanted):
            # Every backbone has a pooler, but only those two heads read it.
            fresh = [name for name in fresh if not name.startswith(f"{POOLER}/")]
        log.info("%s", load_report.describe(self.source, loaded, fresh, not_needed))
