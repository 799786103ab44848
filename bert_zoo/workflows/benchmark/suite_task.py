"""One task of a suite, with the folder that holds its files."""

import dataclasses

from bert_zoo import kinds
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.inputs import tasks
from bert_zoo.kinds.base import Unlabelled
from bert_zoo.workflows.benchmark import suites


@dataclasses.dataclass(frozen=True)
class SuiteTask:
    """A task as a benchmark runs it.

    Attributes:
        name: Its name in the suite, such as glue/rte.
        task: Its files, labels and metrics.
        entry: What the suite says about it.
        data_dir: Its folder, or None to read it from tensorflow-datasets.
    """

    name: str
    task: tasks.Task
    entry: suites.Entry
    data_dir: str | None

    @property
    def is_trained(self) -> bool:
        """False for a task that only has tests, which another task's model answers."""
        return self.entry.model_of is None

    @property
    def scored_splits(self) -> tuple[str, ...]:
        """With the reported one first."""
        return (self.task.report, *self.task.also_report)

    @property
    def counted_metrics(self) -> tuple[str, ...]:
        """Those whose mean is the task's score."""
        return self.entry.metrics or self.task.metrics

    def score_name(self, metric: str, split: str) -> str:
        """How results name a metric on one of the `scored_splits`."""
        return metric if split == self.task.report else f"{metric} ({split})"

    def available_tests(self) -> dict[str, tasks.Test]:
        """The tests whose files are there to be answered, by split."""
        if self.data_dir is None:
            return dict(self.task.tests)
        return {split: test for split, test in self.task.tests.items() if self.task.find(self.data_dir, split)}

    def read_test(self, split: str) -> Unlabelled:
        return kinds.of_task(self.task).read_task_unlabelled(self.task, self.data_dir, split)

    def fingerprint(self) -> str:
        """A hash of the task's recipe, and of the rows that it is trained and scored on."""
        splits = ("train", *self.scored_splits) if self.is_trained else ()
        datasets = [kinds.of_task(self.task).read_task(self.task, self.data_dir, split) for split in splits]
        return files.digest_json([self.entry.settings, *(dataset.fingerprint() for dataset in datasets)])

    def stand_in(self) -> str | None:
        """The name of the file that is trained on because the usual one is absent, if that is so."""
        fallback = self.task.fallbacks.get("train")
        if self.data_dir is None or fallback is None:
            return None
        found = self.task.find(self.data_dir, "train")
        return fallback if found[:1] == [locate(self.data_dir) / fallback] else None


def find(name: str, suite: suites.Suite, root: str | None) -> SuiteTask:
    """Looks for a task's folder below `root`, which is `--data_dir`."""
    task, entry = tasks.load(name), suite.tasks[name]
    if root is None:
        if task.tfds is None:
            raise UserError(f"{name} needs --data_dir, the folder above the tasks' own.")
        return SuiteTask(name, task, entry, None)
    folder = tasks.folder_in(root, name, task)
    if folder is None and entry.model_of is None:
        raise UserError(f"{root}: it has no folder '{task.folder}' for {name}. Add it, or choose others with --tasks.")
    return SuiteTask(name, task, entry, str(folder or root))
