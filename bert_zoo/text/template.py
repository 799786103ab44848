"""Texts to a model's input. A plain pair and a cloze prompt are both templates."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.text.tokenizer import Tokenizer

# One entry for each example: ragged `token_ids` and `segment_ids`, and dense values such as `labels`.
Rows = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Piece:
    kind: Literal["cls", "sep", "text"]
    index: int = 0  # which of the example's texts
    segment: int = 0

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if getattr(self, f.name) != f.default}


Template = tuple[Piece, ...]


def plain(tokenizer: Tokenizer, pair: bool) -> Template:
    """`[CLS] A [SEP]` or `[CLS] A [SEP] B [SEP]`; RoBERTa was trained with two separators in the middle."""
    first = (Piece("cls"), Piece("text"), Piece("sep"))
    middle = (Piece("sep", segment=1),) if tokenizer.settings()["type"] == "bpe" else ()
    return (*first, *middle, Piece("text", 1, segment=1), Piece("sep", segment=1)) if pair else first


def text_count(template: Template) -> int:
    return 1 + max(piece.index for piece in template if piece.kind == "text")


class Formatter:
    """Fills a template in the graph. Only the texts are ever cut to fit `max_length`."""

    def __init__(self, tokenizer: Tokenizer, template: Template, max_length: int) -> None:
        self.tokenizer, self.template, self.max_length = tokenizer, template, max_length
        self.texts = text_count(template)
        self._fixed = {piece: [tokenizer.special[piece.kind]] for piece in template if piece.kind != "text"}
        needed = sum(len(self._fixed.get(piece, ())) for piece in template)
        if max_length - needed < self.texts:
            raise UserError(f"--max_length={max_length} leaves no room for text: the template takes {needed} tokens.")

    def __call__(self, texts: Sequence[tf.Tensor]) -> Rows:
        """One or two string tensors [B] to `token_ids`, `segment_ids` and `truncated`."""
        return self.assemble(self.tokenize(texts))

    def tokenize(self, texts: Sequence[tf.Tensor]) -> list[tf.RaggedTensor]:
        return [self.tokenizer(text) for text in texts]

    def assemble(self, sentences: Sequence[tf.RaggedTensor]) -> Rows:
        lengths = [sentence.row_lengths() for sentence in sentences]
        # As in Google's code, a pair whose second text has no tokens is a single text.
        present = (tf.ones_like(lengths[0]), tf.minimum(lengths[-1], 1))
        fixed = (len(self._fixed.get(piece, ())) * present[piece.segment] for piece in self.template)
        kept = _fit(lengths, self.max_length - sum(fixed))
        parts = []
        for piece in self.template:
            if piece.kind == "text":
                parts.append(head(sentences[piece.index], kept[piece.index]))
            else:
                ids, copies = self._fixed[piece], present[piece.segment]
                values = tf.tile(tf.constant(ids, tf.int32), [tf.reduce_sum(copies)])
                parts.append(tf.RaggedTensor.from_row_lengths(values, copies * len(ids), validate=False))
        token_ids = tf.concat(parts, axis=1)
        sizes = tf.stack([part.row_lengths() for part in parts], axis=1)  # [B, pieces]
        segments = tf.broadcast_to([piece.segment for piece in self.template], tf.shape(sizes))
        return {
            "token_ids": token_ids,
            "segment_ids": token_ids.with_values(tf.repeat(tf.reshape(segments, [-1]), tf.reshape(sizes, [-1]))),
            "truncated": tf.add_n(kept) < tf.add_n(lengths),
        }


def _fit(lengths: list[tf.Tensor], room: tf.Tensor) -> list[tf.Tensor]:
    """What is left of each text after dropping the last token of the longer (B on a tie) until both fit."""
    if len(lengths) == 1:
        return [tf.minimum(lengths[0], room)]
    second = tf.minimum(lengths[1], tf.maximum(room - lengths[0], room // 2))
    return [tf.minimum(lengths[0], room - second), second]


def head(rows: tf.RaggedTensor, counts: tf.Tensor) -> tf.RaggedTensor:
    """The first `counts[i]` values of each row; no count may exceed its row's length."""
    starts = rows.row_starts()
    index = tf.ragged.range(starts, starts + counts)
    return index.with_values(tf.gather(rows.values, index.values))
