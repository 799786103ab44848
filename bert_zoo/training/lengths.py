"""The default `--max_length`, which follows a user's rows, and the micro-batches that long rows need."""

import dataclasses
import math
import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from bert_zoo.console import log
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.tokenization.tokenizer import Tokenizer

Settings = TypeVar("Settings", bound=TrainingSettings)

USUAL = 128  # tokens. A model gets no fewer, as the texts that it answers may be longer than its training rows.

UNMEASURED = np.zeros(1)  # stands for the lengths of rows that the defaults are not to follow

_MEASURED_ROWS = 5000
_SHARE_THAT_FITS = 0.99  # one freak row does not set the cost of every step
_ROUNDED_TO = 64
_TEMPLATE_TOKENS = 4  # the most special tokens around a pair


def of_rows(tokenizer: Tokenizer, examples: Sequence[Any]) -> np.ndarray:
    """How many tokens each row of a fixed sample has, special ones included, [rows]."""
    sample = random.Random(0).sample(examples, min(len(examples), _MEASURED_ROWS))
    columns = zip(*(example.texts for example in sample), strict=True)
    return _TEMPLATE_TOKENS + np.sum([tokenizer(list(texts)).row_lengths() for texts in columns], axis=0)


def to_hold(row_lengths: np.ndarray, least: int, limit: int) -> int:
    """The length that holds nearly all of the rows whole.

    Args:
        row_lengths: Their numbers of tokens, [rows].
        least: The length for short rows.
        limit: The most tokens that the model can read.
    """
    needed = _of_longest(row_lengths)
    if needed <= least or limit <= least:
        return min(least, limit)
    length = min(_ROUNDED_TO * math.ceil(needed / _ROUNDED_TO), limit)
    reason = "to hold the rows" if needed <= length else "which is the most that the model reads"
    log.info("Using --max_length=%d, %s.", length, reason)
    return length


def with_micro_batches(settings: Settings, row_lengths: np.ndarray, replicas: int) -> Settings:
    """Fills in `accumulation`, so that long rows need about as much memory as a batch of usual ones.

    Args:
        settings: The command's settings.
        row_lengths: How many tokens the model reads of each row, [rows].
        replicas: How many devices share a batch.
    """
    if settings.accumulation:
        return settings
    rows = max(1, settings.batch_size // replicas)
    fewest = max(1, _of_longest(row_lengths) // USUAL)
    even_splits = (count for count in range(fewest, rows) if rows % count == 0)
    return dataclasses.replace(settings, accumulation=next(even_splits, rows))


def _of_longest(row_lengths: np.ndarray) -> int:
    return int(np.quantile(row_lengths, _SHARE_THAT_FITS, method="higher"))
