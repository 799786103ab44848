"""What an experiment is to run: its cells, and the settings and rows of each."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.inputs import labelled, tasks
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.settings import schema
from sflm_tf import reading, splits
from sflm_tf.data import Data
from sflm_tf.methods import registry
from sflm_tf.settings import DEFAULT_SHOTS, ExperimentSettings, RunSettings, TrainSettings

Point = dict[str, Any]  # one value for each setting of a grid or a sweep

_PUBLISHED = "k-shot"  # LM-BFF's folder of splits, in which each is TASK/SHOTS-SEED
_CANNOT_VARY = ("output", "overwrite", "config", "seed", "strategy", "devices", "set", "prior", "lower_case")


@dataclasses.dataclass(frozen=True)
class Cell:
    """What one reported score is of. Its fields are stored as the keys of a run in results.json."""

    task: str  # a task's name, or SOURCE:TARGET for transfer
    method: str
    variant: Point  # its point of the sweep
    seed: int

    @classmethod
    def of(cls, run: Mapping[str, Any]) -> "Cell":
        return cls(*(run[field.name] for field in dataclasses.fields(cls)))

    @property
    def name(self) -> str:
        return f"{Path(self.task).stem}-{self.method}-{self.seed}-{files.digest_json(dataclasses.asdict(self))[:8]}"


class _TaskNames(NamedTuple):
    """The task that gives the labels, and the one that gives the pool and the test. They differ only in transfer."""

    source: str
    target: str


class _PublishedSplit(NamedTuple):
    """Rows that were drawn from a task's whole training file, of which `--data_dir` may hold only a part."""

    train: Labelled
    dev: Labelled

    def without_own(self, rows: Iterable[Example]) -> list[Example]:
        """Those of the `rows` that are not in the split."""
        own = {_wording(row) for row in (*self.train.examples, *self.dev.examples)}
        return [row for row in rows if _wording(row) not in own]


