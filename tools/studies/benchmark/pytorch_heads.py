"""How `transformers` takes each kind of task, after its example scripts. Only the rows and the metrics are ours."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
import transformers

from bert_zoo.inputs.questions import Question, Questions
from bert_zoo.inputs.tasks import Task
from bert_zoo.metrics import classification, question_answering

Feature = dict[str, Any]  # one row of a batch, with no padding

_NO_CHOICE = "无效答案"  # with which CLUE's baseline fills up the choices of a question
_OVERLAP = 128  # of two windows of a passage


@dataclasses.dataclass(frozen=True)
class Head(abc.ABC):
    """Turns a task's rows into features, and a model's outputs for those into scores."""

    tokenizer: Any
    task: Task

    model_class: ClassVar[Any]

    def model(self, name: str) -> Any:
        return self.model_class.from_pretrained(name)

    @abc.abstractmethod
    def features(self, rows: Any) -> list[Feature]:
        """With their targets."""

    def batch(self, features: Sequence[Feature]) -> Any:
        """Padded to the longest."""
        return self.tokenizer.pad(list(features), return_tensors="pt")

    def logits(self, outputs: Any) -> torch.Tensor:
        return outputs.logits

    @abc.abstractmethod
    def scores(self, logits: Sequence[np.ndarray], rows: Any, metrics: Sequence[str]) -> dict[str, float]:
        """From the `logits` of each of the rows' features."""

    def _encoded(self, *texts: Any, **options: Any) -> Any:
        return self.tokenizer(*texts, **{"truncation": True, "max_length": self.task.max_length, **options})


class Classes(Head):
    """As in run_glue.py."""

    model_class = transformers.AutoModelForSequenceClassification

    def model(self, name: str) -> Any:
        return self.model_class.from_pretrained(name, num_labels=len(self.task.labels))

    def features(self, rows: Any) -> list[Feature]:
        labelled = zip(rows.examples, rows.targets, strict=True)
        return [{**self._encoded(*example.texts), "labels": int(target)} for example, target in labelled]

    def scores(self, logits: Sequence[np.ndarray], rows: Any, metrics: Sequence[str]) -> dict[str, float]:
        probabilities = torch.tensor(np.array(logits)).softmax(1).numpy()
        found = classification.class_scores(probabilities, np.asarray(rows.targets), metrics)
        return {metric: found[metric] for metric in metrics}


class Choices(Head):
    """As in run_swag.py. A question is one feature, which has an input for each choice."""

    model_class = transformers.AutoModelForMultipleChoice

    def features(self, rows: Questions) -> list[Feature]:
        most = max(len(question.choices) for question in rows.examples)
        features = []
        for question in rows.examples:
            choices = question.choices + (_NO_CHOICE,) * (most - len(question.choices))
            firsts, seconds = zip(*(self._pair(question, choice) for choice in choices), strict=True)
            features.append({**self._encoded(list(firsts), list(seconds)), "labels": question.target})
        return features

    def _pair(self, question: Question, choice: str) -> tuple[str, str]:
        document, asked = question.texts
        return document, asked + self.tokenizer.sep_token + choice

    def batch(self, features: Sequence[Feature]) -> Any:
        return transformers.DataCollatorForMultipleChoice(self.tokenizer)([dict(feature) for feature in features])

    def scores(self, logits: Sequence[np.ndarray], rows: Questions, metrics: Sequence[str]) -> dict[str, float]:
        of_real_choices = np.array(logits)
        for row, question in zip(of_real_choices, rows.examples, strict=True):
            row[len(question.choices) :] = -np.inf
        return {"accuracy": question_answering.choice_scores(of_real_choices, rows.examples)["accuracy"]}


class Blanks(Choices):
    """Each idiom is paired with the characters that are nearest to the blank."""

    def _pair(self, question: Question, choice: str) -> tuple[str, str]:
        before, after = question.texts
        room = self.task.max_length - len(choice) - 4  # for the blank, [CLS] and two [SEP]
        kept_before = max(room // 2, room - len(after))
        return choice, before[-kept_before:] + self.tokenizer.mask_token + after


class Spans(Head):
    """As in run_qa.py. Each window of a passage is one feature."""

    model_class = transformers.AutoModelForQuestionAnswering

    def features(self, rows: Questions) -> list[Feature]:
        return [feature for question in rows.examples for feature, _ in self._windows(question)]

    def _windows(self, question: Question) -> list[tuple[Feature, dict[int, tuple[int, int]]]]:
        """Each window's feature, and by its position the characters of each token that is part of the passage."""
        options = {"stride": _OVERLAP, "return_overflowing_tokens": True, "return_offsets_mapping": True}
        encoded = self._encoded(*question.texts, truncation="only_second", **options)
        windows = []
        for number, offsets in enumerate(encoded["offset_mapping"]):
            parts = enumerate(encoded.sequence_ids(number))
            characters = {position: offsets[position] for position, part in parts if part == 1}
            start, end = _answer_positions(question, characters)
            feature = {name: encoded[name][number] for name in self.tokenizer.model_input_names}
            windows.append((feature | {"start_positions": start, "end_positions": end}, characters))
        return windows

    def logits(self, outputs: Any) -> torch.Tensor:
        return torch.stack([outputs.start_logits, outputs.end_logits], 1)

    def scores(self, logits: Sequence[np.ndarray], rows: Questions, metrics: Sequence[str]) -> dict[str, float]:
        of_next_window = iter(logits)
        given = []
        for question in rows.examples:
            spans = [self._best_span(next(of_next_window), characters) for _, characters in self._windows(question)]
            _, start, end = max(spans)
            given.append(question.texts[1][start:end])
        return question_answering.mean_span_scores(given, rows.examples)

    def _best_span(self, logits: np.ndarray, characters: dict[int, tuple[int, int]]) -> tuple[float, int, int]:
        """Its score, and where it starts and ends in the passage. `logits` is [2, L], for the start and the end."""
        assert self.task.reading is not None
        positions = list(characters)
        sums = logits[0, positions][:, None] + logits[1, positions][None]
        allowed = np.triu(np.tril(np.ones_like(sums, bool), self.task.reading.answer_limit - 1))
        first, last = np.unravel_index(np.where(allowed, sums, -np.inf).argmax(), sums.shape)
        return float(sums[first, last]), characters[positions[first]][0], characters[positions[last]][1]


def _answer_positions(question: Question, characters: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """Those of its first and its last token, or of [CLS] if the window lacks the whole answer."""
    if question.target is None:
        return 0, 0
    start, end = question.target, question.target + len(question.answers[0])
    firsts = [position for position, (begins, _) in characters.items() if begins <= start]
    lasts = [position for position, (_, ends) in characters.items() if ends >= end]
    return (firsts[-1], lasts[0]) if firsts and lasts else (0, 0)


def of_task(task: Task, tokenizer: Any) -> Head:
    by_style: dict[str | None, Any] = {None: Classes, "question": Choices, "blank": Blanks, "span": Spans}
    head: Head = by_style[task.reading.style if task.reading else None](tokenizer, task)
    return head
