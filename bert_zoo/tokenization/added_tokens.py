"""Tokens that are found in a text as whole strings, before the rest of it is split into words."""

import dataclasses
import re
from collections.abc import Callable, Mapping

import tensorflow as tf

from bert_zoo.tokenization import strings
from bert_zoo.tokenization.strings import Tokens

# All added tokens go into one regular expression, and RE2 limits its size.
MAX_ADDED_BYTES = 300_000


@dataclasses.dataclass(frozen=True)
class AddedToken:
    """One of the `added_tokens` of a Hugging Face tokenizer."""

    content: str
    id: int
    special: bool = False
    normalized: bool = False  # whether it is looked for after the text has been normalized
    lstrip: bool = False  # whether it takes in the white space before it
    rstrip: bool = False  # and after it


class AddedTokenFinder:
    """Gives added tokens their ids, and leaves the text between them to another function.

    Where several tokens match at one place, the longest wins.

    Args:
        tokens: Each token, by the string that stands for it in the texts.
        encode: Turns the text between added tokens, strings [N], into tokens.
        measure: Gives the bytes that tokens would cover in each of the strings [N], as `Tokens.widths` counts them.
    """

    def __init__(
        self,
        tokens: Mapping[str, AddedToken],
        encode: Callable[[tf.Tensor], Tokens],
        measure: Callable[[tf.Tensor], tf.Tensor],
    ) -> None:
        self._encode = encode
        self._measure = measure
        self._pattern = "|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))
        self._lstrip_ids = [token.id for token in tokens.values() if token.lstrip]
        self._rstrip_ids = [token.id for token in tokens.values() if token.rstrip]
        self.table = strings.lookup_table(list(tokens), [token.id for token in tokens.values()], -1)

    def __call__(self, texts: tf.Tensor) -> Tokens:
        parts = strings.split_around(texts, self._pattern)
        part_ids = tf.cast(self.table.lookup(parts.values), tf.int32)
        is_added = part_ids >= 0
        part_widths = self._measure(tf.where(is_added, parts.values, ""))
        between = tf.where(is_added, "", parts.values)

        # A text's first and last parts are never added tokens, so a neighbour is never in another text.
        for ids, strip, side in (
            (self._rstrip_ids, strings.strip_left, 1),
            (self._lstrip_ids, strings.strip_right, -1),
        ):
            if ids:
                takes_space = tf.reduce_any(part_ids[:, None] == ids, axis=1)
                stripped = tf.where(tf.roll(takes_space, side, 0), strip(between), between)
                part_widths += tf.roll(self._measure(between) - self._measure(stripped), -side, 0)
                between = stripped

        ordinary = self._encode(between)
        counts = ordinary.ids.row_lengths() + tf.cast(is_added, tf.int64)  # of each part's tokens
        token_is_added = tf.cast(tf.gather(is_added, strings.row_ids(counts)), tf.int32)
        places = tf.dynamic_partition(tf.range(tf.size(token_is_added)), token_is_added, 2)
        ids = tf.dynamic_stitch(places, [ordinary.ids.values, part_ids[is_added]])
        widths = tf.dynamic_stitch(places, [ordinary.widths, part_widths[is_added]])
        row_splits = tf.gather(tf.pad(tf.cumsum(counts), [[1, 0]]), parts.row_splits)
        return Tokens(tf.RaggedTensor.from_row_splits(ids, row_splits, validate=False), widths)
