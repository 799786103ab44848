"""A stored model, built and filled with its weights. `bert_zoo.Model` is its public face."""

import dataclasses

from bert_zoo import kinds
from bert_zoo.devices import strategy
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.formatting.prefixed import PrefixedFormatter
from bert_zoo.formatting.template import Formatter
from bert_zoo.inference.embedder import Embedder, PipelineEmbedder
from bert_zoo.inference.predictor import Predictor
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.kinds.base import Kind
from bert_zoo.settings.commands import LongText, Precision
from bert_zoo.settings.commands.shared import PromptSettings
from bert_zoo.store import loading, prompts
from bert_zoo.store.sentence_pipeline import Similarity


class LoadedModel(UsableModel):
    """What the commands use to predict, embed, evaluate and export.

    Args:
        source: whatever a user may give as a model.
        precision: what to compute in.
        max_length: most tokens in an example. By default, the model's own.
        lower_case: overrides the casing of a checkpoint from another library.
        long_text: what is read of a longer text. By default, what the model was trained to read.
    """

    def __init__(
        self,
        source: str,
        precision: Precision = "auto",
        max_length: int | None = None,
        lower_case: bool | None = None,
        long_text: LongText | None = None,
    ) -> None:
        self.stored = loading.open_model(source, lower_case)
        self.source, self.files = self.stored.source, self.stored.weight_files
        self.card = dataclasses.replace(self.stored.card, long_text=long_text or self.stored.card.long_text)
        self.max_length = max_length or self.card.max_length or self.card.encoder.max_position_embeddings
        self._given_max_length = max_length
        self._embedders: dict[str | None, Embedder] = {}
        self._predictors: dict[int, Predictor] = {}  # by the number of texts; the card's own comes first
        kind = kinds.of(self.card) if kinds.has_task_head(self.card) else None
        with strategy.precision(precision):
            self.backbone = Backbone(self.card.encoder, will_be_loaded=True)
        self.backbone.check_length(self.max_length, "--max_length")
        if kind is None:
            self.stored.load_into(self.backbone, "encoder/", self.stored.lacks_pooler)
            return
        formatter = self._formatter(kind)
        with strategy.precision(precision):
            model = kind.build(self.backbone, formatter)
        if kind.uses_pooler(self.backbone):
            self.stored.load_into(model)
        else:
            self.stored.load_into(model, may_be_fresh=self.stored.lacks_pooler)
        self._predictors[formatter.texts] = Predictor(kind, model, formatter)

    def _formatter(self, kind: Kind) -> Formatter:
        formatter = kind.formatter(self.max_length)
        return PrefixedFormatter(formatter, self.card.default_prompt) if self.card.default_prompt else formatter

    @property
    def predictor(self) -> Predictor:
        """The model with its task head and its card's template. Asking one that has no head is the user's mistake."""
        if not self.has_task_head:
            raise UserError(f"{self.stored.source}: {self._why_no_answers()}")
        return next(iter(self._predictors.values()))

    def _why_no_answers(self) -> str:
        if self.stored.unread_head:
            return (
                f"{self.stored.unread_head} `sflm train --method=embedding` with this --model fits a new head to your "
                "labelled rows, and `embed` works as it is."
            )
        if self.stored.has("classifier"):
            return (
                "it does not say what its classifier takes and gives. "
                "Run `bert-zoo convert --to=zoo` on it first, with `--labels` and `--pair` if they apply."
            )
        cause = "it has no trained task head, so it has no labels to give. Run `bert-zoo finetune` on it first"
        if self.stored.has("masked_lm"):
            return f"{cause}, or use `embed`, `fill_mask` or `evaluate --masked_lm`."
        return f"{cause}, or use `embed`."

    def predictor_for(self, text_count: int, source: str | None) -> Predictor:
        usual = self.predictor
        if text_count not in self._predictors:
            if not self.card.takes_any_text_count:
                raise self._wrong_text_count(text_count, source)
            kind = kinds.of(dataclasses.replace(self.card, template=self.card.plain_template(pair=text_count == 2)))
            self._predictors[text_count] = Predictor(kind, usual.model, self._formatter(kind))
        return self._predictors[text_count]

    def embedder(self, pooling: str | None = None) -> Embedder:
        if pooling not in self._embedders:
            embedder: Embedder
            if pooling is None and self.card.sentence:
                embedder = PipelineEmbedder(self.backbone, self.card, self.stored, self._given_max_length)
            else:
                embedder = Embedder(self.backbone, self.card, [pooling or "mean"], self.max_length)
            self._embedders[pooling] = embedder
        return self._embedders[pooling]

    def prompt(self, given: str | None) -> str | None:
        return prompts.text_of(self.card, given)

    def search_prompts(self, settings: PromptSettings) -> prompts.SearchPrompts:
        return prompts.for_search(self.card, settings)

    @property
    def similarity(self) -> Similarity:
        return self.card.sentence.similarity if self.card.sentence else "cosine"
