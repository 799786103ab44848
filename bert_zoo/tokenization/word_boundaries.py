"""Tells which tokens go on with a word, for whole-word masking."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from bert_zoo import scripts
from bert_zoo.tokenization.strings import as_lists
from bert_zoo.tokenization.tokenizer import Tokenizer

_CHINESE = re.compile(f"[{scripts.CHINESE}]")


def marked(tokenizer: Tokenizer, sentences: Sequence[str]) -> list[list[int]]:
    """The sentences' ids, with ~id for a token that continues a word. Chinese words are those that jieba finds."""
    if any(map(_CHINESE.search, sentences)):
        ids, starts, _ = tokenizer.spans(tf.constant(sentences))
    else:
        ids, starts = tokenizer(sentences), None
    flat_ids = ids.values.numpy()
    continues = np.isin(flat_ids, list(tokenizer.continuations))
    if starts is not None:
        _mark_chinese(continues, sentences, starts)
    has_tokens = ids.row_lengths().numpy() > 0
    continues[ids.row_starts().numpy()[has_tokens]] = False
    return as_lists(ids.with_values(np.where(continues, ~flat_ids, flat_ids)))


def _mark_chinese(continues: np.ndarray, sentences: Sequence[str], starts: tf.RaggedTensor) -> None:
    """Sets `continues`, which has an entry for each of `starts.values`, for the tokens that start in Chinese."""
    offsets = starts.values.numpy().tolist()
    for sentence, (first, end) in zip(sentences, itertools.pairwise(starts.row_splits.numpy()), strict=True):
        is_inside_word = _inside_words(sentence)
        for index in range(first + 1, end):
            if offsets[index] in is_inside_word:
                shares_character = offsets[index] == offsets[index - 1]
                continues[index] = is_inside_word[offsets[index]] or shares_character


def _inside_words(sentence: str) -> dict[int, bool]:
    """For the byte at which each Chinese character starts, whether the character goes on with a word."""
    import rjieba

    if not _CHINESE.search(sentence):
        return {}
    is_inside_word = {}
    offset = 0
    for word in rjieba.cut(sentence):
        for index, character in enumerate(word):
            if _CHINESE.match(character):
                is_inside_word[offset] = index > 0
            offset += len(character.encode())
    return is_inside_word
