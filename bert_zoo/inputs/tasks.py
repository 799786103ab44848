"""A benchmark task is a YAML file that says where its examples are and how they are scored."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, suggest
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.fileio.paths import children, glob, locate
from bert_zoo.formatting.windows import QuestionAnsweringConfig
from bert_zoo.inputs.examples import Example, ExampleFile
from bert_zoo.settings import config_files, schema
from bert_zoo.settings.commands import FileSettings, TaskSettings
from bert_zoo.settings.schema import REQUIRED, setting
from bert_zoo.tables import table
from bert_zoo.tables.rows import MAX_COLUMNS, Row, Table, is_blank

Metric = Literal["accuracy", "f1", "matthews_correlation", "pearson", "spearman"]

_SCORE_METRICS = ("pearson", "spearman")
_NO_LABEL = "\x00short"  # stands in for the label of a row that ends before it


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskPrompt:
    """The prompt that `sflm` uses for the task."""

    template: str = setting(REQUIRED)
    words: tuple[str, ...] = setting(REQUIRED, "In class order; for scores, the low word and the high.")
    first_limit: int | None = setting(None, "Most tokens of the first text.", least=1)
    other_limit: int | None = setting(None, "Most tokens of a second text, and of demonstrations.", least=1)
    draws: int = setting(16, "Sets of demonstrations that a prediction averages.", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tfds:
    """Where tensorflow-datasets keeps the task."""

    name: str = setting(REQUIRED)
    texts: tuple[str, ...] = setting(REQUIRED, "Its names for the task's texts.")
    splits: dict[str, str] = setting(REQUIRED, "Its name for each split and test.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Test:
    """Unlabelled rows, whose predictions go to a leaderboard."""

    file: str = setting(REQUIRED)
    submit: str = setting(REQUIRED, "The predictions' name in the zip.")
    rows: int | None = setting(None, "How many the whole official file has.")
    optional: bool = setting(False, "An older version of the test, which a download may lack.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """A task's YAML file. Each field is one of its keys."""

    description: str = ""
    folder: str = setting("", "The usual name of its folder.")
    files: dict[str, str] = setting(REQUIRED, "File name by split, as in train: train.tsv. A glob pools files.")
    fallbacks: dict[str, str] = dataclasses.field(default_factory=dict)  # by split, for where the usual file is absent
    tests: dict[str, Test] = dataclasses.field(default_factory=dict)
    test_texts: tuple[str, ...] = setting((), "The tests' columns, where they are not `texts`.")
    tfds: Tfds | None = None
    reading: QuestionAnsweringConfig | None = setting(None, "For a reading task, in place of columns and labels.")
    tagging: bool = setting(False, "Its files hold entities, and `labels` are their types. It needs no columns.")
    report: str = setting("dev", "The split whose score is reported.")
    also_report: tuple[str, ...] = ()
    header: bool | None = None
    texts: tuple[str, ...] = setting((), "One or two columns, by name or number.")
    label: str = setting("", "The label's column; -1 is each row's last.")
    labels: tuple[str, ...] = setting((), "In class order; `f1` scores the last.")
    score_range: tuple[float, ...] = setting((), "For regression, in place of labels: the lowest and highest.")
    skip_labels: tuple[str, ...] = setting((), "Rows with these labels are left out and counted.")
    skip_short_rows: bool = setting(False, "Rows that end before the label are left out and counted.")
    joiner: str | None = setting(None, "Joins a text that is a JSON list.")
    span_marks: tuple[str, ...] = setting((), "Put before and after WSC's first span, then its second.")
    metrics: tuple[Metric, ...] = setting(("accuracy",), "The task's own first. A reading task's are fixed.")
    max_length: int = setting(128, least=3)
    prompt: TaskPrompt | None = None

    @property
    def text_count(self) -> int:
        """How many texts a row has. Reading tasks and tagging tasks name no columns."""
        if self.reading:
            return 2
        return 1 if self.tagging else len(self.texts)

    def find(self, data_dir: str, split: str) -> list[Path]:
        """A split's files, or none if they are absent."""
        folder = locate(data_dir)
        for name in (self._file_name(split), self.fallbacks.get(split)):
            if not name:
                continue
            found = sorted(glob(folder, name)) if "*" in name else [folder / name]
            if found and found[0].is_file():
                return found
        return []

    def paths(self, data_dir: str, split: str) -> list[Path]:
        """A split's files, which must exist."""
        found = self.find(data_dir, split)
        usual = locate(data_dir) / self._file_name(split)
        if not found:
            raise UserError(f"{usual}: no such file. --data_dir must be the task's own folder.")
        if "*" not in usual.name and found != [usual]:
            log.warning("%s is absent, so %s is read in its place. Add it to get comparable scores.", usual, found[0])
        return found

    def path(self, data_dir: str, split: str) -> Path:
        """The one file of a split."""
        first, *others = self.paths(data_dir, split)
        if others:
            raise UserError(f"{first}: only a reading task can pool it with {others[0].name}.")
        return first

    def _file_name(self, split: str) -> str:
        names = self.files | {name: test.file for name, test in self.tests.items()}
        if split not in names:
            raise UserError(f"The task has no split '{split}'. {suggest(split, names)}")
        return names[split]

    def open(self, source: TableSource, test: bool = False) -> ExampleFile:
        """A table with the task's columns. A `test` has no labels, and has a header if it is a TSV file."""
        if self.reading or self.tagging:
            kind = "reading" if self.reading else "tagging"
            raise UserError(f"{source}: this is a {kind} task, but one of classes or scores is needed.")
        is_tsv = str(source).endswith(".tsv")
        opened = table.open_unquoted(str(source)) if is_tsv else table.open_table(source, None, None, need_columns=True)
        if opened.keys or not test:
            opened = dataclasses.replace(opened, rows=functools.partial(self._prepared_rows, opened))

        texts = self.test_texts if test and self.test_texts else self.texts
        settings = FileSettings(
            text_column=texts[0],
            pair_column=texts[1] if len(texts) > 1 else None,
            label_column=None if test else self.label,
            header=True if test and is_tsv else self.header,
            literal_labels=True,  # the task says what they mean
        )
        return ExampleFile(opened, settings, labelled=not test, texts=len(self.texts))

    def examples(self, file: ExampleFile) -> list[Example]:
        """The file's examples, without those that the task leaves out."""
        examples = list(file)
        kept = [example for example in examples if example.label not in (*self.skip_labels, _NO_LABEL)]
        if len(kept) < len(examples):
            log.info("%s: left out %d rows with no agreed label.", file.path, len(examples) - len(kept))
        return kept

    def _prepared_rows(self, source: Table) -> Iterator[Row]:
        """The rows with the task's oddities undone, so that the usual reader can take them."""
        label_is_last = self.label == "-1" and all(map(str.isdigit, self.texts))
        for line, cells in source.rows():
            if source.keys and self.span_marks:
                record = dict(zip(source.keys, cells, strict=True))
                record[self.texts[0]] = self._text_with_marked_spans(record, source.place(line))
                cells = list(record.values())
            elif source.keys and self.joiner is not None:
                cells = [self.joiner.join(map(str, cell)) if isinstance(cell, list) else cell for cell in cells]
            elif label_is_last:  # SNLI's rows differ in width, so all between the texts and the label is dropped
                texts_end = 1 + max(map(int, self.texts))
                cells = cells[:texts_end] + cells[texts_end:][-1:]
            elif self.skip_short_rows and len(cells) <= int(self.label) and not is_blank(cells):
                padding = [""] * (int(self.label) - len(cells))
                cells = [*cells, *padding, _NO_LABEL]
            yield Row(line, cells)

    def _text_with_marked_spans(self, record: dict[str, Any], place: str) -> str:
        """WSC's text, with `span_marks` around the noun and the pronoun."""
        try:
            text = record[self.texts[0]]
            target = record["target"]
            insertions = []
            for span, marks in (("span1", self.span_marks[:2]), ("span2", self.span_marks[2:])):
                start = int(target[f"{span}_index"])
                end = start + len(target[f"{span}_text"])
                insertions += [_Insertion(start, True, marks[0]), _Insertion(end, False, marks[1])]
            # From the right, so that earlier positions stay true. Where spans touch, one closes before the next opens.
            insertions.sort(key=lambda insertion: (insertion.position, insertion.opens), reverse=True)
            for position, _, mark in insertions:
                text = text[:position] + mark + text[position:]
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{place}: expected a text, and a 'target' with both spans' index and text.") from None
        return text


