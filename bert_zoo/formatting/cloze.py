"""What a prompt model stores beside its template: label words and demonstrations."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bert_zoo.formatting.template import Piece, Template, slot_count


@dataclasses.dataclass(frozen=True)
class Demonstration:
    """A labelled example that is shown to the model after the one to classify."""

    texts: tuple[str, ...]
    label: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prompt:
    """The label words that stand for a prompt model's classes, and the demonstrations that it may be shown."""

    words: tuple[str, ...]  # in class order
    word_ids: tuple[tuple[int, ...], ...]
    score_range: tuple[float, ...] = ()  # for regression, the scores that the two words stand for
    demonstrations: tuple[Demonstration, ...] = ()
    demonstration_limit: int | None = None  # most tokens of each of their texts
    draws: int = 1  # sets of demonstrations whose logits a prediction averages
    seed: int = 0


class WordScores(NamedTuple):
    """Class c's logit is the sum over j of `weights[c, j]` times the score of `tokens[c, j]` at `slots[c, j]`.

    The arrays are [classes, pieces of the longest word].
    """

    slots: np.ndarray
    tokens: np.ndarray
    weights: np.ndarray
    # Whether the scores must be log-probabilities. Plain logits do when all classes weigh each slot alike.
    normalised: bool


def word_scores(word_ids: Sequence[Sequence[int]], slots: int) -> WordScores:
    """How to score the label words `word_ids` in a template with `slots` masks.

    A word scores the mean of its pieces, times the number of slots, so that no length is favoured. With one slot all
    pieces are read there; with more, piece j is read at slot j. For words that fill all slots this is the sum of
    their pieces' logits.
    """
    longest = max(map(len, word_ids))
    padded_ids = [[*ids] + [ids[0]] * (longest - len(ids)) for ids in word_ids]  # the padding gets weight 0
    tokens = np.array(padded_ids, np.int32)
    lengths = np.array([[len(ids)] for ids in word_ids])
    weights = np.where(np.arange(longest) < lengths, slots / lengths, 0).astype(np.float32)
    slot_of_piece = np.broadcast_to(np.minimum(np.arange(longest), slots - 1), tokens.shape)
    lengths_differ = len(set(lengths.flat)) > 1
    return WordScores(slot_of_piece, tokens, weights, normalised=slots > 1 and lengths_differ)


def answered(template: Template, word: Sequence[int], limit: int | None) -> Template:
    """A demonstration's template: no [CLS], the label `word` in place of the masks, and texts cut to `limit`.

    Each mask takes one piece of the word, and the last mask takes all that are left.
    """
    masks_left = slot_count(template)
    ids_left = tuple(word)
    pieces = []
    for piece in template:
        if piece.kind == "mask":
            masks_left -= 1
            taken = 1 if masks_left else len(ids_left)
            pieces.append(Piece("literal", ids=ids_left[:taken]))
            ids_left = ids_left[taken:]
        elif piece.kind == "text":
            pieces.append(dataclasses.replace(piece, limit=limit))
        elif piece.kind != "cls":
            pieces.append(piece)
    return tuple(piece for piece in pieces if piece.kind != "literal" or piece.ids)
