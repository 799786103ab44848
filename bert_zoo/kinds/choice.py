"""A question or a blank is answered with one of its own K choices, as in C3 and ChID."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting import batching
from bert_zoo.formatting.choices import BlankFormatter, ChoiceFormatter, QuestionFormatter
from bert_zoo.formatting.template import Rows
from bert_zoo.inputs.questions import Question, Questions
from bert_zoo.kinds.base import Answer, Outputs, Tensors, TrainingRows, unpadded
from bert_zoo.kinds.question_answering import QuestionAnswering
from bert_zoo.metrics import question_answering
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.choice import ChoiceReader


class _Choice(QuestionAnswering):
    """Its outputs are `choice` and `answer` [B], and `probabilities` and `logits` [B, K]."""

    metrics = reported_metrics = ("accuracy",)
    served_outputs = ("choice", "answer", "probabilities", "logits")
    takes_choices = True

    def build(self, backbone: Backbone, formatter: ChoiceFormatter) -> HeadedModel:
        return ChoiceReader(backbone, formatter)

    def training_rows(self, formatter: ChoiceFormatter, train: Questions, class_weights: Any = None) -> TrainingRows:
        rows = batching.encode(formatter, train.examples, train.path)
        rows["labels"] = tf.constant([question.target for question in train.examples])
        return TrainingRows(rows, pad=lambda batch: formatter.inputs(batch) | {"labels": batch["labels"]})

    def outputs(self, model: ChoiceReader, rows: Rows) -> Tensors:
        logits = model.logits(rows)
        choice = tf.argmax(logits, axis=1)
        answer = tf.gather(rows["choices"], choice, batch_dims=1)
        return {"choice": choice, "answer": answer, "probabilities": tf.nn.softmax(logits), "logits": logits}

    def describe(self, outputs: Outputs, examples: Sequence[Question]) -> list[Answer]:
        """Unlike the graph, which sees each question alone, this knows which blanks share their choices."""
        chosen = question_answering.choose(outputs["logits"], examples).tolist()
        rows = zip(examples, chosen, outputs["probabilities"].tolist(), strict=True)
        return [
            {
                "choice": choice,
                "answer": question.choices[choice],
                "probabilities": probabilities[: len(question.choices)],
            }
            for question, choice, probabilities in rows
        ]

    def score(self, outputs: Outputs, dataset: Questions, metrics: Sequence[str]) -> dict[str, float]:
        return question_answering.choice_scores(outputs["logits"], dataset.examples)

    def model_inputs(self, formatter: ChoiceFormatter, rows: Rows) -> Batch:
        by_question = formatter.inputs(rows)  # each [B, K, L]
        real_choices = tf.where(by_question["padding_mask"][:, :, 0])  # pairs of a question and a choice
        batch = {key: tf.gather_nd(value, real_choices) for key, value in by_question.items()}
        return batch | {"owner": real_choices[:, 0]}

    def outputs_from_ids(self, model: ChoiceReader, inputs: Tensors, answer: Callable[[Rows], Tensors]) -> Tensors:
        """Each row is one choice, and gets one `logit`."""
        return {"logit": model(batching.pad(unpadded(inputs)))[:, 0]}


class QuestionChoice(_Choice):
    """The texts are a document and a question about it."""

    style = "question"
    gives = "choices for a question"

    def formatter(self, max_length: int) -> ChoiceFormatter:
        return QuestionFormatter(self.card.tokenizer, max_length)


class BlankChoice(_Choice):
    """The texts are what comes before a blank and what comes after it."""

    style = "blank"
    gives = "choices for a blank"

    def formatter(self, max_length: int) -> ChoiceFormatter:
        return BlankFormatter(self.card.tokenizer, max_length, self.card.blank_as_pair)
