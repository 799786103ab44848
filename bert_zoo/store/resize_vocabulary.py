"""Gives a stored model a longer vocabulary."""

import dataclasses
import functools

import numpy as np

from bert_zoo.console import log
from bert_zoo.store.stored_model import StoredModel
from bert_zoo.text.wordpiece import WordPiece

# The tensors that have a row for each token.
_PER_TOKEN = ("encoder/embeddings/words", "masked_lm/bias")


def with_vocabulary(stored: StoredModel, tokenizer: WordPiece) -> StoredModel:
    """The same model with a vocabulary that extends its own.

    Old tokens keep their rows. A new one starts at the mean of the pieces that it used to be cut into.
    """
    card, old_tokenizer = stored.card, stored.card.tokenizer
    new_tokens = [tokenizer.spelling(token_id) for token_id in range(old_tokenizer.size, tokenizer.size)]
    unknown = [old_tokenizer.special["unk"]]
    old_pieces = [ids or unknown for ids in old_tokenizer(new_tokens).to_list()]

    def read_grown(name: str) -> np.ndarray:
        rows = stored.tensors[name]()
        new_rows = [rows[ids].mean(axis=0) for ids in old_pieces]
        spare_rows = rows[tokenizer.size :]
        return np.concatenate([rows[: old_tokenizer.size], new_rows, spare_rows])

    log.info("%s: its vocabulary grows by %s tokens.", stored.source, f"{len(new_tokens):,}")
    grown = {name: functools.partial(read_grown, name) for name in _PER_TOKEN if name in stored.tensors}
    encoder = dataclasses.replace(card.encoder, vocab_size=max(card.encoder.vocab_size, tokenizer.size))
    card = dataclasses.replace(card, encoder=encoder, tokenizer=tokenizer)
    return dataclasses.replace(stored, card=card, tensors={**stored.tensors, **grown})
