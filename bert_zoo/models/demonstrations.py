"""Appends one answered example of each class to a prompt, as LM-BFF does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.formatting import cloze
from bert_zoo.formatting.batching import take
from bert_zoo.formatting.template import Formatter, Rows, take_prefix
from bert_zoo.models.embedder import SentenceEmbedder

_HASH_RANGE = 2**24  # a float32 holds such a number exactly
_EMBEDDED_AT_ONCE = 64
_BELOW_ANY_COSINE = -2.0


class FilteringFormatter(Formatter):
    """A formatter that also gives `embedder_ids`, by which `Demonstrations` finds the examples most like a row."""

    def __init__(self, formatter: Formatter, embedder: SentenceEmbedder) -> None:
        super().__init__(formatter.tokenizer, formatter.template, formatter.max_length)
        self.embedder = embedder

    def __call__(self, texts: Sequence[tf.Tensor]) -> Rows:
        return super().__call__(texts) | {"embedder_ids": self.embedder.token_ids(texts)}

    def resources(self) -> list[Any]:
        weights = [weight.value for weight in self.embedder.backbone.weights]
        return [*super().resources(), *self.embedder.formatter.resources(), *weights]


class Demonstrations:
    """A prompt's stored examples, and the steps that append some of them to rows, all in the graph.

    Call `candidates`, then `choose`, then `append`. In shapes, there are C classes with at most M examples in each.

    Args:
        prompt: holds the examples and the label words.
        formatter: fills the template. If it is a `FilteringFormatter`, only similar examples are candidates.
    """

    def __init__(self, prompt: cloze.Prompt, formatter: Formatter) -> None:
        self._prompt = prompt
        self._max_length = formatter.max_length
        self.embedder = formatter.embedder if isinstance(formatter, FilteringFormatter) else None
        # The number after the last example's stands for none. It pads `_members`, and has no tokens.
        self._no_example = len(prompt.demonstrations)
        labels = np.array([example.label for example in prompt.demonstrations])
        members = [np.flatnonzero(labels == label) for label in range(len(prompt.words))]
        self._members = tf.ragged.constant(members, tf.int32, ragged_rank=1).to_tensor(self._no_example)  # [C, M]
        texts_by_example = [example.texts for example in prompt.demonstrations]
        texts = [tf.constant(column) for column in zip(*texts_by_example, strict=True)]
        self._token_ids = self._answered_examples(formatter, texts, members)
        if self.embedder:
            self._vectors = self._example_vectors(self.embedder, texts)

    def _answered_examples(
        self, formatter: Formatter, texts: Sequence[tf.Tensor], members: Sequence[np.ndarray]
    ) -> tf.RaggedTensor:
        """Each example's ids in the template, with its label word in place of the masks."""
        token_ids: list[list[int]] = [[] for _ in range(self._no_example + 1)]
        for class_members, word in zip(members, self._prompt.word_ids, strict=True):
            template = cloze.answered(formatter.template, word, self._prompt.demonstration_limit)
            class_formatter = Formatter(formatter.tokenizer, template, self._max_length + len(word))
            rows = class_formatter([tf.gather(column, class_members) for column in texts])
            for example, ids in zip(class_members, rows["token_ids"].to_list(), strict=True):
                token_ids[example] = ids
        return tf.ragged.constant(token_ids, tf.int32)

    def _example_vectors(self, embedder: SentenceEmbedder, texts: Sequence[tf.Tensor]) -> tf.Tensor:
        """Each example's embedding, and a last row of zeros for no example."""
        rows = {"token_ids": embedder.token_ids(texts)}
        chunks = np.array_split(np.arange(self._no_example), 1 + self._no_example // _EMBEDDED_AT_ONCE)
        vectors = tf.concat([embedder(take(rows, chunk)) for chunk in chunks], axis=0)
        return tf.pad(vectors, [[0, 1], [0, 0]])

    def candidates(self, rows: Rows) -> tf.Tensor:
        """Which examples may follow each row, as booleans [B, C, M].

        A training row that is itself an example gives its number in `demonstration_index`, and never follows itself.
        With an embedder, a class keeps only the examples nearest the row: half of an average class, and at least one.
        """
        itself = rows.get("demonstration_index")
        if itself is None:
            itself = -tf.ones_like(rows["slots"][:, 0])
        allowed = (self._members != self._no_example) & (self._members != itself[:, None, None])
        if self.embedder is None:
            return allowed
        vectors = rows["vectors"] if "vectors" in rows else self.embedder({"token_ids": rows["embedder_ids"]})
        cosines = tf.gather(tf.matmul(vectors, self._vectors, transpose_b=True), self._members, axis=1)
        nearest_first = tf.argsort(-tf.where(allowed, cosines, _BELOW_ANY_COSINE), stable=True)
        ranks = tf.argsort(nearest_first)
        allowed_count = tf.reduce_sum(tf.cast(allowed, tf.int32), axis=[1, 2], keepdims=True)
        average_class_size = allowed_count // len(self._prompt.words)
        return allowed & (ranks < tf.maximum(1, average_class_size // 2))

    def choose(self, candidates: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
        """The number of one candidate of each class, [B, C], drawn by the uniform numbers `uniform` [B, C]."""
        ordinals = tf.cumsum(tf.cast(candidates, tf.float32), axis=2)  # 1 at a class's first candidate, and so on
        candidate_counts = ordinals[..., -1]
        drawn_ordinal = tf.floor(uniform * candidate_counts) + 1
        is_drawn = candidates & (ordinals == drawn_ordinal[..., None])
        return tf.reduce_min(tf.where(is_drawn, self._members, self._no_example), axis=2)

    def append(self, rows: Rows, chosen: tf.Tensor) -> Rows:
        """Each row followed by its chosen examples. The row fits on its own, so only examples are ever cut."""
        examples = tf.gather(self._token_ids, chosen).merge_dims(1, 2)
        joined = tf.concat([rows["token_ids"], examples], axis=1)
        token_ids = take_prefix(joined, tf.minimum(joined.row_lengths(), self._max_length))
        added_counts = token_ids.row_lengths() - rows["token_ids"].row_lengths()
        all_false = tf.zeros([tf.reduce_sum(added_counts)], tf.bool)
        added_in_text = tf.RaggedTensor.from_row_lengths(all_false, added_counts, validate=False)
        in_text = tf.concat([rows["in_text"], added_in_text], axis=1)
        return {"token_ids": token_ids, "slots": rows["slots"], "in_text": in_text}

    def fixed_uniform(self, rows: Rows) -> tf.Tensor:
        """Uniform numbers [draws, B, C] that depend only on a row's tokens, so that every way of predicting agrees."""
        token_ids = rows["token_ids"]
        id_strings = token_ids.with_values(tf.strings.as_string(token_ids.values))
        row_strings = tf.strings.reduce_join(id_strings, axis=1, separator=" ")
        seed, labels = self._prompt.seed, range(len(self._prompt.words))
        salts = tf.constant([[f"/{seed}/{draw}/{label}" for label in labels] for draw in range(self._prompt.draws)])
        hashes = tf.strings.to_hash_bucket_fast(row_strings[None, :, None] + salts[:, None, :], _HASH_RANGE)
        return tf.cast(hashes, tf.float32) / _HASH_RANGE
