"""Gives a stored model a longer vocabulary."""

import collections
import dataclasses
import functools

import numpy as np

from bert_zoo.console import log
from bert_zoo.store.stored_model import StoredModel
from bert_zoo.tokenization.wordpiece import WordPiece

_WORDS = "encoder/embeddings/words"
_PER_TOKEN = (_WORDS, "masked_lm/bias")  # the tensors that have a row for each token
_NUDGE = 0.25  # of the spread between tokens, for one that keeps the meaning of its pieces


def with_vocabulary(stored: StoredModel, tokenizer: WordPiece) -> StoredModel:
    """The same model with a vocabulary that extends its own.

    Old tokens keep their rows. A new one starts at the mean of the pieces that it used to be cut into. Where that
    would leave it no different from another token, as all that were unknown would be, it is moved at random.
    """
    card, old_tokenizer = stored.card, stored.card.tokenizer
    new_tokens = [tokenizer.spelling(token_id) for token_id in range(old_tokenizer.size, tokenizer.size)]
    unknown = old_tokenizer.special["unk"]
    old_pieces = [ids or [unknown] for ids in old_tokenizer(new_tokens).to_list()]
    distances = _distances(old_pieces, unknown)

    def read_grown(name: str) -> np.ndarray:
        rows = stored.tensors[name]()
        new_rows = np.array([rows[ids].mean(axis=0) for ids in old_pieces])
        if name == _WORDS:
            directions = np.random.default_rng(0).standard_normal(new_rows.shape, np.float32)
            new_rows = new_rows + distances[:, None] * directions * rows.std(axis=0, dtype=np.float32)
        spare_rows = rows[tokenizer.size :]
        return np.concatenate([rows[: old_tokenizer.size], new_rows, spare_rows])

    log.info("%s: its vocabulary grows by %s tokens.", stored.source, f"{len(new_tokens):,}")
    grown = {name: functools.partial(read_grown, name) for name in _PER_TOKEN if name in stored.tensors}
    encoder = dataclasses.replace(card.encoder, vocab_size=max(card.encoder.vocab_size, tokenizer.size))
    card = dataclasses.replace(card, encoder=encoder, tokenizer=tokenizer)
    return dataclasses.replace(stored, card=card, tensors={**stored.tensors, **grown})


def _distances(old_pieces: list[list[int]], unknown: int) -> np.ndarray:
    """How far to move each new token from the mean of its pieces, [tokens], in units of the spread between tokens."""
    piece_sets = [frozenset(ids) for ids in old_pieces]
    counts = collections.Counter(piece_sets)
    is_unknown = np.array([unknown in pieces for pieces in piece_sets])
    has_twin = np.array([counts[pieces] > 1 or len(pieces) == 1 for pieces in piece_sets])
    return np.where(is_unknown, 1, _NUDGE * has_twin).astype(np.float32)
