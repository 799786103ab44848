"""Labelled rows from a user's file or a task's, checked against one list of labels."""

import dataclasses
from collections.abc import Sequence

from bert_zoo import files
from bert_zoo.errors import UserError
from bert_zoo.inputs.examples import Example, ExampleFile, class_labels, label_ids, scores
from bert_zoo.inputs.tasks import Task
from bert_zoo.settings import FileSettings


@dataclasses.dataclass(frozen=True)
class Labelled:
    path: str
    examples: Sequence[Example]
    labels: tuple[str, ...]  # none, where the rows carry scores
    columns: tuple[str, ...] = ()  # the file's names for its texts and label, if it has any
    targets: Sequence[float] = dataclasses.field(init=False)  # class ids, or scores

    def __post_init__(self) -> None:
        if not self.examples:
            raise UserError(f"{self.path}: it has no labelled rows.")
        read = label_ids(self.examples, self.labels, self.path) if self.labels else scores(self.examples, self.path)
        object.__setattr__(self, "targets", read)

    @property
    def texts(self) -> int:
        return len(self.examples[0].texts)

    def fingerprint(self) -> str:
        rows = [self.labels, *((example.texts, example.label) for example in self.examples)]
        return files.digest_json(rows)


def read_file(
    path: str,
    settings: FileSettings,
    labels: Sequence[str] | None = None,
    texts: int | None = None,
    hints: Sequence[str] = (),
) -> Labelled:
    """With `labels` None, they are read from the file."""
    file = ExampleFile(path, settings, labelled=True, texts=texts, hints=hints)
    examples = list(file)
    return Labelled(
        path, examples, tuple(class_labels(examples, path) if labels is None else labels), tuple(file.names)
    )


def read_task(task: Task, data_dir: str, split: str, labels: Sequence[str] = ()) -> Labelled:
    return read_task_file(task, str(task.path(data_dir, split)), labels)


def read_task_file(task: Task, path: str, labels: Sequence[str] = ()) -> Labelled:
    file = task.open(path)
    return Labelled(file.path, task.examples(file), tuple(labels or task.labels), tuple(file.names))
