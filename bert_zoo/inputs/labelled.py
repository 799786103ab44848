"""Labelled rows from a user's table or a task's, checked against one list of labels."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.fileio import files
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.inputs import label_checks, label_parsing, label_spellings, tfds, understood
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
            targets = label_parsing.label_sets(self.examples, self.labels, self.separator, self.place)
        elif self.labels:
            targets = label_parsing.label_ids(self.examples, self.labels, self.place)
        else:
            targets = label_parsing.scores(self.examples, self.place)
        object.__setattr__(self, "targets", targets)

    def place(self, line: int) -> str:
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
    has_scores = labels is not None and len(labels) == 0
    examples = _examples(file, labels)
    if examples and not any(text.strip() for example in examples for text in example.texts):
        raise UserError(f"{file.path}: no row has any text in {file.columns.describe(file.used[0])}.")
    if not settings.literal_labels and examples:
        if not labels and not file.several:
            label_checks.refuse_a_total(examples, file, settings)
        if not has_scores:
            examples = _with_meant_labels(examples, labels, file, settings)

    separator = label_parsing.separator_of(examples, bool(settings.literal_labels)) if file.several else None
    if labels is None:
        labels = _classes(examples, separator, file, settings)
    return _logged(Labelled(file.path, examples, tuple(labels), tuple(file.names), separator, file.table.unit))


def _examples(file: ExampleFile, labels: Sequence[str] | None) -> list[Example]:
    """The rows. Where the file both numbers and names its classes, they have the labels that the model knows."""
    if labels is not None and len(labels) == 0:
        return list(file.with_stored_labels())

    def are_known(rows: list[Example]) -> bool:
        separator = label_parsing.separator_of(rows) if file.several else None
        known = {label_spellings.canonical(label) for label in labels or ()}
        return known.issuperset(map(label_spellings.canonical, label_parsing.labels_in(rows, separator)))

    examples = list(file)
    if labels is None or are_known(examples):
        return examples
    as_stored = list(file.with_stored_labels())
    if not are_known(as_stored):
        return examples
    log.info("%s: the model knows its classes as the file stores them: %s.", file.path, some(labels, 3))
    return as_stored


def _classes(examples: list[Example], separator: str | None, file: ExampleFile, settings: FileSettings) -> list[str]:
    """The classes that a training file defines, in order."""
    if file.several and file.classes:
        return file.classes
    labels = label_parsing.labels_in(examples, separator)
    if not settings.literal_labels and file.several:
        label_checks.check_names(labels, file.path, settings)
    elif not settings.literal_labels:
        label_checks.check_classes(examples, file, settings)
    return label_parsing.in_order(labels, file.path)


def _logged(data: Labelled) -> Labelled:
    """Logs the first row, or where rows have several labels, the first of those with the most."""
    example = data.examples[0]
    if data.separator:
        row = int(data.targets.sum(axis=1).argmax())
        example = data.examples[row]
        names = [understood.quoted(name) for name, has in zip(data.labels, data.targets[row], strict=True) if has]
        labels = f"the labels {some(names)}" if names else "no label"
    else:
        labels = f"the label {understood.quoted(example.label)}" if data.labels else f"the score {data.targets[0]:g}"
    understood.log_row(data.place(example.line), example.texts, labels)
    return data


def _with_meant_labels(
    examples: list[Example], labels: Sequence[str] | None, file: ExampleFile, settings: FileSettings
) -> list[Example]:
    if file.several:
        return label_spellings.blank_missing_marks(examples, labels, file.table, settings)
    label_spellings.refuse_unlabelled_rows(examples, labels, file.table, settings)
    if labels is None:
        return label_spellings.merge_spellings(examples, file.table, settings)
    examples = label_spellings.respell(examples, labels)
    label_spellings.refuse_scoring_marks(examples, labels, file.table)
    return examples


def read_task(task: Task, data_dir: str | None, split: str, labels: Sequence[str] = ()) -> Labelled:
    """One split of a task. With no `data_dir`, the rows come from tensorflow-datasets.

    `labels` is a model's order of the classes, where that should replace the task's.
    """
    if data_dir is not None:
        return read_task_file(task, str(task.path(data_dir, split)), labels)
    name, examples = tfds.read(task, split)
    with_labels = [example for example in examples if example.label is not None]
    return _logged(Labelled(name, with_labels, tuple(labels or task.labels)))


def read_task_file(task: Task, source: TableSource, labels: Sequence[str] = ()) -> Labelled:
    """Any table that has the task's columns and labels."""
    file = task.open(source)
    classes = tuple(labels or task.labels)
    examples = label_spellings.respell(task.examples(file), classes)
    return _logged(Labelled(file.path, examples, classes, tuple(file.names), unit=file.table.unit))
