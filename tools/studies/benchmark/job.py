"""What both sides are given: a task, a published model and a recipe."""

from pathlib import Path
from typing import Any, NamedTuple

from bert_zoo import kinds
from bert_zoo.settings import schema
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.workflows.benchmark import suite_task, suites
from bert_zoo.workflows.benchmark.suite_task import SuiteTask

_MODELS = {"glue": "google-bert/bert-base-cased", "clue": "google-bert/bert-base-chinese"}


class Job(NamedTuple):
    """One task to train on.

    Attributes:
        task: Its files, its metrics and its folder.
        model: A name on the Hugging Face hub.
        recipe: The `batch_size`, the `learning_rate` and the `epochs`.
    """

    task: SuiteTask
    model: str
    recipe: dict[str, Any]

    def rows(self, split: str) -> Any:
        return kinds.of_task(self.task.task).read_task(self.task.task, self.task.data_dir, split)


def of_suite(task_name: str, data: Path, epochs: int | None) -> Job:
    """A task like glue/qnli with its suite's recipe, in which `epochs` may replace the suite's own."""
    suite_name = task_name.partition("/")[0]
    suite = suites.load(suite_name)
    task = suite_task.find(task_name, suite, str(data / suite_name))
    typed = suite.settings | task.entry.settings | ({"epochs": epochs} if epochs else {})
    recipe = schema.check(FinetuneSettings, typed, suite_name)
    return Job(task, _MODELS[suite_name], recipe)
