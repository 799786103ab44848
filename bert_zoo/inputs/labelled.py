"""Labelled rows from a user's file or a task's, checked against one list of labels."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence

from bert_zoo.errors import UserError
from bert_zoo.inputs.examples import Example, ExampleFile, class_labels, label_ids
from bert_zoo.inputs.tasks import Task
from bert_zoo.settings import FileSettings


@dataclasses.dataclass(frozen=True)
class Labelled:
    path: str
    examples: Sequence[Example]
    labels: tuple[str, ...]
    columns: tuple[str, ...] = ()  # the file's names for its texts and label, if it has any
    ids: list[int] = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        if not self.examples:
            raise UserError(f"{self.path}: it has no labelled rows.")
        object.__setattr__(self, "ids", label_ids(self.examples, self.labels, self.path))

    @property
    def texts(self) -> int:
        return len(self.examples[0].texts)

    def fingerprint(self) -> str:
        rows = [self.labels, *((example.texts, example.label) for example in self.examples)]
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def read_file(
    path: str, settings: FileSettings, labels: Sequence[str] = (), texts: int | None = None, hints: Sequence[str] = ()
) -> Labelled:
    """With no `labels`, they are read from the file."""
    file = ExampleFile(path, settings, labelled=True, texts=texts, hints=hints)
    examples = list(file)
    return Labelled(path, examples, tuple(labels or class_labels(examples, path)), tuple(file.names))


def read_task(task: Task, data_dir: str, split: str, labels: Sequence[str] = ()) -> Labelled:
    file = task.open(data_dir, split)
    return Labelled(file.path, task.examples(file), tuple(labels or task.labels), tuple(file.names))
