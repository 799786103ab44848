"""What a prompt model stores beside its template: label words and demonstrations."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bert_zoo.text.template import Piece, Template


@dataclasses.dataclass(frozen=True)
class Demonstration:
    texts: tuple[str, ...]
    label: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prompt:
    words: tuple[str, ...]  # in class order
    word_ids: tuple[tuple[int, ...], ...]
    score_range: tuple[float, ...] = ()  # for regression, the scores that the two words stand for
    demonstrations: tuple[Demonstration, ...] = ()
    demonstration_limit: int | None = None  # most tokens of each of their texts
    draws: int = 1  # sets of demonstrations whose logits a prediction averages
    seed: int = 0


class WordScores(NamedTuple):
    """Class c's logit is the sum over j of `weights[c, j]` times the score of `tokens[c, j]` at `slots[c, j]`."""

    slots: np.ndarray
    tokens: np.ndarray
    weights: np.ndarray
    # Whether the scores must be log-probabilities. Plain logits do when all classes weigh each slot alike.
    normalised: bool


def word_scores(word_ids: Sequence[Sequence[int]], slots: int) -> WordScores:
    """A word scores the mean of its own pieces, times the number of slots, so that no length is favoured.

    With one slot all pieces are read there; with more, piece j is read at slot j. For words that fill all slots
    this is the sum of their pieces' logits.
    """
    longest = max(map(len, word_ids))
    tokens = np.array([[*ids] + [ids[0]] * (longest - len(ids)) for ids in word_ids], np.int32)
    lengths = np.array([[len(ids)] for ids in word_ids])
    weights = np.where(np.arange(longest) < lengths, slots / lengths, 0).astype(np.float32)
    positions = np.broadcast_to(np.minimum(np.arange(longest), slots - 1), tokens.shape)
    return WordScores(positions, tokens, weights, normalised=slots > 1 and len(set(lengths.flat)) > 1)


def answered(template: Template, word: Sequence[int], limit: int | None) -> Template:
    """A demonstration's template: no [CLS], and the label word in place of the masks."""
    masks = [index for index, piece in enumerate(template) if piece.kind == "mask"]
    pieces = []
    for index, piece in enumerate(template):
        if piece.kind == "mask":
            at = masks.index(index)
            pieces.append(Piece("literal", ids=tuple(word[at:] if index == masks[-1] else word[at : at + 1])))
        elif piece.kind != "cls":
            pieces.append(dataclasses.replace(piece, limit=limit) if piece.kind == "text" else piece)
    return tuple(piece for piece in pieces if piece.kind != "literal" or piece.ids)
