"""Trains an embedding model on pairs of a query and a passage, with in-batch negatives."""

import collections
import dataclasses
import itertools
import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching
from bert_zoo.formatting.prefixed import PrefixedFormatter
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inference import search
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.search.judged import Judged, Query
from bert_zoo.metrics import ranking
from bert_zoo.models.bi_encoder import BiEncoder
from bert_zoo.models.embedder import VectorHead
from bert_zoo.search import negatives
from bert_zoo.search.recipe import NONE, Lessons, Recipe, draw
from bert_zoo.settings import defaults
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.store import prompts
from bert_zoo.store.sentence_pipeline import SentencePipeline
from bert_zoo.training import lengths
from bert_zoo.training.starting_point import StartingPoint

_MOST_QUERIES_A_UNIT = 4
_FEWEST_UNITS_A_BATCH = 16  # sharing passages saves time, but must leave a query enough negatives
_MINED_FOR_EACH = 4  # negative that a step uses, so that they vary from epoch to epoch
_MOST_DISTRACTORS = 5000  # passages that the dev queries are searched among, beside their own


class Retrieval(Recipe):
    """A start that is no embedding model gets mean pooling, and vectors of length 1."""

    flag = "retrieval"
    metric = "ndcg_at_10"

    def __init__(self, start: StartingPoint, settings: FinetuneSettings) -> None:
        was = start.stored.card if start.stored else start.card
        self.can_search = was.sentence is not None
        card = dataclasses.replace(
            start.card,
            sentence=was.sentence or SentencePipeline(max_length=defaults.USUAL_LENGTH, normalize=True),
            named_prompts=was.named_prompts if was.sentence else None,
            max_length=was.sentence.max_length if was.sentence else None,
            metrics=ranking.METRICS,
        )
        self._prompts = prompts.for_search(card, settings)
        self.start = StartingPoint(prompts.with_search_prompts(card, self._prompts), start.stored)

    @property
    def _pipeline(self) -> SentencePipeline:
        assert self.start.card.sentence is not None
        return self.start.card.sentence

    def set_length(self, max_length: int) -> None:
        pipeline = dataclasses.replace(self._pipeline, max_length=max_length)
        self.start = self.start.with_card(max_length=max_length, sentence=pipeline)

    def measured_texts(self, query: str, passage: str) -> tuple[str, ...]:
        return (max(self._prompts.query + query, self._prompts.passage + passage, key=len),)

    def build(self, backbone: Backbone) -> BiEncoder:
        pipeline = self._pipeline
        return BiEncoder(
            backbone, pipeline.pooling, VectorHead(pipeline.dense, pipeline.normalize), pipeline.similarity
        )

    def lessons(self, train: Judged, settings: FinetuneSettings) -> Lessons:
        negative_count = settings.negatives or 0
        if settings.batch_size < 2 and not negative_count:
            raise UserError("--batch_size=1 leaves a query no negative. Raise it, or give --negatives.")
        if negative_count:
            train = negatives.with_mined(
                train, self.start.card.tokenizer, lacks_negatives, hard=_MINED_FOR_EACH * negative_count
            )
        queries, passages = self._rows(train.path, train.examples, train.passages.values())
        batcher = _Batcher(train, queries, passages, settings.batch_size, negative_count, settings.seed)
        units_a_batch = min(settings.batch_size // batcher.queries_a_unit, batcher.units)
        query_length, passage_length = (
            lengths.longest(rows["token_ids"].row_lengths()) for rows in (queries, passages)
        )
        tokens_a_unit = batcher.queries_a_unit * query_length + (1 + negative_count) * passage_length
        return Lessons(batcher.units, units_a_batch, batcher.batch_of, units_a_batch * tokens_a_unit)

    def evaluator(self, model: BiEncoder, dev: Judged) -> Callable[[], dict[str, float]]:
        corpus = {name: dev.passages[name] for query in dev.examples for name in query.grades}
        unjudged = ((name, text) for name, text in dev.corpus() if name not in corpus)
        corpus = corpus | dict(itertools.islice(unjudged, _MOST_DISTRACTORS))
        sides = self._rows(dev.path, dev.examples, corpus.values())
        runner = Runner(lambda rows: model.infer(batching.pad(rows)))

        def evaluate() -> dict[str, float]:
            queries, passages = (
                search.comparable(runner(rows, BATCH_SIZE), self._pipeline.similarity) for rows in sides
            )
            return search.retrieval_scores(dev.examples, queries, list(corpus), passages)

        return evaluate

    def _rows(self, path: str, queries: Iterable[Query], passages: Iterable[str]) -> tuple[Rows, Rows]:
        card, pipeline = self.start.card, self._pipeline
        plain = Formatter(card.tokenizer, card.plain_template(pair=False), pipeline.max_length)
        for_queries, for_passages = (PrefixedFormatter(plain, prefix, pipeline.lower_case) for prefix in self._prompts)
        return (
            batching.encode(for_queries, list(queries), f"{path}, queries"),
            batching.encode(for_passages, [Example((text,)) for text in passages], f"{path}, passages"),
        )


def lacks_negatives(query: Query) -> bool:
    return len(query.relevant) == len(query.grades)


class _Batcher:
    """Makes the batches of a `BiEncoder`.

    A unit is a passage with a few of its queries. The passage, which is most of the work, is then embedded once
    for all of them.

    Args:
        train: The judgements.
        queries: The rows of its queries, in order.
        passages: The rows of its passages, in order.
        batch_size: The queries in a step.
        negative_count: The negatives that a unit brings with it.
        seed: Decides which queries share a unit.
    """

    def __init__(
        self, train: Judged, queries: Rows, passages: Rows, batch_size: int, negative_count: int, seed: int
    ) -> None:
        numbers = {name: number for number, name in enumerate(train.passages)}
        queries_of = collections.defaultdict(list)
        for number, query in enumerate(train.examples):
            for name in query.relevant:
                queries_of[numbers[name]].append(number)
        usual_count = int(np.median([len(each) for each in queries_of.values()]))
        self.queries_a_unit = max(1, min(usual_count, _MOST_QUERIES_A_UNIT, batch_size // _FEWEST_UNITS_A_BATCH))

        chance, units = random.Random(seed), []
        for passage, its_queries in queries_of.items():
            chance.shuffle(its_queries)
            for start in range(0, len(its_queries), self.queries_a_unit):
                units.append([passage, *its_queries[start : start + self.queries_a_unit]])
        self.units = len(units)
        self._units = batching.ragged(units).to_tensor(NONE, shape=[None, 1 + self.queries_a_unit])
        self._answers = batching.ragged([[numbers[name] for name in query.relevant] for query in train.examples])
        self._negatives = batching.ragged(
            [[numbers[name] for name, grade in query.grades.items() if grade <= 0] for query in train.examples]
        )
        self._negative_count = negative_count
        self._queries, self._passages = queries, passages

    def batch_of(self, unit_numbers: tf.Tensor, seed: tf.Tensor) -> dict[str, Any]:
        units = tf.gather(self._units, unit_numbers)
        queries, passages = tf.reshape(units[:, 1:], [-1]), units[:, 0]
        targets = tf.repeat(tf.range(tf.size(passages)), self.queries_a_unit)
        if self._negative_count:
            drawn = draw(tf.gather(self._negatives, units[:, 1]), self._negative_count, seed)
            passages = tf.concat([passages, tf.reshape(drawn, [-1])], axis=0)
        places = tf.range(tf.size(passages))
        of_queries = {
            "target": targets,
            "weights": tf.cast(queries != NONE, tf.float32),
            "competes": self._are_negatives(queries, passages) | (targets[:, None] == places),
        }
        return {
            "queries": _padded(self._queries, queries) | of_queries,
            "passages": _padded(self._passages, passages) | {"place": places},
        }

    def _are_negatives(self, queries: tf.Tensor, passages: tf.Tensor) -> tf.Tensor:
        """[Q, P]. It is false for every answer to a query, and for a passage that the batch has already had."""
        answers = tf.gather(self._answers, tf.maximum(queries, 0))
        matches = tf.cast(answers.values[:, None] == passages, tf.int32)
        is_answer = tf.math.unsorted_segment_sum(matches, answers.value_rowids(), tf.size(queries)) > 0
        is_first = tf.argmax(passages[:, None] == passages, axis=1, output_type=tf.int32) == tf.range(tf.size(passages))
        return ~is_answer & is_first & (passages != NONE)


def _padded(rows: Rows, numbers: tf.Tensor) -> dict[str, tf.Tensor]:
    """The backbone's inputs for these rows. `NONE` gives a row of one token, which costs next to nothing."""
    batch = batching.pad(
        batching.take({key: rows[key] for key in ("token_ids", "segment_ids")}, tf.maximum(numbers, 0))
    )
    is_first_token = tf.range(tf.shape(batch["token_ids"])[1]) == 0
    return batch | {"padding_mask": batch["padding_mask"] & ((numbers != NONE)[:, None] | is_first_token)}
