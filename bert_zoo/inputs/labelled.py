"""Labelled rows from a user's table or a task's, checked against one list of labels."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.inputs import label_parsing, label_spellings, tfds
from bert_zoo.inputs.examples import Example, ExampleFile
from bert_zoo.inputs.tasks import Task
from bert_zoo.settings.commands import FileSettings


@dataclasses.dataclass(frozen=True)
class Labelled:
    """Examples held in memory, with their labels as numbers to train on.

    Attributes:
        path: Their name in messages.
        examples: The rows.
        labels: The classes in order, or none if the rows carry scores.
        columns: The table's names for its texts and its label, if it has names.
        separator: What stands between the labels of a row, if a row may have several.
        unit: What `Example.line` counts; see `Table.unit`.
        targets: For each row a class id, a 0 or 1 for every class, or a score.
    """

    path: str
    examples: Sequence[Example]
    labels: tuple[str, ...]
    columns: tuple[str, ...] = ()
    separator: str | None = None
    unit: str = "line"
    targets: Any = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        if not self.examples:
            raise UserError(f"{self.path}: it has no labelled rows.")
        targets: Any
        if self.separator:
            targets = label_parsing.label_sets(self.examples, self.labels, self.separator, self._place)
        elif self.labels:
            targets = label_parsing.label_ids(self.examples, self.labels, self._place)
        else:
            targets = label_parsing.scores(self.examples, self._place)
        object.__setattr__(self, "targets", targets)

    def _place(self, line: int) -> str:
        return f"{self.path}, {self.unit} {line}"

    @property
    def texts(self) -> int:
        """How many texts a row has."""
        return len(self.examples[0].texts)

    def fingerprint(self) -> str:
        """A hash of the classes and the rows. Runs store it, and resume only on rows with the same one."""
        rows = [(example.texts, example.label) for example in self.examples]
        return files.digest_json([self.labels, *rows])


def read_file(
    source: TableSource,
    settings: FileSettings,
    labels: Sequence[str] | None = None,
    texts: int | None = None,
    hints: Sequence[str] = (),
    several: bool = False,
) -> Labelled:
    """Reads a user's labelled table. `labels` is as for `from_file`, and the rest as for `ExampleFile`."""
    file = ExampleFile(source, settings, labelled=True, texts=texts, hints=hints, several=several)
    return from_file(file, settings, labels)


def from_file(file: ExampleFile, settings: FileSettings, labels: Sequence[str] | None = None) -> Labelled:
    """Reads all of an opened table. No row is left out, so row numbers are those of `list(file)`.

    Args:
        file: The table, opened with `labelled=True`.
        settings: The command's settings.
        labels: The classes known from training. If None, the rows define them. If empty, the rows carry scores.
    """
    examples = list(file)
    _warn_of_empty_texts(examples, file)
    has_scores = labels is not None and len(labels) == 0
    if not has_scores and not settings.literal_labels:
        examples = _with_meant_labels(examples, labels, file, settings)

    separator = label_parsing.separator_of(examples) if file.several else None
    if labels is None:
        if file.indicators:
            labels = file.indicators
        elif separator:
            labels = label_parsing.set_labels(examples, separator, file.path)
        else:
            labels = label_parsing.class_labels(examples, file.path, file.table.place)
    return Labelled(file.path, examples, tuple(labels), tuple(file.names), separator, file.table.unit)


def _warn_of_empty_texts(examples: list[Example], file: ExampleFile) -> None:
    lines = [example.line for example in examples if not "".join(example.texts).strip()]
    if lines:
        message = "%s: a label with no text, in %d row(s) in all. Remove such rows if they are totals or notes."
        log.warning(message, file.table.place(lines[0]), len(lines))


def _with_meant_labels(
    examples: list[Example], labels: Sequence[str] | None, file: ExampleFile, settings: FileSettings
) -> list[Example]:
    if file.several:
        return label_spellings.blank_missing_marks(examples, labels, file.table, settings)
    label_spellings.refuse_unlabelled_rows(examples, labels, file.table, settings)
    if labels is None:
        return label_spellings.merge_spellings(examples, file.table, settings)
    examples = label_spellings.respell(examples, labels)
    label_spellings.warn_if_scoring_marks(examples, labels, file.table)
    return examples


def read_task(task: Task, data_dir: str | None, split: str, labels: Sequence[str] = ()) -> Labelled:
    """One split of a task. With no `data_dir`, the rows come from tensorflow-datasets.

    `labels` is a model's order of the classes, where that should replace the task's.
    """
    if data_dir is not None:
        return read_task_file(task, str(task.path(data_dir, split)), labels)
    name, examples = tfds.read(task, split)
    with_labels = [example for example in examples if example.label is not None]
    return Labelled(name, with_labels, tuple(labels or task.labels))


def read_task_file(task: Task, source: TableSource, labels: Sequence[str] = ()) -> Labelled:
    """Any table that has the task's columns and labels."""
    file = task.open(source)
    classes = tuple(labels or task.labels)
    examples = label_spellings.respell(task.examples(file), classes)
    return Labelled(file.path, examples, classes, tuple(file.names), unit=file.table.unit)
