"""Finds the rows that a model cannot tell apart, so that a split or a fold keeps them on one side.

Each function gives every row a key. Rows with equal keys are duplicates.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import tokenizers

from bert_zoo.tokenization.tokenizer import Tokenizer

KeysOf = Callable[[Sequence[Any]], list[Hashable]]  # from examples to their keys

_TOKENIZED_TOGETHER = 8192  # texts


def by_tokens(tokenizer: Tokenizer, examples: Sequence[Any]) -> list[Hashable]:
    """Rows are duplicates if their texts have the same tokens, whatever their capitals and the spaces between words."""
    columns = []
    for texts in zip(*(example.texts for example in examples), strict=True):
        plain = [" ".join(text.lower().split()) for text in texts]
        parts = (plain[start : start + _TOKENIZED_TOGETHER] for start in range(0, len(plain), _TOKENIZED_TOGETHER))
        columns.append([np.array(ids, np.int32).tobytes() for part in parts for ids in tokenizer.lists(part)])
    return list(zip(*columns, strict=True))


def by_words(examples: Sequence[Any]) -> list[Hashable]:
    """For rows that no one tokenizer will read. They are duplicates if an uncased BERT finds the same words in them."""
    normalizer, splitter = tokenizers.normalizers.BertNormalizer(), tokenizers.pre_tokenizers.BertPreTokenizer()

    def words(text: str) -> str:
        return " ".join(word for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text)))

    return [tuple(map(words, example.texts)) for example in examples]


def by_spelling(examples: Sequence[Any]) -> list[Hashable]:
    """Rows are duplicates only if their texts are equal."""
    return [example.texts for example in examples]


def groups(keys: Sequence[Hashable]) -> np.ndarray:
    """Numbers the distinct keys in the order in which they first come, and gives each row's number, [rows]."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def token_groups(tokenizer: Tokenizer, examples: Sequence[Any]) -> np.ndarray:
    """The `groups` of the rows that are duplicates `by_tokens`, [rows]."""
    return groups(by_tokens(tokenizer, examples))
