"""Turns texts into vectors: by pooling the raw states, or by a sentence-transformers model's own pipeline."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import long_texts
from bert_zoo.formatting.prefixed import PrefixedFormatter
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.models.embedder import VectorHead, pooled_states
from bert_zoo.store.stored_model import ModelCard, StoredModel

_KEPT_FORMATTERS = 16


class Embedder:
    """Pools the last layer's states, and does nothing more.

    Args:
        backbone: the encoder.
        card: its card.
        poolings: the ways of pooling, whose results are joined.
        max_length: most tokens in an example.
    """

    def __init__(self, backbone: Backbone, card: ModelCard, poolings: Sequence[str], max_length: int) -> None:
        self.backbone, self._card, self._poolings, self._max_length = backbone, card, poolings, max_length
        self._default_prefix, self._lower_case = "", False
        self._runner = Runner(self.vectors)
        self._kept_formatter = functools.lru_cache(_KEPT_FORMATTERS)(self.formatter)  # each has traced a graph

    @property
    def width(self) -> int:
        return self._card.encoder.hidden_size * len(self._poolings)

    def formatter(self, text_count: int, prefix: str | None = None) -> Formatter:
        """Formats single texts or pairs. `prefix` goes before each, in place of the model's default prompt."""
        template = self._card.plain_template(pair=text_count == 2)
        plain = long_texts.formatter(self._card.tokenizer, template, self._max_length, self._card.long_text)
        return PrefixedFormatter(plain, self._default_prefix if prefix is None else prefix, self._lower_case)

    def vectors(self, rows: Rows) -> tf.Tensor:
        """The formatter's rows to float32 [B, width], in the graph. `embed` and exports both call this."""
        return pooled_states(self.backbone, rows, self._poolings, self.formatter(1).window)

    def embed(
        self,
        examples: Iterable[Example],
        text_count: int,
        batch_size: int,
        source: str | None,
        prefix: str | None = None,
    ) -> Iterator[np.ndarray]:
        """One vector for each example, in order. `source` names the examples in the log."""
        formatter = self._kept_formatter(text_count, prefix)
        for _, vectors in self._runner.stream(formatter, examples, batch_size, source):
            yield from vectors


class PipelineEmbedder(Embedder):
    """Gives what sentence-transformers gives, by the pipeline on the model's card.

    Args:
        backbone: the encoder.
        card: its card, which has the pipeline.
        stored: the model, which holds the dense layers' weights.
        max_length: most tokens in an example, in place of the pipeline's own.
    """

    def __init__(self, backbone: Backbone, card: ModelCard, stored: StoredModel, max_length: int | None) -> None:
        pipeline = card.sentence
        assert pipeline is not None
        super().__init__(backbone, card, pipeline.pooling, max_length or pipeline.max_length)
        self._pipeline = pipeline
        self._head = VectorHead(pipeline.dense, pipeline.normalize)
        stored.load_into(self._head, "sentence/", quiet=True)
        self._default_prefix, self._lower_case = pipeline.prefix, pipeline.lower_case

    @property
    def width(self) -> int:
        return self._pipeline.width(self._card.encoder.hidden_size)

    def vectors(self, rows: Rows) -> tf.Tensor:
        return self._head(super().vectors(rows))
