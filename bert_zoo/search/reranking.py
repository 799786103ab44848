"""Trains a cross-encoder to put each relevant passage above its query's less relevant ones."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching, template
from bert_zoo.formatting.prefixed import PrefixedFormatter
from bert_zoo.formatting.template import Formatter
from bert_zoo.inference import search
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.search.judged import Judged, Query
from bert_zoo.kinds.regression import Regression
from bert_zoo.metrics import ranking
from bert_zoo.models.reranker import Reranker
from bert_zoo.search import negatives
from bert_zoo.search.recipe import NONE, Lessons, Recipe, draw
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.store import prompts
from bert_zoo.training import lengths
from bert_zoo.training.starting_point import StartingPoint

_MINED_FOR_DEV = 10
_TOKENIZED_TOGETHER = 8192
_PAIRS_TO_MEASURE = 5000


class Reranking(Recipe):
    """A start that gives one score keeps its head, with the template, activation and prompt that go with that."""

    flag = "ranking"
    metric = "map"

    def __init__(self, start: StartingPoint, settings: FinetuneSettings) -> None:
        prompts.refuse_for_search(settings)
        pair = start.card.plain_template(pair=True)
        card = dataclasses.replace(start.card, kind=Regression.name, template=pair, metrics=ranking.METRICS)
        self.start = start.for_head(card, Regression.head)
        self.can_search = self.start.has_trained(Regression.head)
        if start.stored and self.can_search:
            was = start.stored.card
            self.start = self.start.with_card(
                template=was.template if was.template and template.text_count(was.template) == 2 else pair,
                max_length=was.max_length,
                score_activation=was.score_activation,
                named_prompts=was.named_prompts,
            )

    @property
    def _formatter(self) -> Formatter:
        card = self.start.card
        assert card.max_length is not None
        return kinds.of(card).formatter(card.max_length)

    def measured_texts(self, query: str, passage: str) -> tuple[str, ...]:
        return self.start.card.default_prompt + query, passage

    def build(self, backbone: Backbone) -> Reranker:
        return Reranker(backbone)

    def lessons(self, train: Judged, settings: FinetuneSettings) -> Lessons:
        count = settings.negatives
        if not count:
            raise UserError("--negatives=0 leaves a reranker nothing to compare a passage with.")
        train = negatives.with_mined(train, self.start.card.tokenizer, lacks_negatives, hard=count, easy=count)
        batcher = _Batcher(train, self._formatter, self.start.card.default_prompt, count)
        units_a_batch = max(1, settings.batch_size // (1 + count))
        sample = search.pairs(dataclasses.replace(train, examples=train.examples[:_PAIRS_TO_MEASURE]))
        rows = batching.encode(self._formatter, sample[:_PAIRS_TO_MEASURE], f"{train.path} (its first pairs)")
        tokens_a_unit = (1 + count) * lengths.longest(rows["token_ids"].row_lengths())
        return Lessons(batcher.units, units_a_batch, batcher.batch_of, units_a_batch * tokens_a_unit)

    def evaluator(self, model: Reranker, dev: Judged) -> Callable[[], dict[str, float]]:
        card = self.start.card
        if not dev.has_negatives:
            dev = negatives.without_duplicates(dev, card.tokenizer)
            dev = negatives.with_mined(dev, card.tokenizer, lacks_negatives, hard=_MINED_FOR_DEV)
        rows = batching.encode(PrefixedFormatter(self._formatter, card.default_prompt), search.pairs(dev), dev.path)
        runner = Runner(model.logits)
        return lambda: search.ranking_scores(dev.examples, runner(rows, BATCH_SIZE)[:, 0])


def lacks_negatives(query: Query) -> bool:
    return len(set(query.grades.values())) == 1


class _Batcher:
    """Makes the batches of a `Reranker`. A unit is a query with a relevant passage, and each step draws lesser ones.

    Each text is tokenized once, and the pairs are put together as they are needed.

    Args:
        train: The judgements.
        formatter: Joins a query and a passage.
        prefix: What goes before a query.
        negative_count: The most passages that the relevant one is compared with.
    """

    def __init__(self, train: Judged, formatter: Formatter, prefix: str, negative_count: int) -> None:
        numbers = {name: number for number, name in enumerate(train.passages)}
        units, rising_lists = [], []
        for number, query in enumerate(train.examples):
            rising = sorted(query.grades, key=query.grades.__getitem__)
            grades = [query.grades[name] for name in rising]
            rising_lists.append([numbers[name] for name in rising])
            for name, grade, lesser_count in zip(rising, grades, np.searchsorted(grades, grades), strict=True):
                if grade > 0 and lesser_count:
                    units.append((number, numbers[name], lesser_count))
        self.units = len(units)
        self._units = tf.constant(np.array(units, np.int32))
        self._rising = batching.ragged(rising_lists)  # each query's passages, the least relevant first
        self._formatter, self._negative_count = formatter, negative_count
        self._queries = self._tokenized([prefix + query.texts[0] for query in train.examples])
        self._passages = self._tokenized(list(train.passages.values()))

    def _tokenized(self, texts: list[str]) -> tf.RaggedTensor:
        parts = (texts[start : start + _TOKENIZED_TOGETHER] for start in range(0, len(texts), _TOKENIZED_TOGETHER))
        return tf.concat([self._formatter.tokenize([tf.constant(part)])[0] for part in parts], axis=0)

    def batch_of(self, unit_numbers: tf.Tensor, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        queries, relevant, lesser_counts = tf.unstack(tf.gather(self._units, unit_numbers), 3, axis=1)
        lesser = template.take_prefix(tf.gather(self._rising, queries), tf.cast(lesser_counts, tf.int64))
        passages = tf.concat([relevant[:, None], draw(lesser, self._negative_count, seed)], axis=1)  # [B, K]
        is_pair = passages != NONE
        flat_queries = tf.repeat(queries, 1 + self._negative_count)
        flat_passages = tf.reshape(tf.where(is_pair, passages, relevant[:, None]), [-1])
        texts = [tf.gather(self._queries, flat_queries), tf.gather(self._passages, flat_passages)]
        flat = batching.pad(self._formatter.assemble(texts))
        batch = {key: tf.reshape(flat[key], [*passages.shape, -1]) for key in batching.INPUTS}
        return batch | {"padding_mask": batch["padding_mask"] & is_pair[:, :, None]}
