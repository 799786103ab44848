"""A text has any number of entities, each a stretch of it with a type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching, tagging, tags
from bert_zoo.formatting.tagging import TaggingFormatter
from bert_zoo.formatting.tags import Entity
from bert_zoo.formatting.template import Rows
from bert_zoo.inputs import tagged
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.inputs.tagged import Tagged
from bert_zoo.inputs.tasks import Task
from bert_zoo.kinds.base import Answer, Expected, Kind, Outputs, Tensors, TrainingRows, Unlabelled
from bert_zoo.metrics import entities as entity_metrics
from bert_zoo.models import tagger
from bert_zoo.models.base import HeadedModel
from bert_zoo.settings.commands import FileSettings
from bert_zoo.store.stored_model import ModelCard

_FIELDS = ("start", "end", "text", "label", "score")
_WORRYING_SHARE = 0.02  # of entities that begin or end inside a word


class Tagging(Kind):
    """Its outputs are those of `models.tagger.entities`. The card's `labels` are tags, such as O and B-LOC."""

    name = "tagger"
    head = "tagging"
    gives = "entities"
    flag = "tagging"
    metrics = reported_metrics = ("f1", "precision", "recall")
    served_outputs = ("entity_count", *(f"entity_{field}" for field in _FIELDS))
    has_classes = True
    always_scores_by_class = True
    usual_columns = ("text",)

    @classmethod
    def fits(cls, described: ModelCard | Task) -> bool:
        return described.tagging if isinstance(described, Task) else described.kind == cls.name

    @classmethod
    def read(cls, source: Any, settings: FileSettings, expected: Expected) -> Tagged:
        return tagged.read(source, settings, expected.labels)

    @classmethod
    def read_unlabelled(cls, source: Any, settings: FileSettings, expected: Expected) -> Unlabelled:
        """Besides any table of texts, this reads lists of words, and answers for the words joined."""
        if tagged.holds_words(source, settings):
            examples, records = zip(*tagged.unlabelled(source, settings), strict=True)
            return Unlabelled(str(source), examples, records=records)
        file = ExampleFile(source, settings, labelled=False, texts=1, hints=cls.usual_columns)
        return Unlabelled(file.path, file)

    @classmethod
    def read_task(cls, task: Task, data_dir: str | None, split: str, labels: Sequence[str] = ()) -> Tagged:
        path = str(task.path(str(data_dir), split))
        return tagged.read(path, FileSettings(), labels or tags.bio(task.labels), may_overlap=True)

    @classmethod
    def read_task_unlabelled(cls, task: Task, data_dir: str | None, split: str) -> Unlabelled:
        return cls.read_unlabelled(str(task.path(str(data_dir), split)), FileSettings(), Expected())

    @classmethod
    def card_fields(cls, train: Tagged, task: Task | None) -> dict[str, Any]:
        return {"labels": train.labels, "strict_tags": True, "word_prefixes": train.word_prefixes()}

    def formatter(self, max_length: int) -> TaggingFormatter:
        return TaggingFormatter(self.card.tokenizer, self.card.plain_template(pair=False), max_length)

    def build(self, backbone: Backbone, formatter: TaggingFormatter) -> HeadedModel:
        return tagger.Tagger(backbone, len(self.card.labels), formatter)

    def uses_pooler(self, backbone: Backbone) -> bool:
        return backbone.variant.pooler_feeds_token_heads

    def training_rows(self, formatter: TaggingFormatter, train: Tagged, class_weights: Any = None) -> TrainingRows:
        """One row for each window of each text. Only the first token of a word has a tag."""
        if class_weights:
            raise UserError("--class_weights does not go with --tagging.")
        rows = batching.encode(formatter, train.examples, train.path)
        words = tagging.words(rows, self.card.word_prefixes)
        token_tags = np.full(int(tf.size(rows["token_ids"].values)), tagger.NO_TAG, np.int32)
        token_tags[words.first_token.numpy()] = self._word_tags(words, train)
        windows = formatter.windows(rows)
        special = tf.fill([windows["tokens"].nrows(), 1], tagger.NO_TAG)
        window_tags = tf.concat([special, tf.gather(token_tags, windows["tokens"]), special], axis=1)
        return TrainingRows(
            {name: windows[name] for name in ("token_ids", "segment_ids")} | {"token_tags": window_tags}
        )

    def _word_tags(self, words: tagging.Words, train: Tagged) -> np.ndarray:
        """The number of each word's tag. A word belongs to an entity if any part of it does."""
        starts, ends = words.start.numpy(), words.end.numpy()
        first_words = np.searchsorted(words.owner.numpy(), np.arange(len(train.examples) + 1))
        numbers = np.full(len(starts), self.card.labels.index(tags.OUTSIDE), np.int32)
        fits_words = []
        for example, first, limit in zip(train.examples, first_words, first_words[1:], strict=False):
            for entity in example.entities:
                start, end = (len(example.texts[0][:offset].encode()) for offset in (entity.start, entity.end))
                inside = first + np.flatnonzero((ends[first:limit] > start) & (starts[first:limit] < end))
                numbers[inside] = self.card.labels.index(f"I-{entity.label}")
                numbers[inside[:1]] = self.card.labels.index(f"B-{entity.label}")
                fits_words.append(inside.size > 0 and (starts[inside[0]], ends[inside[-1]]) == (start, end))
        if fits_words.count(False) > _WORRYING_SHARE * len(fits_words):
            log.warning(
                "%s: %d of its %d entities begin or end inside a word, and a tagger gives only whole words. "
                "Check that an entity's end is the offset after its last character.",
                train.path,
                fits_words.count(False),
                len(fits_words),
            )
        return numbers

    def outputs(self, model: tagger.Tagger, rows: Rows) -> Tensors:
        """Each field of the entities is padded to [B, E], where E is the largest `entity_count`."""
        found = self.ragged_outputs(model, rows)
        return {name: values if name == "entity_count" else values.to_tensor() for name, values in found.items()}

    def ragged_outputs(self, model: tagger.Tagger, rows: Rows) -> Tensors:
        card = self.card
        return tagger.entities(rows, model.token_logits(rows), card.labels, card.strict_tags, card.word_prefixes)

    def from_served(self, served: Outputs) -> Outputs:
        counts = served["entity_count"]

        def without_padding(values: np.ndarray) -> np.ndarray:
            return np.fromiter((row[:count] for row, count in zip(values, counts, strict=True)), object)

        return {name: counts if name == "entity_count" else without_padding(values) for name, values in served.items()}

    def compared_output(self, outputs: Tensors) -> tf.Tensor:
        places = [tf.strings.as_string(outputs[name]) for name in ("entity_start", "entity_end")]
        entities = tf.strings.join([*places, outputs["entity_label"]], ":")
        return tf.strings.reduce_join(tf.RaggedTensor.from_tensor(entities, outputs["entity_count"]), 1, separator=" ")

    def describe(self, outputs: Outputs, examples: Sequence[Any]) -> list[Answer]:
        answers = []
        for row in zip(*(outputs[f"entity_{field}"] for field in _FIELDS), strict=True):
            columns = [values.tolist() for values in row]
            entities = [
                {"start": start, "end": end, "text": text.decode(), "label": label.decode(), "score": score}
                for start, end, text, label, score in zip(*columns, strict=True)
            ]
            answers.append({"entities": entities})
        return answers

    def score(self, outputs: Outputs, dataset: Tagged, metrics: Sequence[str]) -> dict[str, float]:
        return entity_metrics.scores(self.entities(outputs), [example.entities for example in dataset.examples])

    def score_by_class(self, outputs: Outputs, dataset: Tagged) -> dict[str, Any]:
        right = [example.entities for example in dataset.examples]
        return {"per_class": entity_metrics.by_type(self.entities(outputs), right)}

    def entities(self, outputs: Outputs) -> list[list[Entity]]:
        """What the model has found in each text."""
        answers = self.describe(outputs, ())
        return [[Entity(each["start"], each["end"], each["label"]) for each in row["entities"]] for row in answers]

    def warn_if_guessing(self, outputs: Outputs, dataset: Tagged) -> None:
        if not outputs["entity_count"].any() and any(example.entities for example in dataset.examples):
            log.warning("No entity was found in any text. Train for more --epochs, or try another --learning_rate.")

    def model_inputs(self, formatter: TaggingFormatter, rows: Rows) -> Batch:
        return batching.pad(formatter.windows(rows))

    def outputs_from_ids(self, model: Any, inputs: Tensors, answer: Callable[[Rows], Tensors]) -> Tensors:
        """Ids cannot be turned back into text, so each window gets `logits` [windows, L, tags]."""
        return {"logits": model({**inputs, "padding_mask": inputs["padding_mask"] != 0})}
