"""Which text goes before an embedding model's input: a named prompt, a user's own, or that of a side of a search."""

import dataclasses
import re
from typing import NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, suggest
from bert_zoo.settings.commands.shared import PromptSettings
from bert_zoo.store.sentence_pipeline import NamedPrompts
from bert_zoo.store.stored_model import ModelCard

QUERY_NAMES = ("query",)
PASSAGE_NAMES = ("document", "passage", "corpus")  # in the order in which sentence-transformers looks for them


class SearchPrompts(NamedTuple):
    query: str
    passage: str


def text_of(card: ModelCard, prompt: str | None, flag: str = "--prompt") -> str | None:
    """The text for a flag's value, which is a prompt's name or the text itself. None stays None."""
    if prompt is None:
        return None
    named = card.named_prompts.texts if card.named_prompts else {}
    if prompt in (*QUERY_NAMES, *PASSAGE_NAMES):
        text = _first_named(card, (prompt, *(PASSAGE_NAMES if prompt in PASSAGE_NAMES else ())))
        if not text:
            log.info("The model has no prompt named '%s', so nothing is put before the texts.", prompt)
        return _checked(card, text)
    if prompt not in named and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", prompt):  # it would run into the first word
        raise UserError(
            f"{flag}: the model has no prompt named '{prompt}'. {suggest(prompt, {*named, 'query', 'passage'})} "
            f"To put that word first, end it with a space, as in '{prompt}: '."
        )
    return _checked(card, named.get(prompt, prompt))


def for_search(card: ModelCard, settings: PromptSettings) -> SearchPrompts:
    """The prompts that the flags give, or else the model's own for each side."""

    def of_side(given: str | None, flag: str, names: tuple[str, ...]) -> str:
        text = text_of(card, given, flag)
        return _checked(card, _first_named(card, names)) if text is None else text

    return SearchPrompts(
        of_side(settings.query_prompt, "--query_prompt", QUERY_NAMES),
        of_side(settings.passage_prompt, "--passage_prompt", PASSAGE_NAMES),
    )


def refuse_for_search(settings: PromptSettings) -> None:
    """For a model that does not embed queries and passages apart."""
    if settings.query_prompt is not None or settings.passage_prompt is not None:
        raise UserError("--query_prompt and --passage_prompt are for an embedding model that searches.")


def with_search_prompts(card: ModelCard, prompts: SearchPrompts) -> ModelCard:
    """The card of a model that is trained with these prompts, and so must be used with them."""
    named = card.named_prompts or NamedPrompts(texts={})
    if not (any(prompts) or named.texts):
        return card
    passage_names = ["document", *(name for name in PASSAGE_NAMES if name in named.texts)]
    texts = named.texts | {"query": prompts.query} | dict.fromkeys(passage_names, prompts.passage)
    named = dataclasses.replace(named, texts=texts)
    assert card.sentence is not None
    sentence = dataclasses.replace(card.sentence, prefix=named.default_text if named.default else card.sentence.prefix)
    return dataclasses.replace(card, named_prompts=named, sentence=sentence)


def _first_named(card: ModelCard, names: tuple[str, ...]) -> str:
    """The first text under one of the names. A model that has none of the names uses its default prompt."""
    named = card.named_prompts.texts if card.named_prompts else {}
    texts = [named[name] for name in names if name in named]
    if not texts:
        return card.sentence.prefix if card.sentence else card.default_prompt
    return next(filter(None, texts), "")


def are_supported(card: ModelCard) -> bool:
    """Whether the model pools a prompt's tokens with those of the text, as we do."""
    return card.named_prompts is None or card.named_prompts.pooled


def _checked(card: ModelCard, text: str) -> str:
    if text and not are_supported(card):
        raise UserError("The model leaves a prompt's tokens out of its pooling, which is not supported.")
    return text
