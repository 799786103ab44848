"""Appends one answered example of each class to a prompt."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.inputs.batching import take
from bert_zoo.models.embedder import SentenceEmbedder
from bert_zoo.text import cloze
from bert_zoo.text.template import Formatter, Rows, head

_HASH_RANGE = 2**24  # a float32 holds such a number exactly


class FilteringFormatter(Formatter):
    """Also gives `embedder_ids`, by which `Demonstrations` finds the examples that are most like a row."""

    def __init__(self, formatter: Formatter, embedder: SentenceEmbedder) -> None:
        super().__init__(formatter.tokenizer, formatter.template, formatter.max_length)
        self.embedder = embedder

    def __call__(self, texts: Sequence[tf.Tensor]) -> Rows:
        return super().__call__(texts) | {"embedder_ids": self.embedder.token_ids(texts)}

    def resources(self) -> list[Any]:
        weights = [weight.value for weight in self.embedder.backbone.weights]
        return [*super().resources(), *self.embedder.formatter.resources(), *weights]


class Demonstrations:
    """N stored examples of C classes, with at most M in a class."""

    def __init__(self, prompt: cloze.Prompt, formatter: Formatter) -> None:
        self._prompt, self._max_length = prompt, formatter.max_length
        self.embedder = formatter.embedder if isinstance(formatter, FilteringFormatter) else None
        self._none = len(prompt.demonstrations)  # the number of an empty block, and the padding of `_members`
        labels = np.array([example.label for example in prompt.demonstrations])
        texts = [tf.constant(column) for column in zip(*(e.texts for e in prompt.demonstrations), strict=True)]
        members = [np.flatnonzero(labels == label) for label in range(len(prompt.words))]
        self._members = tf.ragged.constant(members, tf.int32, ragged_rank=1).to_tensor(self._none)  # [C, M]
        blocks: list[list[int]] = [[] for _ in range(self._none + 1)]
        for own, word in zip(members, prompt.word_ids, strict=True):
            template = cloze.answered(formatter.template, word, prompt.demonstration_limit)
            answer = Formatter(formatter.tokenizer, template, self._max_length + len(word))
            for index, ids in zip(own, answer([tf.gather(t, own) for t in texts])["token_ids"].to_list(), strict=True):
                blocks[index] = ids
        self._blocks = tf.ragged.constant(blocks, tf.int32)
        if self.embedder:
            rows = {"token_ids": self.embedder.token_ids(texts)}
            chunks = np.array_split(np.arange(self._none), 1 + self._none // 64)
            self._vectors = tf.pad(tf.concat([self.embedder(take(rows, at)) for at in chunks], 0), [[0, 1], [0, 0]])

    def candidates(self, rows: Rows) -> tf.Tensor:
        """Which members [B, C, M] may follow each row. A training row names itself in `own`, and is left out.

        With an embedder, a class keeps those nearest the row: half of an average class, and at least one.
        """
        own = rows["own"] if "own" in rows else -tf.ones_like(rows["slots"][:, 0])
        allowed = (self._members != self._none) & (self._members != own[:, None, None])
        if self.embedder is None:
            return allowed
        vectors = rows["vectors"] if "vectors" in rows else self.embedder({"token_ids": rows["embedder_ids"]})
        cosines = tf.gather(tf.matmul(vectors, self._vectors, transpose_b=True), self._members, axis=1)
        ranks = tf.argsort(tf.argsort(-tf.where(allowed, cosines, -2.0), stable=True))
        total = tf.reduce_sum(tf.cast(allowed, tf.int32), axis=[1, 2], keepdims=True)
        return allowed & (ranks < tf.maximum(1, total // len(self._prompt.words) // 2))

    def choose(self, candidates: tf.Tensor, luck: tf.Tensor) -> tf.Tensor:
        """One candidate of each class, [B, C], by the uniform numbers `luck` [B, C]."""
        seen = tf.cumsum(tf.cast(candidates, tf.float32), axis=2)
        first = candidates & (seen == tf.floor(luck * seen[..., -1])[..., None] + 1)
        return tf.reduce_min(tf.where(first, self._members, self._none), axis=2)

    def append(self, rows: Rows, chosen: tf.Tensor) -> Rows:
        """The query comes first and fits on its own, so the cut at the length limit never reaches it."""
        joined = tf.concat([rows["token_ids"], tf.gather(self._blocks, chosen).merge_dims(1, 2)], axis=1)
        token_ids = head(joined, tf.minimum(joined.row_lengths(), self._max_length))
        added = token_ids.row_lengths() - rows["token_ids"].row_lengths()
        outside = tf.RaggedTensor.from_row_lengths(tf.zeros([tf.reduce_sum(added)], tf.bool), added, validate=False)
        return {"token_ids": token_ids, "slots": rows["slots"], "in_text": tf.concat([rows["in_text"], outside], 1)}

    def fixed_luck(self, rows: Rows) -> tf.Tensor:
        """Uniform numbers [draws, B, C] that depend only on a row's own tokens, so every way of predicting agrees."""
        ids = rows["token_ids"]
        spelled = tf.strings.reduce_join(ids.with_values(tf.strings.as_string(ids.values)), axis=1, separator=" ")
        classes = range(len(self._prompt.words))
        salts = [[[f"/{self._prompt.seed}/{draw}/{c}" for c in classes]] for draw in range(self._prompt.draws)]
        hashes = tf.strings.to_hash_bucket_fast(spelled[None, :, None] + tf.constant(salts), _HASH_RANGE)
        return tf.cast(hashes, tf.float32) / _HASH_RANGE
