"""A question is answered with a span of its passage, as in SQuAD and CMRC."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Rows
from bert_zoo.formatting.windows import WindowFormatter
from bert_zoo.inputs import question_files
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.inputs.questions import Question, Questions
from bert_zoo.kinds.base import Answer, Expected, Outputs, Tensors, TrainingRows, Unlabelled
from bert_zoo.kinds.question_answering import QuestionAnswering
from bert_zoo.metrics import question_answering
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.span import SpanReader
from bert_zoo.settings.commands import FileSettings


class Span(QuestionAnswering):
    """Its outputs are those of `models.span.best_spans`."""

    style = "span"
    head = "span"
    gives = "spans"
    metrics = reported_metrics = ("exact_match", "f1")
    served_outputs = ("answer", "score", "start", "end", "probability", "no_answer", "no_answer_probability")
    usual_columns = ("question", "context")
    usual_length = 384  # tokens in a window, as in Google's recipe for SQuAD

    @classmethod
    def read(cls, source: Any, settings: FileSettings, expected: Expected) -> Questions:
        return question_files.read(source, settings)

    @classmethod
    def read_unlabelled(cls, source: Any, settings: FileSettings, expected: Expected) -> Unlabelled:
        """Besides SQuAD's layout, this reads any table of questions and passages."""
        if question_files.is_document(source, settings):
            return super().read_unlabelled(source, settings, expected)
        file = ExampleFile(source, settings, labelled=False, texts=2, hints=cls.usual_columns)
        return Unlabelled(file.path, file)

    def formatter(self, max_length: int) -> WindowFormatter:
        assert self.card.reading is not None
        return WindowFormatter(self.card.tokenizer, self.card.reading, max_length, self.card.plain_template(pair=True))

    def build(self, backbone: Backbone, formatter: WindowFormatter) -> HeadedModel:
        return SpanReader(backbone, formatter)

    def uses_pooler(self, backbone: Backbone) -> bool:
        return backbone.variant.pooler_feeds_token_heads

    def training_rows(self, formatter: WindowFormatter, train: Questions, class_weights: Any = None) -> TrainingRows:
        """One row for each window of each passage. A window without the answer learns "no answer"."""
        usable = [question for question in train.examples if question.target is not None or question.is_impossible]
        if all(question.is_impossible for question in usable):
            raise UserError(f"{train.path}: no question's answer is in its passage.")
        if len(usable) < len(train.examples):
            log.warning(
                "%s: left out %d questions whose answer is not in the passage. To train on them, spell each answer "
                "exactly as its passage does.",
                train.path,
                len(train.examples) - len(usable),
            )
        starts, ends = zip(*map(_answer_bytes, usable), strict=True)
        rows = batching.encode(formatter, usable, train.path)
        return TrainingRows(formatter.with_targets(rows, tf.constant(starts), tf.constant(ends)))

    def outputs(self, model: SpanReader, rows: Rows) -> Tensors:
        return model.answers(rows)

    def describe(self, outputs: Outputs, examples: Sequence[Any]) -> list[Answer]:
        columns = {name: outputs[name].tolist() for name in self.served_outputs}
        columns["answer"] = [answer.decode() for answer in columns["answer"]]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def score(self, outputs: Outputs, dataset: Questions, metrics: Sequence[str]) -> dict[str, float]:
        """`no_answer` counts only if some question has none. Otherwise the best span does, as in SQuAD 1.1 and CMRC."""
        given = [answer.decode() for answer in outputs["answer"]]
        if not any(question.is_impossible for question in dataset.examples):
            return question_answering.mean_span_scores(given, dataset.examples)
        given = ["" if no_answer else answer for answer, no_answer in zip(given, outputs["no_answer"], strict=True)]
        return question_answering.squad_2_scores(given, dataset.examples)

    def warn_if_guessing(self, outputs: Outputs, dataset: Questions) -> None:
        if outputs["no_answer"].all() and any(question.is_impossible for question in dataset.examples):
            log.warning("No question got an answer. Train for more --epochs, or try another --learning_rate.")

    def model_inputs(self, formatter: WindowFormatter, rows: Rows) -> Batch:
        return batching.pad(formatter.windows(rows))

    def outputs_from_ids(self, model: SpanReader, inputs: Tensors, answer: Callable[[Rows], Tensors]) -> Tensors:
        """Ids cannot be turned back into text, so each window gets `start_logits` and `end_logits` [windows, L]."""
        logits = model({**inputs, "padding_mask": inputs["padding_mask"] != 0})
        start_logits, end_logits = tf.unstack(logits, 2, axis=1)
        return {"start_logits": start_logits, "end_logits": end_logits}


def _answer_bytes(question: Question) -> tuple[int, int]:
    """Where the first answer starts and ends in the passage. An impossible question's is empty, so no window has it."""
    if question.is_impossible:
        return 0, 0
    start = len(question.texts[1][: question.target].encode())
    return start, start + len(question.answers[0].encode())
