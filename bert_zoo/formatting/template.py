"""Texts to a model's input. A plain pair and a cloze prompt are both templates."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal

import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.tokenization import strings
from bert_zoo.tokenization.tokenizer import Tokenizer

# One entry for each example: ragged `token_ids` and `segment_ids`, and dense values such as `labels`.
Rows = dict[str, Any]

Edit = Literal["strip", "lower_first", "upper_first", "drop_last", "space"]


@dataclasses.dataclass(frozen=True)
class Piece:
    """One part of a template: a special token, some fixed tokens, or one of an example's texts."""

    kind: Literal["cls", "sep", "mask", "literal", "text"]
    index: int = 0  # which of the example's texts
    segment: int = 0
    ids: tuple[int, ...] = ()  # a literal's tokens
    edits: tuple[Edit, ...] = ()  # made to a text, in order, before it is tokenized
    limit: int | None = None  # most tokens of a text
    pair_only: bool = False  # whether it is left out when the second text is empty, as all of segment 1 is

    def to_json(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        fields = dataclasses.fields(self)
        return {field.name: getattr(self, field.name) for field in fields if getattr(self, field.name) != field.default}


Template = tuple[Piece, ...]


def plain_template(pair: bool, separators: int = 1, second_segment: int = 1) -> Template:
    """`[CLS] A [SEP]`, or for a pair `[CLS] A [SEP] B [SEP]`.

    Args:
        pair: Whether there are two texts.
        separators: How many stand between the two. RoBERTa was trained with two.
        second_segment: The segment id of all that follows the first separator.
    """
    first = (Piece("cls"), Piece("text"), Piece("sep"))
    if not pair:
        return first
    separator = Piece("sep", segment=second_segment, pair_only=second_segment == 0)
    further_separators = (separator,) * (separators - 1)
    return (*first, *further_separators, Piece("text", index=1, segment=second_segment), separator)


def text_count(template: Template) -> int:
    return 1 + max(piece.index for piece in template if piece.kind == "text")


def slot_count(template: Template) -> int:
    return sum(piece.kind == "mask" for piece in template)


class Formatter:
    """Fills a template in the graph. Only the texts are ever cut to fit.

    Args:
        tokenizer: Turns the texts into ids.
        template: What to fill.
        max_length: The most tokens of a row, the template's included.

    Attributes:
        texts: How many texts an example has.
        window: If a row holds several windows of a long text, the tokens of each. Otherwise None.
    """

    window: int | None = None
    _graph: Callable[[list[tf.Tensor]], Rows] | None = None

    def __init__(self, tokenizer: Tokenizer, template: Template, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.template = template
        self.max_length = max_length
        self.texts = text_count(template)
        needed = sum(len(self._fixed_ids(piece)) for piece in template)
        if max_length - needed < self.texts:
            raise UserError(f"--max_length={max_length} leaves no room for text: the template takes {needed} tokens.")

    def __call__(self, texts: Sequence[tf.Tensor]) -> Rows:
        """One or two string tensors [B] to the rows that `assemble` describes."""
        return self.assemble(self.tokenize(texts))

    def traced(self, texts: Sequence[tf.Tensor]) -> Rows:
        """The same as calling it, but as one graph. Called eagerly, its many small ops take longer than a model."""
        if self._graph is None:
            specs = [tf.TensorSpec([None] * column.shape.rank, tf.string) for column in texts]
            self._graph = tf.function(lambda columns: self(columns), autograph=False).get_concrete_function(specs)
        return self._graph(list(texts))

    def resources(self) -> list[Any]:
        """The tables and variables that an export of this formatter must hold."""
        return list(self.tokenizer.tables)

    def tokenize(self, texts: Sequence[tf.Tensor]) -> list[tf.RaggedTensor]:
        """The ids [B, (tokens)] of each string tensor [B], after the edits and the limit of its piece.

        Only the first `max_length` tokens of a very long text can be relied on.
        """
        pieces = {piece.index: piece for piece in self.template if piece.kind == "text"}
        sentences = []
        for index, text in enumerate(texts):
            piece = pieces[index]
            ids = self.tokenizer.leading_ids(_edit(text, piece.edits), self.max_length)
            if piece.limit is not None:
                ids = take_prefix(ids, tf.minimum(ids.row_lengths(), piece.limit))
            sentences.append(ids)
        return sentences

    def assemble(self, sentences: Sequence[tf.RaggedTensor]) -> Rows:
        """Puts tokenized texts into the template.

        Args:
            sentences: The ids [B, (tokens)] of each of the examples' texts.

        Returns:
            `token_ids` and `segment_ids` [B, (tokens)], and `truncated` [B]. A template with k masks also gives
            `slots` [B, k], their positions, and `in_text` [B, (tokens)], which marks the tokens of the texts.
        """
        lengths = [sentence.row_lengths() for sentence in sentences]
        kept = self.kept_lengths(lengths)

        parts = []
        for piece, count in zip(self.template, self._copies(lengths), strict=True):
            if piece.kind == "text":
                parts.append(self.keep(sentences[piece.index], kept[piece.index]))
            else:
                parts.append(repeated(self._fixed_ids(piece), count))
        token_ids = tf.concat(parts, axis=1)
        part_lengths = tf.stack([part.row_lengths() for part in parts], axis=1)  # [B, pieces]

        def for_each_token(value_of_piece: list[Any]) -> tf.RaggedTensor:
            values = tf.reshape(tf.broadcast_to(value_of_piece, tf.shape(part_lengths)), [-1])
            return token_ids.with_values(tf.repeat(values, tf.reshape(part_lengths, [-1])))

        rows = {
            "token_ids": token_ids,
            "segment_ids": for_each_token([piece.segment for piece in self.template]),
            "truncated": tf.add_n(kept) < tf.add_n(lengths),
        }
        masks = [index for index, piece in enumerate(self.template) if piece.kind == "mask"]
        if masks:
            part_starts = tf.cumsum(part_lengths, axis=1, exclusive=True)
            rows["slots"] = tf.cast(tf.gather(part_starts, masks, axis=1), tf.int32)
            rows["in_text"] = for_each_token([piece.kind == "text" for piece in self.template])
        return rows

    def kept_lengths(self, lengths: list[tf.Tensor]) -> list[tf.Tensor]:
        """From the token counts [B] of each text, to how many of them fit in a row."""
        pieces = zip(self.template, self._copies(lengths), strict=True)
        fixed_length = sum(len(self._fixed_ids(piece)) * count for piece, count in pieces)
        return _kept_lengths(lengths, self.max_length - fixed_length)

    def keep(self, sentence: tf.RaggedTensor, counts: tf.Tensor) -> tf.RaggedTensor:
        """Hook: which `counts` [B] tokens of a text [B, (tokens)] stay. Here they are its first."""
        return take_prefix(sentence, counts)

    def _copies(self, lengths: list[tf.Tensor]) -> list[tf.Tensor]:
        """For each piece, a 1 or a 0 for each row. As in Google's code, a pair with no second text is a single text."""
        always = tf.ones_like(lengths[0])
        has_second_text = tf.minimum(lengths[-1], 1)
        return [has_second_text if piece.segment or piece.pair_only else always for piece in self.template]

    def _fixed_ids(self, piece: Piece) -> tuple[int, ...]:
        if piece.kind == "text":
            return ()
        if piece.kind == "literal":
            return piece.ids
        return (self.tokenizer.special[piece.kind],)


def _edit(texts: tf.Tensor, edits: Sequence[Edit]) -> tf.Tensor:
    if edits:
        texts = strings.valid_utf8(texts)
    for edit in edits:
        if edit == "strip":
            texts = strings.strip_right(strings.strip_left(texts))
        elif edit == "drop_last":
            texts = tf.strings.regex_replace(texts, r"(?s).\z", "")
        elif edit == "space":
            texts = " " + texts
        else:
            change_case = tf.strings.lower if edit == "lower_first" else tf.strings.upper
            first = tf.strings.regex_replace(texts, r"(?s)\A(.).*", r"\1")
            rest = tf.strings.regex_replace(texts, r"(?s)\A.", "")
            texts = change_case(first, encoding="utf-8") + rest
    return texts


def _kept_lengths(lengths: list[tf.Tensor], room: tf.Tensor) -> list[tf.Tensor]:
    """What is left of each text after dropping the last token of the longer (the second on a tie) until both fit."""
    if len(lengths) == 1:
        return [tf.minimum(lengths[0], room)]
    first, second = lengths
    second_kept = tf.minimum(second, tf.maximum(room - first, room // 2))
    return [tf.minimum(first, room - second_kept), second_kept]


def take_stretches(ids: tf.RaggedTensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.RaggedTensor:
    """A row for each of W windows, from `starts` [W] up to `ends` [W]. Both count in the flat values of `ids`."""
    index = tf.ragged.range(starts, ends)
    return index.with_values(tf.gather(ids.values, index.values))


def window_starts(lengths: tf.Tensor, size: tf.Tensor | int, stride: tf.Tensor | int) -> tf.RaggedTensor:
    """Where the windows of `size` tokens start that cover texts of `lengths` [B], as [B, (windows)]."""
    return tf.ragged.range(tf.zeros_like(lengths), tf.maximum(lengths - size, 0) + stride, stride)


def take_prefix(rows: tf.RaggedTensor, counts: tf.Tensor, skip: tf.Tensor | int = 0) -> tf.RaggedTensor:
    """The first `counts[i]` values of each row, after `skip`; they may not run past the row's end."""
    starts = rows.row_starts() + skip
    index = tf.ragged.range(starts, starts + counts)
    return index.with_values(tf.gather(rows.values, index.values))


def repeated(ids: Sequence[int], copies: tf.Tensor) -> tf.RaggedTensor:
    """Row i holds `ids`, `copies[i]` times over."""
    values = tf.tile(tf.constant(ids, tf.int32), [tf.reduce_sum(copies)])
    return tf.RaggedTensor.from_row_lengths(values, copies * len(ids), validate=False)
