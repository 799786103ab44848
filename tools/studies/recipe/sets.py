"""The data sets, each as files that a user would give to `finetune`."""

import functools
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tools.studies.two_files import cases
from tools.studies.two_files.cases import Row

_TRAINING_ROWS = 2000
_TUNING_ROWS = 1500


class Files(NamedTuple):
    """Settings are chosen on `tuning`, and only the chosen ones are scored on `test`."""

    train: Path
    tuning: Path | None
    test: Path
    tagging: bool = False


def _cut(source: Sequence[Row], test: Sequence[Row], work: Path) -> Files:
    """Draws the training rows and the tuning rows from the distinct texts of `source`."""
    rows = list({row.text.lower(): row for row in source}.values())
    random.Random(1).shuffle(rows)
    parts = {"train": rows[:_TRAINING_ROWS], "tuning": rows[_TRAINING_ROWS:][:_TUNING_ROWS], "test": test}
    train, tuning, scored = (cases.write_table(work / f"{name}.csv", part) for name, part in parts.items())
    return Files(train, tuning, scored)


def _trec(data: Path, work: Path) -> Files:
    train, test = (cases.task_rows("fewshot/trec", data / "lm-bff/trec", split) for split in ("train", "test"))
    return _cut(train, test, work)


def _sst2(data: Path, work: Path) -> Files:
    train, dev = (cases.task_rows("fewshot/sst2", data / "lm-bff/SST-2", split) for split in ("train", "dev"))
    return _cut(train, dev, work)


def _banking77(data: Path, work: Path) -> Files:
    train, test = (cases.parallel_lines(data / "intents/banking77" / split) for split in ("train", "test"))
    return _cut(train, test, work)


def _rte(data: Path, work: Path) -> Files:
    """GLUE's dev rows are the test. No training rows are spared for tuning."""
    train, dev = (
        cases.write_table(work / f"{split}.csv", cases.task_rows("glue/rte", data / "glue/RTE", split))
        for split in ("train", "dev")
    )
    return Files(train, None, dev)


def _pairs(name: str, data: Path, work: Path) -> Files:
    """A task of GLUE, whose dev rows are the test."""
    task = f"glue/{name.lower()}"
    train, dev = (cases.task_rows(task, data / "glue" / name, split) for split in ("train", "dev"))
    return _cut(train, dev, work)


def _wnut17(data: Path, work: Path) -> Files:
    folder = data / "tagging/wnut17"
    return Files(folder / "wnut17train.conll", folder / "emerging.dev.conll", folder / "emerging.test.annotated", True)


# Each takes the folder of all the data, and a folder in which to write.
SETS: dict[str, Callable[[Path, Path], Files]] = {
    "trec": _trec,
    "sst2": _sst2,
    "banking77": _banking77,
    "rte": _rte,
    "wnut17": _wnut17,
    **{name.lower(): functools.partial(_pairs, name) for name in ("QNLI", "MRPC", "MNLI")},
}