class _Insertion(NamedTuple):
    position: int
    opens: bool
    mark: str


def load(name: str) -> Task:
    """The shipped task of that name, or else the task in the YAML file at that path."""
    path = config_files.find("tasks", name)
    task = schema.build(Task, config_files.read_extended("tasks", path), str(path))
    if task.reading:
        metrics: Any = ("exact_match", "f1") if task.reading.style == "span" else ("accuracy",)
        return dataclasses.replace(task, metrics=metrics)
    if task.tagging and task.labels:
        metrics = ("f1", "precision", "recall")
        return dataclasses.replace(task, metrics=metrics)
    if problem := _first_problem(task):
        raise UserError(f"{path}: {problem}.")
    return task


def _first_problem(task: Task) -> str | None:
    has_scores = len(task.score_range) == 2
    if task.tagging:
        return "'labels' must list the types of entity"
    if not task.label:
        return "'label' is missing"
    if len(task.texts) not in (1, 2):
        return "'texts' must name one or two columns"
    if bool(task.labels) == has_scores:
        return "give either 'labels' or two numbers in 'score_range'"
    if any((metric in _SCORE_METRICS) != has_scores for metric in task.metrics):
        return "'metrics' don't suit it"
    if len(task.span_marks) not in (0, 4):
        return "'span_marks' needs four marks"
    if task.skip_short_rows and not (task.label.isdecimal() and int(task.label) < MAX_COLUMNS):
        return "'skip_short_rows' needs the label's column number"
    if task.prompt and len(task.prompt.words) != (2 if has_scores else len(task.labels)):
        return "the prompt needs one word for each class"
    return None


