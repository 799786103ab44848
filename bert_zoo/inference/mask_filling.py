"""The likeliest tokens for each `{mask}` in a text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from bert_zoo.devices import strategy
from bert_zoo.errors import UserError
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.kinds.base import Answer
from bert_zoo.models.mask_filler import MaskFiller
from bert_zoo.settings.commands import Precision

MASK = "{mask}"

_MOST_MASKS_IN_A_CALL = 512  # each has a logit for every token of the vocabulary


class Cloze(NamedTuple):
    """A text's ids, with its special tokens, and the positions of its masks."""

    ids: list[int]
    slots: list[int]


class MaskFilling:
    """A model's masked-LM head, ready to answer.

    Args:
        model: A model that has such a head.
        precision: What its backbone computes in.
    """

    def __init__(self, model: LoadedModel, precision: Precision) -> None:
        if not model.stored.has("masked_lm"):
            raise UserError(
                f"{model.stored.source}: it has no masked-LM head, so it cannot fill masks. "
                "Give a pre-trained model, and not one that was fine-tuned from it."
            )
        self._tokenizer = model.card.tokenizer
        self._max_length = model.max_length
        with strategy.precision(precision):
            self._filler = MaskFiller(model.backbone)
        model.stored.load_into(self._filler.masked_lm, "masked_lm/")

    def cloze(self, text: str, place: str) -> Cloze:
        """Tokenizes a text as a prompt's template is tokenized. `place` names its file and row in a refusal."""
        # A space before a mask belongs to the token that the mask stands for.
        first, *others = (stretch.rstrip() for stretch in text.strip().split(MASK))
        if not others:
            raise UserError(f"{place}: the text has no {MASK}. Write that, with its braces, where a word is missing.")
        special = self._tokenizer.special
        ids, slots = [special["cls"], *self._tokenizer.lists([first])[0]], []
        for stretch in others:
            slots.append(len(ids))
            ids += [special["mask"], *self._tokenizer.continuing_ids(stretch)]
            if len(ids) >= self._max_length:
                raise UserError(f"{place}: the text has over the {self._max_length} tokens that fit. Shorten it.")
        return Cloze([*ids, special["sep"]], slots)

    def answers(self, clozes: Sequence[Cloze], top_k: int, batch_size: int) -> Iterator[Answer]:
        """For each text, its `candidates`: for each mask, the `top_k` tokens with their probabilities."""
        most_masks = max((len(cloze.slots) for cloze in clozes), default=1)
        rows_in_call = max(1, min(batch_size, _MOST_MASKS_IN_A_CALL // most_masks))
        for start in range(0, len(clozes), rows_in_call):
            yield from self._answer(clozes[start : start + rows_in_call], top_k)

    def _answer(self, clozes: Sequence[Cloze], top_k: int) -> Iterator[Answer]:
        rows = {
            "token_ids": tf.ragged.constant([cloze.ids for cloze in clozes]),
            "slots": tf.ragged.constant([cloze.slots for cloze in clozes]).to_tensor(),
        }
        # The embedding table may have spare rows past the last token.
        log_probabilities = self._filler.log_probabilities(rows)[..., : self._tokenizer.size]
        best = tf.math.top_k(log_probabilities, min(top_k, self._tokenizer.size))
        for cloze, ids, probabilities in zip(clozes, best.indices.numpy(), np.exp(best.values), strict=True):
            masks = range(len(cloze.slots))
            yield {"candidates": [self._candidates(ids[mask], probabilities[mask]) for mask in masks]}

    def _candidates(self, ids: np.ndarray, probabilities: np.ndarray) -> list[Answer]:
        return [
            {"token": self._tokenizer.spelling(token_id), "probability": probability}
            for token_id, probability in zip(ids.tolist(), probabilities.tolist(), strict=True)
        ]
