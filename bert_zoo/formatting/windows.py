"""A question and a passage of any length, as overlapping windows. All in the graph."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import tensorflow as tf

from bert_zoo.formatting.template import Formatter, Rows, Template, take_prefix, take_stretches, window_starts
from bert_zoo.settings.schema import REQUIRED, setting
from bert_zoo.tokenization.strings import valid_utf8
from bert_zoo.tokenization.tokenizer import Tokenizer


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuestionAnsweringConfig:
    """How a reading task is put to the model. The numbers are token counts, and matter only to spans."""

    style: Literal["span", "question", "blank"] = setting(REQUIRED, "As CMRC and SQuAD, as C3, or as ChID.")
    stride: int = setting(128, "From the start of one window to the start of the next.", least=1)
    question_limit: int = setting(64, least=1)
    answer_limit: int = setting(50, least=1)


class WindowFormatter(Formatter):
    """Gives one row for each question, from which `windows` then makes the model's inputs.

    Args:
        tokenizer: Turns the texts into ids.
        reading: The stride, and the limit of a question.
        max_length: The most tokens of a window, the question and the special tokens included.
        template: The model's plain template for two texts.
    """

    def __init__(
        self, tokenizer: Tokenizer, reading: QuestionAnsweringConfig, max_length: int, template: Template
    ) -> None:
        super().__init__(tokenizer, template, max_length)
        self.reading = reading
        self._room = max_length - sum(piece.kind != "text" for piece in self.template)

    def __call__(self, texts: Sequence[tf.Tensor]) -> Rows:
        """Tokenizes questions [B] and their passages [B].

        Returns:
            `question_ids`, and whether the question was `truncated`; the whole passage's `token_ids`; and the bytes of
            `passage` at which each of those tokens `starts` and `ends`.
        """
        questions, passages = texts
        question_ids = self.tokenizer(questions)
        question_limit = min(self.reading.question_limit, self._room // 2)
        kept = tf.minimum(question_ids.row_lengths(), question_limit)
        passages = valid_utf8(passages)
        spans = self.tokenizer.spans(passages)
        return {
            "token_ids": spans.ids,
            "starts": spans.starts,
            "ends": spans.ends,
            "passage": passages,
            "question_ids": take_prefix(question_ids, kept),
            "truncated": kept < question_ids.row_lengths(),
        }

    def windows(self, rows: Rows) -> Rows:
        """One row for each of W windows.

        Returns:
            What `assemble` gives, and four tensors [W]: a window holds `size` tokens of the passage `owner`, from
            that passage's token `first`, and they start at the window's position `offset`.
        """
        passage_ids = rows["token_ids"]
        passage_lengths = passage_ids.row_lengths()
        room = self._room - rows["question_ids"].row_lengths()
        stride = tf.minimum(room, self.reading.stride)
        firsts = window_starts(passage_lengths, room, stride)
        owner, first = firsts.value_rowids(), firsts.values
        size = tf.minimum(tf.gather(passage_lengths, owner) - first, tf.gather(room, owner))

        flat_first = first + tf.gather(passage_ids.row_starts(), owner)
        window_ids = take_stretches(passage_ids, flat_first, flat_first + size)
        windows = self.assemble([tf.gather(rows["question_ids"], owner), window_ids])
        offset = windows["token_ids"].row_lengths() - 1 - size
        return windows | {"owner": owner, "first": first, "size": size, "offset": offset}

    def with_targets(self, rows: Rows, start: tf.Tensor, end: tf.Tensor) -> Rows:
        """The windows to train on, for answers that run from the byte `start` [B] to the byte `end` [B].

        Returns:
            `token_ids`, `segment_ids`, and `labels` [W, 2]: the positions of the answer's first and last tokens, or
            0 in a window that does not hold all of it.
        """
        first_token = tf.reduce_sum(tf.cast(rows["ends"] <= start[:, None], tf.int64), axis=1)
        last_token = tf.reduce_sum(tf.cast(rows["starts"] < end[:, None], tf.int64), axis=1) - 1
        windows = self.windows(rows)
        first_in_window = tf.gather(first_token, windows["owner"]) - windows["first"]
        last_in_window = tf.gather(last_token, windows["owner"]) - windows["first"]
        is_inside = (first_in_window >= 0) & (first_in_window <= last_in_window) & (last_in_window < windows["size"])
        positions = tf.stack([first_in_window, last_in_window], axis=1) + windows["offset"][:, None]
        labels = tf.where(is_inside[:, None], positions, 0)
        return {"token_ids": windows["token_ids"], "segment_ids": windows["segment_ids"], "labels": labels}
