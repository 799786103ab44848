"""A benchmark task is a YAML file that says where its examples are and how they are scored."""

import dataclasses
from pathlib import Path
from typing import Literal

from bert_zoo import config
from bert_zoo.config import REQUIRED, setting
from bert_zoo.console import log
from bert_zoo.errors import UserError, suggest
from bert_zoo.inputs import table
from bert_zoo.inputs.examples import Example, ExampleFile
from bert_zoo.settings import FileSettings, TaskSettings

Metric = Literal["accuracy", "f1", "matthews_correlation"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    description: str = ""
    files: dict[str, str] = setting(REQUIRED, "File name by split, as in train: train.tsv.")
    report: str = setting("dev", "The split whose score is reported.")
    header: bool | None = None
    texts: tuple[str, ...] = setting(REQUIRED, "One or two columns, by name or number.")
    label: str = setting(REQUIRED, "The label's column.")
    labels: tuple[str, ...] = setting(REQUIRED, "In class order; `f1` scores the last.")
    skip_labels: tuple[str, ...] = setting((), "Rows with these labels are left out and counted.")
    metrics: tuple[Metric, ...] = setting(("accuracy",), "The task's own first.")
    max_length: int = setting(128, least=3)

    def path(self, data_dir: str, split: str) -> Path:
        if split not in self.files:
            raise UserError(f"The task has no split '{split}'. {suggest(split, self.files)}")
        path = Path(data_dir).expanduser() / self.files[split]
        if not path.is_file():
            raise UserError(f"{path}: no such file. --data_dir must be the task's own folder.")
        return path

    def open(self, data_dir: str, split: str) -> ExampleFile:
        path = str(self.path(data_dir, split))
        pair = self.texts[1] if len(self.texts) > 1 else None
        columns = FileSettings(text_column=self.texts[0], pair_column=pair, label_column=self.label, header=self.header)
        source = table.open_unquoted(path) if path.endswith(".tsv") else path
        return ExampleFile(source, columns, labelled=True, texts=len(self.texts))

    def examples(self, file: ExampleFile) -> list[Example]:
        examples = list(file)
        kept = [example for example in examples if example.label not in self.skip_labels]
        if len(kept) < len(examples):
            log.info("%s: left out %d rows with no agreed label.", file.path, len(examples) - len(kept))
        return kept


def load(name: str) -> Task:
    path = config.find("tasks", name)
    task = config.build(Task, config.read_yaml(path), str(path))
    if len(task.texts) not in (1, 2):
        raise UserError(f"{path}: 'texts' must name one or two columns.")
    return task


def chosen(settings: TaskSettings, file_flag: str) -> Task | None:
    """The `--task`, or None where the user gave a file of their own in `file_flag`. Refuses a mixture."""
    if (settings.task is None) == (getattr(settings, file_flag) is None):
        raise UserError(f"Give either --task with --data_dir, or --{file_flag}.")
    if settings.task is None:
        if settings.data_dir is not None:
            raise UserError(f"--data_dir goes with --task, not with --{file_flag}.")
        return None
    task = load(settings.task)
    if settings.data_dir is None:
        raise UserError(f"--task={settings.task} needs --data_dir, the folder that holds its files.")
    for field in dataclasses.fields(FileSettings):
        if getattr(settings, field.name) is not None:
            raise UserError(f"--{field.name} is for your own files; --task={settings.task} fixes it.")
    return task
