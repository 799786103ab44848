"""A benchmark task is a YAML file that says where its examples are and how they are scored."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from bert_zoo import config
from bert_zoo.config import REQUIRED, setting
from bert_zoo.console import log
from bert_zoo.errors import UserError, suggest
from bert_zoo.inputs import table
from bert_zoo.inputs.examples import Example, ExampleFile
from bert_zoo.settings import FileSettings, TaskSettings

Metric = Literal["accuracy", "f1", "matthews_correlation", "pearson", "spearman"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskPrompt:
    template: str = setting(REQUIRED)
    words: tuple[str, ...] = setting(REQUIRED, "In class order; for scores, the low word and the high.")
    first_limit: int | None = setting(None, "Most tokens of the first text.", least=1)
    other_limit: int | None = setting(None, "Most tokens of a second text, and of demonstrations.", least=1)
    draws: int = setting(16, "Sets of demonstrations that a prediction averages.", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    description: str = ""
    folder: str = setting("", "The usual name of its folder.")
    files: dict[str, str] = setting(REQUIRED, "File name by split, as in train: train.tsv.")
    report: str = setting("dev", "The split whose score is reported.")
    also_report: tuple[str, ...] = ()
    header: bool | None = None
    texts: tuple[str, ...] = setting(REQUIRED, "One or two columns, by name or number.")
    label: str = setting(REQUIRED, "The label's column; -1 is each row's last.")
    labels: tuple[str, ...] = setting((), "In class order; `f1` scores the last.")
    score_range: tuple[float, ...] = setting((), "For regression, in place of labels: the lowest and highest.")
    skip_labels: tuple[str, ...] = setting((), "Rows with these labels are left out and counted.")
    skip_short_rows: bool = setting(False, "Rows that end before the label are left out and counted.")
    joiner: str | None = setting(None, "Joins a text that is a JSON list.")
    span_marks: tuple[str, ...] = setting((), "Put before and after WSC's first span, then its second.")
    metrics: tuple[Metric, ...] = setting(("accuracy",), "The task's own first.")
    max_length: int = setting(128, least=3)
    prompt: TaskPrompt | None = None

    def path(self, data_dir: str, split: str) -> Path:
        if split not in self.files:
            raise UserError(f"The task has no split '{split}'. {suggest(split, self.files)}")
        path = Path(data_dir).expanduser() / self.files[split]
        if not path.is_file():
            raise UserError(f"{path}: no such file. --data_dir must be the task's own folder.")
        return path

    def open(self, path: str) -> ExampleFile:
        """A file in the task's format."""
        pair = self.texts[1] if len(self.texts) > 1 else None
        columns = FileSettings(text_column=self.texts[0], pair_column=pair, label_column=self.label, header=self.header)
        source = table.open_unquoted(path) if path.endswith(".tsv") else table.open_table(path, None, None, True)
        prepared = dataclasses.replace(source, rows=lambda: self._prepared(source))
        return ExampleFile(prepared, columns, labelled=True, texts=len(self.texts))

    def examples(self, file: ExampleFile) -> list[Example]:
        examples = list(file)
        kept = [example for example in examples if example.label not in (*self.skip_labels, _SHORT)]
        if len(kept) < len(examples):
            log.info("%s: left out %d rows with no agreed label.", file.path, len(examples) - len(kept))
        return kept

    def _prepared(self, source: table.Table) -> Iterator[table.Row]:
        for line, cells in source.rows():
            if source.keys and self.span_marks:
                row = dict(zip(source.keys, cells, strict=True))
                cells = list((row | {self.texts[0]: self._marked(row, f"{source.path}, line {line}")}).values())
            elif source.keys and self.joiner is not None:
                cells = [self.joiner.join(map(str, cell)) if isinstance(cell, list) else cell for cell in cells]
            elif self.label == "-1" and all(map(str.isdigit, self.texts)):  # SNLI's rows differ in width
                end = 1 + max(map(int, self.texts))
                cells = cells[:end] + cells[end:][-1:]
            elif self.skip_short_rows and len(cells) <= int(self.label) and not table.is_blank(cells):
                cells = [*cells, *[""] * (int(self.label) - len(cells)), _SHORT]
            yield line, cells

    def _marked(self, row: dict[str, Any], place: str) -> str:
        try:
            text, target = row[self.texts[0]], row["target"]
            spans = [(int(target[f"span{n}_index"]), len(target[f"span{n}_text"])) for n in (1, 2)]
            places = [at for start, length in spans for at in (start, start + length)]
            # From the right, so that earlier indices stay true; where spans touch, one closes before the next opens.
            for index in sorted(range(4), key=lambda index: (places[index], index % 2 == 0), reverse=True):
                text = text[: places[index]] + self.span_marks[index] + text[places[index] :]
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{place}: expected a text, and a 'target' with both spans' index and text.") from None
        return text


_SHORT = "\x00short"  # stands for the label of a row that has none


def load(name: str) -> Task:
    path = config.find("tasks", name)
    task = config.build(Task, config.read_extended("tasks", path), str(path))
    for wrong, cause in (
        (len(task.texts) not in (1, 2), "'texts' must name one or two columns"),
        (bool(task.labels) == (len(task.score_range) == 2), "give either 'labels' or two numbers in 'score_range'"),
        (any((m in ("pearson", "spearman")) == bool(task.labels) for m in task.metrics), "'metrics' don't suit it"),
        (len(task.span_marks) not in (0, 4), "'span_marks' needs four marks"),
        (task.skip_short_rows and not task.label.isdigit(), "'skip_short_rows' needs the label's column number"),
        (task.prompt and len(task.prompt.words) != (len(task.labels) or 2), "the prompt needs one word for each class"),
    ):
        if wrong:
            raise UserError(f"{path}: {cause}.")
    return task


def chosen(settings: TaskSettings, file_flag: str) -> Task | None:
    """The `--task`, or None where the user gave a file of their own in `file_flag`. Refuses a mixture."""
    if (settings.task is None) == (getattr(settings, file_flag) is None):
        raise UserError(f"Give either --task with --data_dir, or --{file_flag}.")
    if settings.task is None:
        if settings.data_dir is not None:
            raise UserError(f"--data_dir goes with --task, not with --{file_flag}.")
        return None
    task = named(settings)
    if settings.data_dir is None:
        raise UserError(f"--task={settings.task} needs --data_dir, the folder that holds its files.")
    return task


def named(settings: TaskSettings) -> Task:
    for field in dataclasses.fields(FileSettings):
        if getattr(settings, field.name) is not None:
            raise UserError(f"--{field.name} is for your own files; --task={settings.task} fixes it.")
    return load(str(settings.task))
