"""Puts a sentence-transformers prompt before a text, in the graph."""

from collections.abc import Sequence

import tensorflow as tf

from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.tokenization.strings import valid_utf8


class PrefixedFormatter(Formatter):
    """Edits the texts as that library does, and then hands them to another formatter.

    Args:
        inner: Formats the edited texts.
        prefix: What goes before the first text. The two are tokenized as one.
        lower_case: Whether all texts are then lower-cased.
    """

    def __init__(self, inner: Formatter, prefix: str, lower_case: bool = False) -> None:
        super().__init__(inner.tokenizer, inner.template, inner.max_length)
        self.window = inner.window
        self._inner = inner
        self._prefix = prefix
        self._lower_case = lower_case

    def __call__(self, texts: Sequence[tf.Tensor]) -> Rows:
        edited = list(texts)
        if self._prefix:
            edited[0] = self._prefix + edited[0]
        if self._lower_case:
            edited = [tf.strings.lower(valid_utf8(text), encoding="utf-8") for text in edited]
        return self._inner(edited)
