"""Two texts and several choices, as one input for each choice. All in the graph."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.formatting.template import Formatter, Rows, plain_template, repeated, take_prefix
from bert_zoo.tokenization import strings
from bert_zoo.tokenization.strings import CUT
from bert_zoo.tokenization.tokenizer import Tokenizer

BLANK = r"#idiom[0-9]*#"

_FIXED_TOKENS = 4
_IDIOM_TOKENS = 4
_PLAIN_PUNCTUATION = {"[“”]": '"', "[‘’]": "'", "[—―]": "-", "…": "..."}


class Segments(NamedTuple):
    """The parts, each [N, (tokens)], that make up segment 0 and segment 1 of N inputs."""

    first: list[tf.RaggedTensor]
    second: list[tf.RaggedTensor]


class ChoiceFormatter(Formatter, abc.ABC):
    """Gives one row for each question, so that its texts are held once. `inputs` then makes the model's inputs.

    Args:
        tokenizer: Turns the texts and the choices into ids.
        max_length: The most tokens of the input for one choice.
    """

    def __init__(self, tokenizer: Tokenizer, max_length: int) -> None:
        # The template only says that there are two texts. Each subclass lays them out in `_segments`.
        super().__init__(tokenizer, plain_template(pair=True), max_length)
        self._room = max_length - _FIXED_TOKENS
        if self._room < 3:
            raise UserError(f"--max_length={max_length} leaves no room for two texts and a choice.")

    def __call__(self, texts: Sequence[tf.Tensor]) -> Rows:
        """Takes two string tensors [B], and the choices [B, K], of which an empty one is padding."""
        first_texts, second_texts, choices = texts
        first, second = self._ids(first_texts), self._ids(second_texts)
        choice_lengths = tf.reshape(self.tokenizer(tf.reshape(choices, [-1])).row_lengths(), tf.shape(choices))
        longest = first.row_lengths() + second.row_lengths() + tf.reduce_max(choice_lengths, axis=1)
        return {"token_ids": first, "pair_ids": second, "choices": choices, "truncated": longest > self._room}

    def inputs(self, rows: Rows) -> dict[str, tf.Tensor]:
        """`token_ids`, `segment_ids` and `padding_mask`, each [B, K, L]. A missing choice is all padding."""
        question_count, choice_count = tf.unstack(tf.shape(rows["choices"]), 2)
        choices = tf.reshape(rows["choices"], [-1])
        question_index = tf.repeat(tf.range(question_count), choice_count)
        text = tf.gather(rows["token_ids"], question_index)
        pair = tf.gather(rows["pair_ids"], question_index)
        segments = self._segments(text, pair, self.tokenizer(choices))

        token_ids = tf.concat([*segments.first, *segments.second], axis=1)
        is_token = tf.sequence_mask(token_ids.row_lengths())
        length = tf.shape(is_token)[1]
        in_first_segment = tf.sequence_mask(tf.add_n([part.row_lengths() for part in segments.first]), length)
        flat = {
            "token_ids": token_ids.to_tensor(),
            "segment_ids": tf.cast(is_token & ~in_first_segment, tf.int32),
            "padding_mask": is_token & (choices != "")[:, None],
        }
        return {key: tf.reshape(value, [question_count, choice_count, length]) for key, value in flat.items()}

    def _ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self.tokenizer(texts)

    @abc.abstractmethod
    def _segments(self, text: tf.RaggedTensor, pair: tf.RaggedTensor, choice: tf.RaggedTensor) -> Segments:
        """Lays out the ids [N, (tokens)] of the two texts and the choice, cut to fit."""


class QuestionFormatter(ChoiceFormatter):
    """`[CLS] document [SEP] question [SEP] choice [SEP]`."""

    def _segments(self, text: tf.RaggedTensor, pair: tf.RaggedTensor, choice: tf.RaggedTensor) -> Segments:
        # Dropping the last token of the longest until all fit cuts them to one level. What room is then
        # left goes to those that lose a tie last: the question, then the choice.
        lengths = tf.stack([pair.row_lengths(), choice.row_lengths(), text.row_lengths()], axis=1)
        taken_by_shorter = tf.cumsum(tf.sort(lengths, axis=1), axis=1, exclusive=True)
        level = tf.reduce_max((self._room - taken_by_shorter) // [3, 2, 1], axis=1, keepdims=True)
        kept = tf.minimum(lengths, level)
        is_cut = tf.cast(lengths > level, tf.int64)
        spare = self._room - tf.reduce_sum(kept, axis=1, keepdims=True)
        kept += is_cut * tf.cast(tf.cumsum(is_cut, axis=1) <= spare, tf.int64)

        pair = take_prefix(pair, kept[:, 0])
        choice = take_prefix(choice, kept[:, 1])
        text = take_prefix(text, kept[:, 2])
        cls = _in_each_row(self.tokenizer.special["cls"], text)
        sep = _in_each_row(self.tokenizer.special["sep"], text)
        return Segments([cls, text, sep], [pair, sep, choice, sep])


class BlankFormatter(ChoiceFormatter):
    """`[CLS] choice [SEP] before [unused1] after [SEP]`. Any other blank becomes four masks.

    Args:
        tokenizer: Turns the texts and the choices into ids.
        max_length: The most tokens of the input for one choice.
        as_pair: Whether the text is in segment 1, as the second of a pair. BERT has been pre-trained to judge whether
            a pair belongs together, so it then needs far fewer rows. CLUE's baseline has all in segment 0.
    """

    def __init__(self, tokenizer: Tokenizer, max_length: int, as_pair: bool) -> None:
        super().__init__(tokenizer, max_length)
        self._as_pair = as_pair

    def _ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        texts = strings.valid_utf8(texts)
        for pattern, spelling in _PLAIN_PUNCTUATION.items():
            texts = tf.strings.regex_replace(texts, pattern, spelling)
        stretches = tf.strings.split(tf.strings.regex_replace(texts, BLANK, CUT), CUT)
        follows_blank = tf.cast(strings.index_in_row(stretches) > 0, tf.int64)
        masks = repeated([self.tokenizer.special["mask"]] * _IDIOM_TOKENS, follows_blank)
        ids_of_stretches = tf.concat([masks, self.tokenizer(stretches.values)], axis=1)
        return stretches.with_values(ids_of_stretches).merge_dims(1, 2)

    def _segments(self, text: tf.RaggedTensor, pair: tf.RaggedTensor, choice: tf.RaggedTensor) -> Segments:
        choice = take_prefix(choice, tf.minimum(choice.row_lengths(), self._room // 2))
        room = self._room - choice.row_lengths()
        kept_before = tf.minimum(text.row_lengths(), tf.maximum(room - pair.row_lengths(), room // 2))
        before = take_prefix(text, kept_before, skip=text.row_lengths() - kept_before)
        after = take_prefix(pair, tf.minimum(pair.row_lengths(), room - kept_before))

        special = self.tokenizer.special
        cls = _in_each_row(special["cls"], text)
        sep = _in_each_row(special["sep"], text)
        blank = _in_each_row(self.tokenizer.ids.get("[unused1]", special["mask"]), text)
        first, second = [cls, choice, sep], [before, blank, after, sep]
        return Segments(first, second) if self._as_pair else Segments(first + second, [])


def _in_each_row(token_id: int, rows: tf.RaggedTensor) -> tf.RaggedTensor:
    """As many rows as `rows` has, each of this one token."""
    return repeated([token_id], tf.ones_like(rows.row_lengths()))
