"""The likeliest tokens for each `{mask}` in a text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from bert_zoo.devices import strategy
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Rows
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.runner import Runner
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
        self._runners: dict[tuple[int, int], Runner] = {}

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
        runner = self._runner(most_masks, min(top_k, self._tokenizer.size))
        for start in range(0, len(clozes), rows_in_call):
            batch = clozes[start : start + rows_in_call]
            best = runner(_as_rows(batch, most_masks), rows_in_call)
            for cloze, ids, probabilities in zip(batch, best["ids"], best["probabilities"], strict=True):
                masks = range(len(cloze.slots))
                yield {"candidates": [self._candidates(ids[mask], probabilities[mask]) for mask in masks]}

    def _runner(self, masks: int, top_k: int) -> Runner:
        """Gives the `ids` and `probabilities` of the likeliest tokens, each [B, masks, top_k]."""

        def likeliest(rows: Rows) -> dict[str, tf.Tensor]:
            # The embedding table may have spare rows past the last token.
            best = tf.math.top_k(self._filler.log_probabilities(rows)[..., : self._tokenizer.size], top_k)
            return {"ids": best.indices, "probabilities": tf.exp(best.values)}

        if (masks, top_k) not in self._runners:
            self._runners[masks, top_k] = Runner(likeliest)
        return self._runners[masks, top_k]

    def _candidates(self, ids: np.ndarray, probabilities: np.ndarray) -> list[Answer]:
        return [
            {"token": self._tokenizer.spelling(token_id), "probability": probability}
            for token_id, probability in zip(ids.tolist(), probabilities.tolist(), strict=True)
        ]


def _as_rows(clozes: Sequence[Cloze], masks: int) -> Rows:
    """Ragged `token_ids`, and `slots` [B, masks] that are padded with 0."""
    slots = [cloze.slots + [0] * (masks - len(cloze.slots)) for cloze in clozes]
    return {"token_ids": batching.ragged([cloze.ids for cloze in clozes]), "slots": tf.constant(slots)}
