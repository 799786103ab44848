"""What a training run starts from: an architecture, a tokenizer and perhaps weights."""

import dataclasses
import functools
import gc
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.devices import strategy as strategies
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.layers.base import named_weights
from bert_zoo.models.base import HeadedModel
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.commands import StartSettings, TrainingSettings
from bert_zoo.settings.resumable import Default
from bert_zoo.store import change_classes, loading, resize_vocabulary
from bert_zoo.store.stored_model import ModelCard, StoredModel
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.tokenization.tokenizer import Tokenizer
from bert_zoo.tokenization.wordpiece import WordPiece
from bert_zoo.training import lengths


@dataclasses.dataclass(frozen=True)
class StartingPoint:
    """The starting point of a run.

    Attributes:
        card: The model that is to be trained.
        stored: The model whose weights it starts from, or None if it starts from scratch.
        row_lengths: How many tokens the model reads of some of its rows, [rows], if the defaults follow that.
    """

    card: ModelCard
    stored: StoredModel | None
    row_lengths: np.ndarray = dataclasses.field(default_factory=lambda: lengths.UNMEASURED)

    def with_card(self, **changes: Any) -> "StartingPoint":
        return dataclasses.replace(self, card=dataclasses.replace(self.card, **changes))

    def with_length(self, max_length: int | None, row_lengths: np.ndarray) -> "StartingPoint":
        """The start of a model that reads `max_length` tokens of rows that have `row_lengths` [rows]."""
        return dataclasses.replace(self.with_card(max_length=max_length), row_lengths=row_lengths.clip(0, max_length))

    @functools.cached_property
    def fingerprints(self) -> dict[str, Any]:
        """What must be the same about the starting point for a run to resume. It takes a pass over the weights."""
        return {
            "encoder": self.card.encoder.to_dict(),
            "vocabulary_sha256": self.card.tokenizer.fingerprint,
            "tokenizer": self.card.tokenizer.settings(),
            "model_sha256": files.digest(self.stored.weight_files) if self.stored else None,
        }

    def for_head(self, card: ModelCard, head: str) -> "StartingPoint":
        """The start of the model that `card` describes, with as much of the stored `head` as suits it.

        Where classes or tags were added, removed or reordered, those that remain keep their weights. A head for other
        classes is dropped, even where its shape would fit.
        """
        stored = self.stored
        if stored is None or not stored.has(head):
            return StartingPoint(card, stored)
        was = stored.card
        if was.kind == card.kind:
            if was.labels == card.labels:
                return StartingPoint(card, stored)
            if not was.labels and change_classes.means_no_and_yes(card.labels):
                log.info("The score of %s starts as the logit of '%s'.", stored.source, card.labels[1])
                return StartingPoint(card, change_classes.score_as_two_classes(stored))
            columns = change_classes.columns_for(was.labels, card.labels, stored.is_foreign)
            if kept := len(columns) - columns.count(None):
                message = "%d of the %d classes keep the weights that they have in %s."
                log.info(message, kept, len(columns), stored.source)
                return StartingPoint(card, change_classes.with_classes(stored, head, columns))
        return StartingPoint(card, stored.without(head))

    def has_trained(self, head: str) -> bool:
        """Whether that head comes with the weights."""
        return self.stored is not None and self.stored.has(head)

    def build(
        self, make: Callable[[Backbone], HeadedModel], settings: TrainingSettings, strategy: tf.distribute.Strategy
    ) -> HeadedModel:
        """Builds a model from the run's seed, and fills it with whatever stored weights fit.

        Args:
            make: Puts the heads on a backbone.
            settings: Give the seed and the precision.
            strategy: The strategy under which the model will be trained.
        """
        gc.collect()  # frees any earlier model that is garbage, before this one needs the room
        stored, source_shapes = self.stored, self._source_shapes()
        keras.utils.set_random_seed(settings.seed)
        with strategy.scope(), strategies.precision(settings.precision):
            model = make(Backbone(self.card.encoder, will_be_loaded=stored is not None and source_shapes is None))
        if stored is None:
            return model
        weights = named_weights(model)

        def may_be_fresh(name: str) -> bool:
            """True for a head that is wholly absent, and for a tensor that the source's architecture cannot have."""
            part = name.partition("/")[0]
            if part != "encoder":
                return not stored.has(part)
            if stored.lacks_pooler(name):
                return True
            return source_shapes is not None and source_shapes.get(name) != weights[name].shape

        stored.load_into(model, may_be_fresh=may_be_fresh)
        return model

    def _source_shapes(self) -> dict[str, Any] | None:
        """The shapes of the stored encoder's tensors, if its architecture is not the one being trained."""
        if self.stored is None or self.stored.card.encoder == self.card.encoder:
            return None
        weights = named_weights(Backbone(self.stored.card.encoder, will_be_loaded=True))
        return {f"encoder/{name}": weight.shape for name, weight in weights.items()}