class ExperimentPlan:
    """An experiment's cells. Making a plan checks the settings and reads every task's files, so mistakes show at once.

    Attributes:
        grid: The values of each setting to choose among on the dev rows.
        sweep: The values of each setting to report side by side.
        cells: Every task, method, point of the sweep and seed, in the order in which they run.
    """

    def __init__(self, settings: ExperimentSettings) -> None:
        _check(settings)
        self.settings = settings
        self.grid = _values_to_try(settings.grid, "--grid")
        self.sweep = _values_to_try(settings.sweep, "--sweep")
        in_both = self.grid.keys() & self.sweep.keys()
        if in_both:
            raise UserError(f"'{min(in_both)}' is in both --grid and --sweep.")
        self._task = functools.cache(tasks.load)
        self._rows = functools.cache(self._read_rows)
        self._published = functools.cache(self._read_published)
        self.cells = [
            Cell(task, method, variant, seed)
            for seed in settings.seeds
            for task in settings.tasks
            for method in settings.methods
            for variant in _points(self.sweep, method)
        ]
        for cell in self.cells:
            self.rows_to_score(cell)
            for point in self.grid_points(cell):
                self.data(cell, self.run_settings(cell, point))

    def grid_points(self, cell: Cell) -> list[Point]:
        """The points to train a cell at. With no grid there is one, which is empty."""
        return _points(self.grid, cell.method)

    def run_settings(self, cell: Cell, point: Point, output: str = "unused") -> TrainSettings:
        """The settings of `sflm train` for one grid point of a cell."""
        changes = {"task": cell.task, "method": cell.method, "seed": cell.seed, "output": output}
        changes |= {"demonstrations": self.settings.demonstrations} | cell.variant | point  # its None means something
        return schema.derive(TrainSettings, self.settings, changes, without=("config", "overwrite", "data_dir"))

    def data(self, cell: Cell, settings: TrainSettings) -> Data:
        """The rows that a run of the cell learns from."""
        source, target = _task_names(cell.task)
        if source == target:
            with_pool = registry.of(settings).uses_pool(settings)
            data = reading.from_task(self._task(source), self._rows(source, "train"), settings, with_pool)
        else:
            data = self._transfer_data(source, target, settings)
        if self.settings.published_splits:
            published = self._published(source, settings.shots or DEFAULT_SHOTS, cell.seed)
            pool = [row.texts for row in published.without_own(map(Example, data.pool))]
            data = dataclasses.replace(data, train=published.train, dev=published.dev, pool=pool)
        registry.of(settings).check(settings, data)
        return data

    def rows_to_score(self, cell: Cell) -> dict[str, Labelled]:
        """By split, with the reported one first."""
        name = _task_names(cell.task).target
        task = self._task(name)
        if self.settings.score_on == "test":
            return {split: self._sample(self._rows(name, split)) for split in (task.report, *task.also_report)}
        # These rows are the same for every method and every point of the sweep, and in none of their splits.
        all_rows = self._rows(name, "train")
        shots = self._largest("shots") or DEFAULT_SHOTS
        largest_split = splits.draw(all_rows, task.score_range, shots, self._largest("mu"), cell.seed)
        pool = set(largest_split.pool)
        held_out = [example for example in largest_split.rest if example not in pool]
        if self.settings.published_splits:
            held_out = self._published(name, shots, cell.seed).without_own(held_out)
        return {"held_out": self._sample(dataclasses.replace(all_rows, examples=held_out))}

    def fingerprints(self) -> dict[str, list[str]]:
        """Short hashes of the files of each task and each published split, to tell whether earlier runs read those."""
        found = {task: self._task_fingerprints(task) for task in self.settings.tasks}
        if self.settings.published_splits:
            all_shots = [shots or DEFAULT_SHOTS for shots in self._values("shots")]
            for seed, task, shots in itertools.product(self.settings.seeds, self.settings.tasks, all_shots):
                split = self._published(_task_names(task).source, shots, seed)
                found[f"{task} {shots}-{seed}"] = [rows.fingerprint()[:16] for rows in split]
        return found

    def _task_fingerprints(self, task: str) -> list[str]:
        source, target = _task_names(task)
        names_and_splits = [(source, "train"), (target, "train")]
        if self.settings.score_on == "test":
            names_and_splits.append((target, self._task(target).report))
        return [self._rows(name, split).fingerprint()[:16] for name, split in dict.fromkeys(names_and_splits)]

    def _transfer_data(self, source: str, target: str, settings: TrainSettings) -> Data:
        """The labelled and dev rows are the source's, without any that the target tests. The pool is the target's."""
        source_task, target_task = self._task(source), self._task(target)
        if source_task.labels != target_task.labels or len(source_task.texts) != len(target_task.texts):
            raise UserError(f"{source}:{target}: transfer needs two tasks with the same labels and number of texts.")
        tested = {_wording(example) for example in self._rows(target, target_task.report).examples}
        source_rows = self._rows(source, "train")
        untested = [example for example in source_rows.examples if _wording(example) not in tested]
        source_rows = dataclasses.replace(source_rows, examples=untested)
        source_data = reading.from_task(source_task, source_rows, settings, with_pool=False)
        with_pool = registry.of(settings).uses_pool(settings)
        target_data = reading.from_task(target_task, self._rows(target, "train"), settings, with_pool)
        return dataclasses.replace(source_data, pool=target_data.pool)

    def _values(self, setting: str) -> list[Any]:
        """Every value that a setting takes in some run."""
        return (self.grid | self.sweep).get(setting, [getattr(self.settings, setting)])

    def _largest(self, setting: str) -> int:
        """The largest of those, with 0 for None."""
        return max(value or 0 for value in self._values(setting))

    def _sample(self, rows: Labelled) -> Labelled:
        """The same `score_rows` of the rows at every call, in their order."""
        shuffled = np.random.RandomState(0).permutation(len(rows.examples))
        kept = np.sort(shuffled[: self.settings.score_rows])
        return dataclasses.replace(rows, examples=[rows.examples[row] for row in kept])

    def _read_rows(self, name: str, split: str) -> Labelled:
        return labelled.read_task(self._task(name), str(self._folder(name)), split)

    def _read_published(self, name: str, shots: int, seed: int) -> _PublishedSplit:
        task, split = self._task(name), f"{shots}-{seed}"
        for above in (locate(root) / _PUBLISHED for root in self.settings.data_dir):
            folder = tasks.folder_in(str(above), name, task) if above.is_dir() else None
            if folder and (folder / split).is_dir():
                train, dev = (labelled.read_task(task, str(folder / split), part) for part in ("train", "dev"))
                return _PublishedSplit(train, dev)
        wanted = f"{_PUBLISHED}/{task.folder or Path(name).stem}/{split}"
        raise UserError(f"--published_splits: there is no folder {wanted} in {', '.join(self.settings.data_dir)}.")

    def _folder(self, name: str) -> Path:
        """The task's folder below one of `--data_dir`. In an experiment of one task, it may be `--data_dir` itself."""
        task, roots = self._task(name), self.settings.data_dir
        for root in roots:
            folder = tasks.folder_in(root, name, task)
            if folder:
                return folder
        all_names = {each for entry in self.settings.tasks for each in _task_names(entry)}
        if len(all_names) == 1:
            for root in roots:
                if task.find(root, "train"):
                    return locate(root)
        usual_name = task.folder or Path(name).stem
        raise UserError(f"--data_dir: there is no folder '{usual_name}' for {name} in {', '.join(roots)}.")


