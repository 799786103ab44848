"""`--long_text`: formatters that keep the end of a text, both its ends, or all of it in windows. All in the graph."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from bert_zoo.formatting.template import Formatter, Rows, Template, take_prefix, take_stretches
from bert_zoo.settings.commands import LongText
from bert_zoo.tokenization.tokenizer import Tokenizer

MOST_WINDOWS = 32

# Windows share a quarter of their tokens, so that a sentence which one of them cuts is whole in the next.
_OVERLAP_DIVISOR = 4
# Both ends are a quarter from the start and the rest from the end, which Sun et al. (2019) found best.
_HEAD_DIVISOR = 4


def formatter(tokenizer: Tokenizer, template: Template, max_length: int, long_text: LongText | None) -> Formatter:
    """The formatter for a value of `--long_text`. None is the same as "start"."""
    by_name = {"start": Formatter, "end": _EndFormatter, "both_ends": _BothEndsFormatter, "windows": _WindowsFormatter}
    return by_name[long_text or "start"](tokenizer, template, max_length)


class _EndFormatter(Formatter):
    def tokenize(self, texts: Sequence[tf.Tensor]) -> list[tf.RaggedTensor]:
        return [self.tokenizer(text) for text in texts]

    def keep(self, sentence: tf.RaggedTensor, counts: tf.Tensor) -> tf.RaggedTensor:
        return take_prefix(sentence, counts, skip=sentence.row_lengths() - counts)


class _BothEndsFormatter(_EndFormatter):
    def keep(self, sentence: tf.RaggedTensor, counts: tf.Tensor) -> tf.RaggedTensor:
        from_start = counts // _HEAD_DIVISOR
        return tf.concat([take_prefix(sentence, from_start), super().keep(sentence, counts - from_start)], axis=1)


class _WindowsFormatter(Formatter):
    """A row is its windows one after another, each a filled template. `models.windows` takes them apart again.

    The last window ends where the text does, so where there are several, all have exactly `max_length` tokens. In a
    pair, a text that needs fewer windows than the other repeats its last.
    """

    def __init__(self, tokenizer: Tokenizer, template: Template, max_length: int) -> None:
        super().__init__(tokenizer, template, max_length)
        self.window = max_length

    def tokenize(self, texts: Sequence[tf.Tensor]) -> list[tf.RaggedTensor]:
        return [self.tokenizer.leading_ids(text, MOST_WINDOWS * self.max_length) for text in texts]

    def assemble(self, sentences: Sequence[tf.RaggedTensor]) -> Rows:
        lengths = [sentence.row_lengths() for sentence in sentences]
        sizes = self.kept_lengths(lengths)
        strides = [tf.maximum(size - size // _OVERLAP_DIVISOR, 1) for size in sizes]
        last_starts = [length - size for length, size in zip(lengths, sizes, strict=True)]
        steps = [(last + stride - 1) // stride for last, stride in zip(last_starts, strides, strict=True)]
        needed = 1 + tf.reduce_max(tf.stack(steps), axis=0)  # [B]
        numbers = tf.ragged.range(tf.minimum(needed, MOST_WINDOWS))  # [B, (windows)]

        def of_owner(values: tf.Tensor) -> tf.Tensor:
            return tf.gather(values, numbers.value_rowids())

        stretches = []
        for sentence, size, stride, last_start in zip(sentences, sizes, strides, last_starts, strict=True):
            starts = of_owner(sentence.row_starts()) + tf.minimum(
                numbers.values * of_owner(stride), of_owner(last_start)
            )
            stretches.append(take_stretches(sentence, starts, starts + of_owner(size)))
        windows = super().assemble(stretches)

        def joined(ids: tf.RaggedTensor) -> Any:
            row_splits = tf.gather(ids.row_splits, numbers.row_splits)
            return tf.RaggedTensor.from_row_splits(ids.values, row_splits, validate=False)

        rows = {name: joined(windows[name]) for name in ("token_ids", "segment_ids")}
        return rows | {"truncated": needed > MOST_WINDOWS}