def open_start(
    settings: StartSettings, from_data: Callable[[], Tokenizer], offered: Tokenizer | None = None
) -> StartingPoint:
    """Opens what `--model`, `--vocab`, `--encoder` and `--set` name. The card has no head yet.

    Args:
        settings: The command's settings.
        from_data: Gives the tokenizer when neither `--model` nor `--vocab` does.
        offered: The tokenizer that the data was made with. It may extend the model's vocabulary.
    """
    # A foreign checkpoint whose vocabulary has no capitals is lower-cased for training, unless the data keeps case.
    for_training = offered is None or offered.lower_case
    vocabulary = loading.open_tokenizer(settings.vocab, settings.lower_case, for_training) if settings.vocab else None
    if settings.model:
        stored = loading.open_model(settings.model, settings.lower_case, for_training)
        return _from_model(settings, stored, vocabulary, offered)
    return _from_scratch(settings, vocabulary, from_data)


def with_casing(settings: Any, source: str) -> Any:
    """Fills in a study's `lower_case`, as a run from the model or the vocabulary `source` would."""
    tokenizer = loading.open_tokenizer(source, settings.lower_case, for_training=True)
    return settings.with_defaults(lower_case=Default(tokenizer.lower_case))


def _from_model(
    settings: StartSettings, stored: StoredModel, vocabulary: Tokenizer | None, offered: Tokenizer | None
) -> StartingPoint:
    tokenizer = stored.card.tokenizer
    candidate = vocabulary or offered
    if isinstance(tokenizer, WordPiece) and candidate is not None:
        extended = tokenizer.extended_by(candidate)
        if extended:
            stored = resize_vocabulary.with_vocabulary(stored, extended)
            tokenizer = extended
    if vocabulary and vocabulary.fingerprint != tokenizer.fingerprint:
        raise UserError(f"--vocab={settings.vocab} is neither the vocabulary of {settings.model} nor an extension.")
    encoder = encoder_settings.resolve(settings.encoder, settings.set, stored.card.encoder)
    card = dataclasses.replace(stored.card.bare(), encoder=encoder, tokenizer=tokenizer, origin=settings.model)
    return StartingPoint(card, stored)


def _from_scratch(
    settings: StartSettings, vocabulary: Tokenizer | None, from_data: Callable[[], Tokenizer]
) -> StartingPoint:
    encoder = encoder_settings.resolve(settings.encoder, settings.set)
    tokenizer = vocabulary or from_data()
    tokenizer_files.check_casing(tokenizer, settings.lower_case, "the data")
    if "vocab_size" not in (settings.set or {}):
        encoder = dataclasses.replace(encoder, vocab_size=tokenizer.size)
    elif encoder.vocab_size < tokenizer.size:
        raise UserError(
            f"--set: vocab_size={encoder.vocab_size} is less than the vocabulary's {tokenizer.size} tokens."
        )
    return StartingPoint(ModelCard(encoder=encoder, tokenizer=tokenizer), None)
