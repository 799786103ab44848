"""The interface that every kind of model implements."""

import abc
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from bert_zoo.devices import feeding
from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting import batching, long_texts
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inputs.tasks import Task
from bert_zoo.models.base import HeadedModel
from bert_zoo.settings.commands import FileSettings
from bert_zoo.store.stored_model import ModelCard

Tensors = Mapping[str, tf.Tensor]
Outputs = Mapping[str, np.ndarray]  # what `Kind.ragged_outputs` gave, with one entry for each example along axis 0
Answer = dict[str, Any]  # what `predict` gives for one example


class Dataset(Protocol):
    """Examples with their right answers. Each kind reads its own type of dataset, and is only ever handed that."""

    @property
    def path(self) -> str: ...

    @property
    def examples(self) -> Sequence[Any]: ...

    def fingerprint(self) -> str: ...


class Unlabelled(NamedTuple):
    """Examples to answer. They can be iterated over more than once."""

    name: str | None  # for the log; none for texts that were passed in from Python
    examples: Iterable[Any]
    has_ids: bool = False  # whether each example has an `id` that its answer must repeat
    records: Sequence[Mapping[str, Any]] = ()  # each example's row with its `text`, if they are not a table's rows

    @property
    def text_count(self) -> int:
        return len(next(iter(self.examples)).texts)


class Expected(NamedTuple):
    """What a file must agree with, because a model or its training rows have already fixed it."""

    labels: Sequence[str] | None = None
    text_count: int | None = None
    columns: Sequence[str] = ()  # the training file's names for its texts and label


class TrainingRows(NamedTuple):
    """Tokenized rows with their targets, and the function that turns some of them into a padded batch."""

    rows: Rows
    pad: Callable[[Rows], Rows] = batching.pad

    @property
    def size(self) -> int:
        return int(self.rows["token_ids"].nrows())

    def batches(self, batch_size: int, seed: int, shuffle: bool) -> feeding.Batches:
        from_step = functools.partial(batching.training_batches, self.rows, batch_size, seed, shuffle, padded=self.pad)
        return feeding.shared(from_step)