def _check(settings: ExperimentSettings) -> None:
    if settings.seed and "seed" in settings.given:
        raise UserError("--seed: an experiment takes --seeds.")
    for flag in ("data_dir", "tasks", "methods", "seeds"):
        values = getattr(settings, flag)
        if not values or len(set(values)) < len(values):
            raise UserError(f"--{flag}: give one or more, and none twice.")
    if settings.published_splits and any(len(set(_task_names(task))) > 1 for task in settings.tasks):
        raise UserError("--published_splits does not go with transfer, whose splits leave out the rows that it tests.")
    if settings.bins_model and not {"lmbff", "sflm"} <= set(settings.methods):
        raise UserError("--bins_model compares two methods, so --methods must hold lmbff and sflm.")


def _task_names(task: str) -> _TaskNames:
    source, _, target = task.partition(":")
    return _TaskNames(source, target or source)


def _wording(example: Example) -> str:
    """A row's text without case, spacing and punctuation, in which two copies of one review may differ."""
    return re.sub(r"-[lr]rb-|\W", "", " ".join(example.texts).lower())


def _values_to_try(given: Mapping[str, Any] | None, flag: str) -> dict[str, list[Any]]:
    """Parses `--grid` or `--sweep`, in which a setting's values are a list, or text like `1e-5/2e-5`."""
    values_by_setting = {}
    for setting, values in (given or {}).items():
        if setting in _CANNOT_VARY:
            raise UserError(f"{flag}: '{setting}' cannot be varied.")
        if isinstance(values, str):
            values = values.split("/")
        elif not isinstance(values, list | tuple):
            values = [values]
        if not values:
            raise UserError(f"{flag}: '{setting}' has no values.")
        parsed = [schema.check(RunSettings, {setting: value}, flag)[setting] for value in values]
        values_by_setting[setting] = list(dict.fromkeys(parsed))
    return values_by_setting


def _points(values_by_setting: Mapping[str, list[Any]], method: str) -> list[Point]:
    """Every combination of the values of those settings that matter to a method."""
    idle = registry.METHODS[method].idle_flags
    used = {name: values for name, values in values_by_setting.items() if name not in idle}
    return [dict(zip(used, combination, strict=True)) for combination in itertools.product(*used.values())]
