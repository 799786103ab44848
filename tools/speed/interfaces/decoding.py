"""How the peers make a row's answer from a model's outputs, in NumPy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_TOP_TOKENS = 5
_SPAN_CANDIDATES = 20  # of starts, and of ends, as in Google's SQuAD code
_LONGEST_SPAN = 50


class Row(NamedTuple):
    texts: list[str]
    encoding: Any  # the Rust tokenizer's, with padding
    outputs: list[np.ndarray]  # this row's part of each of the model's outputs


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max())
    return powers / powers.sum()


def probabilities(row: Row) -> np.ndarray:
    return softmax(row.outputs[0])


def score(row: Row) -> float:
    return float(row.outputs[0][0])


def likeliest(row: Row) -> np.ndarray:
    """The highest probabilities, in falling order."""
    return -np.sort(np.partition(-probabilities(row), _TOP_TOKENS)[:_TOP_TOKENS])


def vector(row: Row) -> np.ndarray:
    """The mean of the tokens' states, scaled to a length of 1."""
    mean = row.outputs[0][: sum(row.encoding.attention_mask)].mean(axis=0)
    return mean / np.linalg.norm(mean)


def entities(row: Row, tags: Sequence[str]) -> list[list[Any]]:
    """The start, end and type of each entity. A word's first token decides its tag."""
    found: list[list[Any]] = []
    last_word, open_type = None, ""
    best_tags = row.outputs[0].argmax(axis=1).tolist()
    for word, (start, end), best in zip(row.encoding.word_ids, row.encoding.offsets, best_tags, strict=True):
        if word is None:
            continue
        if word != last_word:
            place, _, entity_type = tags[best].partition("-")
            if entity_type and (place == "B" or entity_type != open_type):
                found.append([start, end, entity_type])
            last_word, open_type = word, entity_type
        if open_type:
            found[-1][1] = end
    return found


def span(row: Row) -> str:
    """The stretch of the passage whose start and end have the highest sum of logits."""
    length = sum(row.encoding.attention_mask)
    start_logits, end_logits = (logits[:length] for logits in row.outputs)
    starts, ends = (np.argsort(-logits)[:_SPAN_CANDIDATES] for logits in (start_logits, end_logits))
    in_passage = np.array([text == 1 for text in row.encoding.sequence_ids])
    lengths = ends - starts[:, None]
    is_allowed = in_passage[starts, None] & in_passage[ends] & (lengths >= 0) & (lengths < _LONGEST_SPAN)
    if not is_allowed.any():
        return ""
    sums = np.where(is_allowed, start_logits[starts, None] + end_logits[ends], -np.inf)
    start, end = np.unravel_index(sums.argmax(), sums.shape)
    offsets = row.encoding.offsets
    return row.texts[1][offsets[starts[start]][0] : offsets[ends[end]][1]]
