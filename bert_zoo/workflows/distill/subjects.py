"""What a student learns: a teacher's classes or score, its entities, or its vectors."""

import abc
import dataclasses
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching, tags
from bert_zoo.formatting.prefixed import PrefixedFormatter
from bert_zoo.formatting.tags import Entity
from bert_zoo.formatting.template import Formatter
from bert_zoo.inference import agreement
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example, ExampleFile
from bert_zoo.inputs.tagged import Tagged, TaggedText
from bert_zoo.kinds.base import TrainingRows, Unlabelled
from bert_zoo.kinds.tagging import Tagging
from bert_zoo.metrics import entities as entity_metrics
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.bi_encoder import EmbeddingStudent
from bert_zoo.models.embedder import VectorHead, pooled_states
from bert_zoo.settings.commands import DistillSettings
from bert_zoo.settings.commands.shared import PromptSettings
from bert_zoo.store import prompts
from bert_zoo.store.sentence_pipeline import DenseLayer
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training.starting_point import StartingPoint

# Takes a function that puts a head on a backbone, and gives that model with the student's starting weights.
Build = Callable[[Callable[[Backbone], HeadedModel]], Any]

_ROWS_FOR_THE_PROJECTION = 2048


def of(teacher: LoadedModel, settings: DistillSettings) -> "Subject":
    if teacher.card.sentence and not teacher.has_task_head:
        return _Vectors(teacher, settings)
    kind = teacher.predictor.kind
    if isinstance(kind, Tagging):
        return _Entities(teacher, settings)
    if kind.teacher_output is None:
        raise UserError(
            f"{settings.model}: it gives {kind.gives}, but `distill` needs classes, one score, entities or embeddings."
        )
    return _Outputs(teacher, settings)


class Subject(abc.ABC):
    """All that differs between the kinds of teacher."""

    def __init__(self, teacher: LoadedModel, settings: DistillSettings) -> None:
        self.teacher, self._settings = teacher, settings

    def read(self) -> Unlabelled:
        """The texts of `--input`."""
        settings = self._settings
        expected = self.teacher.expected(settings.text_column, settings.pair_column)
        return self.teacher.predictor.kind.read_unlabelled(settings.input, settings, expected)

    def needs_context(self, text_count: int) -> bool:
        """Whether the student must set words against each other, as it must to compare the two texts of a pair."""
        return text_count == 2

    def card(self, start: StartingPoint, text_count: int) -> ModelCard:
        """The student's card, with the teacher's labels."""
        taught = self.teacher.card
        return dataclasses.replace(
            start.card,
            kind=self.teacher.predictor.kind.student_kind,
            template=start.card.plain_template(pair=text_count == 2),
            max_length=min(self.teacher.max_length, start.card.encoder.max_position_embeddings),
            long_text=taught.long_text,
            labels=taught.labels,
            separator=taught.separator,
            columns=taught.columns,
            metrics=taught.metrics,
        )

    @abc.abstractmethod
    def ask(self, examples: Sequence[Example]) -> np.ndarray:
        """The teacher's answers, as float32 [examples, ...]."""

    @abc.abstractmethod
    def student(
        self, card: ModelCard, build: Build, examples: Sequence[Example], name: str, targets: np.ndarray
    ) -> tuple[HeadedModel, TrainingRows]:
        """The model to train, and its rows. `targets` is what `ask` gave for the `examples`, which `name` names."""

    @abc.abstractmethod
    def agreement(self, student: LoadedModel, examples: Sequence[Example]) -> agreement.Agreement:
        """How alike the finished student and the teacher answer."""


class _Outputs(Subject):
    """One of the teacher's outputs, such as its logits."""

    def ask(self, examples: Sequence[Example]) -> np.ndarray:
        return _output(self.teacher, str(self.teacher.predictor.kind.teacher_output), examples)

    def student(
        self, card: ModelCard, build: Build, examples: Sequence[Example], name: str, targets: np.ndarray
    ) -> tuple[HeadedModel, TrainingRows]:
        assert card.max_length is not None
        kind = kinds.of(card)
        formatter = kind.formatter(card.max_length)
        model = build(lambda backbone: kind.build_student(backbone, formatter, targets))
        return model, TrainingRows(batching.encode(formatter, examples, name) | {"labels": tf.constant(targets)})

    def agreement(self, student: LoadedModel, examples: Sequence[Example]) -> agreement.Agreement:
        name = student.predictor.kind.served_outputs[0]
        return agreement.measure(name, *(_output(model, name, examples) for model in (self.teacher, student)))


def _output(model: LoadedModel, name: str, examples: Sequence[Example]) -> np.ndarray:
    return model.predictor_for(len(examples[0].texts), None).outputs(examples, None)[name]


