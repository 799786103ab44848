"""The cards of task heads that were trained elsewhere."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from bert_zoo.formatting.windows import QuestionAnsweringConfig
from bert_zoo.store.stored_model import ModelCard

# What a classifier's outputs stand for: one class of several, any number of them, or scores.
Problem = Literal["classes", "multi_label", "scores"]

_LABEL_SEPARATOR = "|"


def classifier(card: ModelCard, names: Sequence[str], problem: Problem, pair: bool = False) -> ModelCard:
    """The card of a classifier that may be given single texts or pairs.

    Args:
        card: The card of its encoder.
        names: A name for each of its outputs.
        problem: What the outputs stand for. A single output is always a score.
        pair: Whether pairs are the likelier input.
    """
    card = dataclasses.replace(card, kind="classifier", template=card.plain_template(pair), takes_any_text_count=True)
    if len(names) == 1:
        return dataclasses.replace(card, score_activation="sigmoid" if problem == "multi_label" else None)
    card = dataclasses.replace(card, labels=tuple(names))
    if problem == "multi_label":
        return dataclasses.replace(card, kind="multi_label", separator=_LABEL_SEPARATOR)
    if problem == "scores":
        return dataclasses.replace(card, kind="scores")
    return card


def reader(card: ModelCard, style: Literal["span", "question"]) -> ModelCard:
    """The card of a model that answers a question with a span of its passage, or with one of its choices."""
    return dataclasses.replace(
        card, kind="reader", template=card.plain_template(True), reading=QuestionAnsweringConfig(style=style)
    )


def tagger(card: ModelCard, labels: Sequence[str]) -> ModelCard:
    """The card of a model that gives each token a label."""
    return dataclasses.replace(card, kind="tagger", template=card.plain_template(False), labels=tuple(labels))


def numbered(count: int) -> tuple[str, ...]:
    """Names for outputs that have none."""
    return tuple(str(index) for index in range(count))
