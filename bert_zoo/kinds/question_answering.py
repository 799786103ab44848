"""What span and choice models share: their examples are questions, in a benchmark's own layout."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from bert_zoo.formatting.windows import QuestionAnsweringConfig
from bert_zoo.inputs import questions
from bert_zoo.inputs.questions import Questions
from bert_zoo.inputs.tasks import Task
from bert_zoo.kinds.base import Expected, Kind, Unlabelled
from bert_zoo.settings.commands import FileSettings
from bert_zoo.store.stored_model import ModelCard


class QuestionAnswering(Kind):
    """A kind whose dataset is `Questions`."""

    name = "reader"
    style: ClassVar[Literal["span", "question", "blank"]]  # that of the card's or the task's `reading`

    @classmethod
    def fits(cls, described: ModelCard | Task) -> bool:
        return described.reading is not None and described.reading.style == cls.style

    @classmethod
    def read(cls, source: Any, settings: FileSettings, expected: Expected) -> Questions:
        return questions.read_file(cls.style, source, labelled=True, encoding=settings.encoding)

    @classmethod
    def read_unlabelled(cls, source: Any, settings: FileSettings, expected: Expected) -> Unlabelled:
        found = questions.read_file(cls.style, source, labelled=False, encoding=settings.encoding)
        return Unlabelled(found.path, found.examples, has_ids=True)

    @classmethod
    def read_task(cls, task: Task, data_dir: str | None, split: str, labels: Sequence[str] = ()) -> Questions:
        return questions.read(cls.style, task.paths(str(data_dir), split), labelled=True)

    @classmethod
    def read_task_unlabelled(cls, task: Task, data_dir: str | None, split: str) -> Unlabelled:
        found = questions.read(cls.style, task.paths(str(data_dir), split), labelled=False)
        return Unlabelled(found.path, found.examples, has_ids=True)

    @classmethod
    def card_fields(cls, train: Questions, task: Task | None) -> dict[str, Any]:
        return {"reading": task.reading if task else QuestionAnsweringConfig(style=cls.style)}