class Kind(abc.ABC):
    """Everything that differs between classification, regression, spans, choices and prompts.

    The class methods read data, which happens before there is a model. An instance belongs to one model card:
    get it from `kinds.of(card)`. In shapes, B counts examples and L tokens.
    """

    name: ClassVar[str]  # zoo.json's `kind`, which several kinds may share
    head: ClassVar[str] = "classifier"  # what the names of its head's weights start with
    gives: ClassVar[str]  # for messages, as in "the model gives classes"
    flag: ClassVar[str | None] = None  # the switch of `finetune` that asks for this kind
    metrics: ClassVar[tuple[str, ...]]  # those that can choose a run's best step, the default first
    reported_metrics: ClassVar[tuple[str, ...]]  # those on the card of a model that was not trained for a task
    served_outputs: ClassVar[tuple[str, ...]]  # the entries of `outputs` that an export gives
    has_classes: ClassVar[bool] = False
    always_scores_by_class: ClassVar[bool] = False  # whether `evaluate` does so without --per_class
    has_confidence: ClassVar[bool] = False  # whether a row gets one class, from `logits` that a temperature can scale
    takes_long_text: ClassVar[bool] = False  # whether --long_text applies
    takes_choices: ClassVar[bool] = False
    usual_columns: ClassVar[tuple[str, ...]] = ()  # a table's likely names for the texts, where the card has none
    teacher_output: ClassVar[str | None] = None  # the entry of `outputs` that a student of `distill` learns from
    student_kind: ClassVar[str] = "classifier"  # that student's `name`

    def __init__(self, card: ModelCard) -> None:
        self.card = card

    @classmethod
    @abc.abstractmethod
    def fits(cls, described: ModelCard | Task) -> bool:
        """Whether a card or a task has this kind's labels and reading style."""

    # Reading data

    @classmethod
    @abc.abstractmethod
    def read(cls, source: Any, settings: FileSettings, expected: Expected) -> Dataset:
        """A user's examples with their right answers."""

    @classmethod
    @abc.abstractmethod
    def read_unlabelled(cls, source: Any, settings: FileSettings, expected: Expected) -> Unlabelled:
        """A user's examples to answer."""

    @classmethod
    @abc.abstractmethod
    def read_task(cls, task: Task, data_dir: str | None, split: str, labels: Sequence[str] = ()) -> Dataset:
        """One split of a task. `labels` is a model's class order, where that may differ from the task's."""

    @classmethod
    @abc.abstractmethod
    def read_task_unlabelled(cls, task: Task, data_dir: str | None, split: str) -> Unlabelled:
        """One split of a task, to answer."""

    @classmethod
    @abc.abstractmethod
    def card_fields(cls, train: Any, task: Task | None) -> dict[str, Any]:
        """The fields of the model card that the training rows decide, such as `labels`."""

    # Building and training

    def formatter(self, max_length: int) -> Formatter:
        """What turns this model's texts into ragged rows of token ids."""
        assert self.card.template is not None
        return long_texts.formatter(self.card.tokenizer, self.card.template, max_length, self.card.long_text)

    @abc.abstractmethod
    def build(self, backbone: Backbone, formatter: Any) -> HeadedModel:
        """The backbone with this kind's head, in the form that a model folder stores."""

    def uses_pooler(self, backbone: Backbone) -> bool:
        """Whether the head reads the backbone's pooler. If not, a checkpoint may lack one."""
        return True

    def build_for_training(self, backbone: Backbone, formatter: Any, train: Any) -> HeadedModel:
        """The model that `finetune` trains."""
        return self.build(backbone, formatter)

    def adapt_trained_head(self, model: Any, formatter: Any, train: Any) -> None:  # noqa: B027
        """Readies the model of `build_for_training`, whose head has been trained before, to go on with these rows."""

    def build_student(self, backbone: Backbone, formatter: Formatter, targets: np.ndarray) -> HeadedModel:
        """The model that `distill` trains. Its batches' `labels` come from `targets`, a teacher's outputs."""
        raise NotImplementedError

    @abc.abstractmethod
    def training_rows(self, formatter: Any, train: Any, class_weights: Any = None) -> TrainingRows:
        """The dataset, tokenized, with the `labels` that the head's loss needs."""

    # Answering

    @abc.abstractmethod
    def outputs(self, model: Any, rows: Rows) -> Tensors:
        """Runs the model on a formatter's rows and decodes the result, in the graph.

        Prediction, evaluation and exports all rest on this. Every value has B as its first dimension.
        """

    def ragged_outputs(self, model: Any, rows: Rows) -> Tensors:
        """`outputs` without the padding that only an export needs. Prediction and evaluation call this."""
        return self.outputs(model, rows)

    def from_served(self, served: Outputs) -> Outputs:
        """`ragged_outputs`, as far as they can be had from the `served_outputs` that an export gave for one batch."""
        return served

    @abc.abstractmethod
    def describe(self, outputs: Outputs, examples: Sequence[Any]) -> Iterable[Answer]:
        """What `predict` gives for each example, in plain Python values."""

    @abc.abstractmethod
    def score(self, outputs: Outputs, dataset: Any, metrics: Sequence[str]) -> dict[str, float]:
        """The named metrics, and any others that come for free."""

    def compared_output(self, outputs: Tensors) -> tf.Tensor:
        """What stands for each example's answer, [B, ...], when two models are compared. It runs in the graph."""
        return outputs[self.served_outputs[0]]

    def score_by_class(self, outputs: Outputs, dataset: Any) -> dict[str, Any]:
        """Each class's own scores, for a kind that `has_classes`."""
        return {}

    def warn_if_guessing(self, outputs: Outputs, dataset: Any) -> None:  # noqa: B027
        """Warns, with a remedy, if the answers show that the model has learned next to nothing."""

    # Serving token ids

    def model_inputs(self, formatter: Any, rows: Rows) -> Batch:
        """The padded batch that the backbone sees. If an example becomes several rows, `owner` says whose each is."""
        return batching.pad(rows)

    def outputs_from_ids(self, model: Any, inputs: Tensors, answer: Callable[[Rows], Tensors]) -> Tensors:
        """Answers a request that holds `model_inputs`. `answer` is the export's one traced copy of `outputs`."""
        return answer(unpadded(inputs))


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Undoes a sigmoid. They stay finite where float32 has rounded a probability to 0 or to 1."""
    float32 = np.finfo(np.float32)
    clipped = np.clip(probabilities, float32.tiny, 1 - float32.epsneg).astype(np.float64)
    return np.log(clipped) - np.log1p(-clipped)


def unpadded(inputs: Tensors) -> Rows:
    """A request's padded `token_ids` and `segment_ids` [B, L] as ragged rows."""
    is_token = inputs["padding_mask"] != 0
    return {key: tf.ragged.boolean_mask(inputs[key], is_token) for key in ("token_ids", "segment_ids")}