def chosen(settings: TaskSettings, file_flag: str) -> Task | None:
    """The `--task`, or None where the user gave a file of their own in `file_flag`. Refuses a mixture."""
    has_file = getattr(settings, file_flag) is not None
    has_task = settings.task is not None
    if has_task == has_file:
        raise UserError(f"Give either --task with --data_dir, or --{file_flag}.")
    if has_file:
        if settings.data_dir is not None:
            raise UserError(f"--data_dir goes with --task, not with --{file_flag}.")
        return None
    task = named(settings)
    if settings.data_dir is None and task.tfds is None:
        raise UserError(f"--task={settings.task} needs --data_dir, the folder that holds its files.")
    return task


def named(settings: TaskSettings) -> Task:
    """The `--task`. Refuses the flags that describe a file, since the task does that."""
    for field in dataclasses.fields(FileSettings):
        if getattr(settings, field.name) is not None:
            raise UserError(f"--{field.name} is for your own files; --task={settings.task} fixes it.")
    return load(str(settings.task))


def folder_in(above: str, name: str, task: Task) -> Path | None:
    """The task's folder under `above`. It may have the usual name or the task's `name`, in any case."""
    names = {task.folder.lower(), Path(name).stem.lower()}
    names |= {f"{each}_public" for each in names}  # as CLUE's archives unpack
    for child in children(locate(above)):
        if child.name.lower() in names and child.is_dir():
            return child
    return None
