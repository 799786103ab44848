"""Gives a run's starting point its prompt."""

import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.errors import UserError
from bert_zoo.formatting.template import Formatter
from bert_zoo.models.prompt import PromptModel
from bert_zoo.settings.resumable import Default
from bert_zoo.store import loading
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf.data import Data
from sflm_tf.prompts import choose as prompt_choice
from sflm_tf.settings import TrainSettings


def with_prompt(settings: TrainSettings, data: Data, start: StartingPoint) -> tuple[TrainSettings, StartingPoint]:
    """Fills in the template and the label words, and puts them on the card with any demonstrations."""
    card, stored = start.card, start.stored
    assert stored is not None
    assert card.max_length is not None
    describes_demonstrations = settings.similarity_filter or settings.draws
    if describes_demonstrations and not prompt_choice.uses_demonstrations(settings, data):
        raise UserError("--similarity_filter and --draws are about demonstrations, so they need --demonstrations.")
    if not stored.has("masked_lm"):
        raise UserError(
            f"{settings.model}: it has no masked-LM head, which a prompt needs. "
            "Start from a pre-trained model, or use --method=embedding."
        )
    embedder = None
    if settings.similarity_filter:
        embedder = loading.open_model(settings.similarity_filter, with_pipeline=False)
    source, template, prompt = prompt_choice.choose(settings, data, start, card.max_length)
    words = dict(zip(data.class_names, prompt.words, strict=True))
    settings = settings.with_defaults(template=Default(source), label_words=Default(words))
    return settings, start.with_card(kind="prompt", template=template, prompt=prompt, embedder=embedder)


def untrained(settings: TrainSettings, start: StartingPoint) -> tuple[PromptModel, Formatter]:
    """The prompt of `start` on one device, to answer rows as it is, and the formatter of those rows."""
    kind = kinds.of(start.card)
    formatter = kind.formatter(start.card.max_length or 0)
    model = start.build(lambda backbone: kind.build(backbone, formatter), settings, tf.distribute.get_strategy())
    assert isinstance(model, PromptModel)
    return model, formatter