class _Entities(Subject):
    """The entities that the teacher finds. They are known by characters, so the student may have any tokenizer."""

    @property
    def _types(self) -> tuple[str, ...]:
        return tags.types_of(self.teacher.card.labels)

    def needs_context(self, text_count: int) -> bool:
        return True

    def card(self, start: StartingPoint, text_count: int) -> ModelCard:
        return dataclasses.replace(
            super().card(start, text_count),
            kind=Tagging.name,
            labels=tags.bio(self._types),
            strict_tags=True,
            word_prefixes=self.teacher.card.word_prefixes,
        )

    def ask(self, examples: Sequence[Example]) -> np.ndarray:
        """Each entity's start, end and the number of its type, [examples, entities, 3]. Zeros fill a short row."""
        found, types = _entities(self.teacher, examples), self._types
        targets = np.zeros((len(found), max(1, *map(len, found)), 3), np.float32)
        for row, entities in enumerate(found):
            for column, (start, end, label) in enumerate(entities):
                targets[row, column] = start, end, types.index(label)
        return targets

    def student(
        self, card: ModelCard, build: Build, examples: Sequence[Example], name: str, targets: np.ndarray
    ) -> tuple[HeadedModel, TrainingRows]:
        if not targets.any():
            raise UserError(f"{name}: the teacher finds no entity in any of its texts, so there is nothing to learn.")
        assert card.max_length is not None
        kind, types, tagged = Tagging(card), self._types, []
        for example, row in zip(examples, targets.astype(int).tolist(), strict=True):
            entities = tuple(Entity(start, end, types[number]) for start, end, number in row if end)
            tagged.append(TaggedText((example.texts[0],), entities, example.line))
        formatter = kind.formatter(card.max_length)
        model = build(lambda backbone: kind.build(backbone, formatter))
        return model, kind.training_rows(formatter, Tagged(name, tagged, card.labels))

    def agreement(self, student: LoadedModel, examples: Sequence[Example]) -> agreement.Agreement:
        right = _entities(self.teacher, examples)
        f1 = entity_metrics.scores(_entities(student, examples), right)["f1"]
        return agreement.Agreement(
            f1, f"the student has an F1 of {f1:.1%} on the teacher's {sum(map(len, right)):,} entities"
        )


def _entities(model: LoadedModel, examples: Sequence[Example]) -> list[list[Entity]]:
    return Tagging(model.card).entities(model.predictor.outputs(examples, None))


class _Vectors(Subject):
    """The teacher's own vectors, so that the student's queries can search an index that the teacher has made."""

    def read(self) -> Unlabelled:
        file = ExampleFile(self._settings.input, self._settings, labelled=False, texts=1)
        return Unlabelled(file.path, file)

    def card(self, start: StartingPoint, text_count: int) -> ModelCard:
        taught, encoder = self.teacher.card, start.card.encoder
        assert taught.sentence is not None
        inputs, units = encoder.hidden_size, self.teacher.embedder().width
        length = min(self._settings.max_length or taught.sentence.max_length, encoder.max_position_embeddings)
        projection = DenseLayer(inputs=inputs, units=units, bias=False, activation="linear")
        sentence = dataclasses.replace(taught.sentence, max_length=length, pooling=("mean",), dense=(projection,))
        return dataclasses.replace(
            start.card, sentence=sentence, named_prompts=taught.named_prompts, max_length=length, metrics=taught.metrics
        )

    def ask(self, examples: Sequence[Example]) -> np.ndarray:
        return self._vectors(self.teacher, examples)

    def student(
        self, card: ModelCard, build: Build, examples: Sequence[Example], name: str, targets: np.ndarray
    ) -> tuple[HeadedModel, TrainingRows]:
        pipeline = card.sentence
        assert pipeline is not None
        model = build(
            lambda backbone: EmbeddingStudent(
                backbone, pipeline.pooling, VectorHead(pipeline.dense, pipeline.normalize)
            )
        )
        plain = Formatter(card.tokenizer, card.plain_template(pair=False), pipeline.max_length)
        rows = batching.encode(PrefixedFormatter(plain, "", pipeline.lower_case), self._prompted(examples), name)
        sample = np.arange(min(len(examples), _ROWS_FOR_THE_PROJECTION))
        pool = Runner(lambda some: pooled_states(model.backbone, some, pipeline.pooling))
        model.fit_projection(pool(batching.take(rows, sample), BATCH_SIZE), targets[sample])
        return model, TrainingRows(rows | {"labels": tf.constant(targets)})

    def agreement(self, student: LoadedModel, examples: Sequence[Example]) -> agreement.Agreement:
        return agreement.measure("embedding", *(self._vectors(model, examples) for model in (self.teacher, student)))

    def _vectors(self, model: LoadedModel, examples: Sequence[Example]) -> np.ndarray:
        return np.array(list(model.embedder().embed(self._prompted(examples), 1, BATCH_SIZE, None, prefix="")))

    def _prompted(self, examples: Sequence[Example]) -> list[Example]:
        """Each text behind one of the prompts that the student will be used with, and always the same one."""
        card = self.teacher.card
        assert card.sentence is not None
        used = sorted({card.sentence.prefix, *prompts.for_search(card, PromptSettings())})
        texts = (example.texts[0] for example in examples)
        return [Example((used[zlib.crc32(text.encode()) % len(used)] + text,)) for text in texts]
