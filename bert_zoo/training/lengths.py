"""Measures a user's rows, for the defaults that follow their lengths."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from bert_zoo.tokenization.tokenizer import Tokenizer

UNMEASURED = np.zeros(1)  # stands for the lengths of rows that the defaults are not to follow

_MEASURED_ROWS = 5000
_SHARE_THAT_FITS = 0.99  # one freak row does not set the cost of every step
_TEMPLATE_TOKENS = 4  # the most special tokens around a pair


def of_rows(tokenizer: Tokenizer, examples: Sequence[Any]) -> np.ndarray:
    """How many tokens each row of a fixed sample has, special ones included, [rows]."""
    sample = random.Random(0).sample(examples, min(len(examples), _MEASURED_ROWS))
    columns = zip(*(example.texts for example in sample), strict=True)
    return _TEMPLATE_TOKENS + np.sum([tokenizer(list(texts)).row_lengths() for texts in columns], axis=0)


def inputs_a_row(examples: Sequence[Any]) -> int:
    """How many inputs the model reads for nearly any row: one, or one for each choice of a question."""
    return max(1, longest(np.array([len(getattr(example, "choices", ())) for example in examples])))


def longest(row_lengths: np.ndarray) -> int:
    """The length that holds nearly all of the rows whole."""
    return int(np.quantile(row_lengths, _SHARE_THAT_FITS, method="higher"))
