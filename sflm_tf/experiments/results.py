"""An experiment's results.json. Several processes may add to one."""

import collections
import contextlib
import dataclasses
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from bert_zoo.errors import UserError, some
from bert_zoo.fileio import files, ledger
from bert_zoo.fileio.paths import is_remote
from bert_zoo.runs import output_folder
from sflm_tf.experiments.plan import Cell

FORMAT_VERSION = 1
RESULTS = "results.json"
_LOCK = f".{RESULTS}.lock"

Results = dict[str, Any]  # the whole file
Run = Mapping[str, Any]  # one of its `runs`: a cell's fields, and its scores


def empty() -> Results:
    return {"format_version": FORMAT_VERSION, "settings": {}, "data": {}, "summary": [], "runs": [], "bins": []}


def read(folder: Path) -> Results:
    """The folder's results, which are empty if it has none yet."""
    if not (folder / RESULTS).is_file():
        return empty()
    with files.versioned_json(folder / RESULTS, FORMAT_VERSION) as results:
        return results | {
            "settings": dict(results["settings"]),
            "data": dict(results["data"]),
            "summary": _summary(results["runs"]),
        }


@contextlib.contextmanager
def editing(folder: Path) -> Iterator[Results]:
    """Yields the newest results, and then writes them back. Other processes wait meanwhile."""
    with lock(folder / _LOCK):
        results = read(folder)
        yield results
        results["summary"] = _summary(results["runs"])
        files.write_json(folder / RESULTS, results, compact=True)


def lock(path: Path, blocking: bool = True) -> contextlib.AbstractContextManager[Any]:
    """A lock between processes. A bucket has no locks, so only one process may use a folder there."""
    if is_remote(path):
        return contextlib.nullcontext()
    # The file outlives this process, and others use it meanwhile, so it goes on the ledger for good.
    ledger.check_replaceable(path)
    ledger.record("add", "files", path.parent, [path.name])
    return filelock.FileLock(path, blocking=blocking)


def check_can_join(
    earlier: Results, settings: Mapping[str, Any], fingerprints: Mapping[str, list[str]], folder: Path
) -> None:
    """Refuses to add to results that came from other settings, or from other rows of the same task."""
    changes = output_folder.changes(earlier["settings"], settings)
    for task, task_fingerprints in fingerprints.items():
        if task in earlier["data"] and earlier["data"][task] != task_fingerprints:
            changes.append(f"different rows for {task}")
    if changes:
        raise UserError(
            f"{folder}: it holds an experiment with other settings ({some(changes, 4)}). "
            "Choose another --output, or pass --overwrite."
        )


def run_of(results: Results, cell: Cell) -> Run | None:
    """The cell's run, if it has finished."""
    fields = dataclasses.asdict(cell)
    for run in results["runs"]:
        if all(run[name] == value for name, value in fields.items()):
            return run
    return None


def pack_correct(is_correct: np.ndarray) -> str:
    """Which rows a run got right, as hexadecimal text with a bit for each row."""
    return np.packbits(is_correct).tobytes().hex()


def unpack_correct(packed: str, rows: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bytes.fromhex(packed), np.uint8), count=rows).astype(bool)


def _summary(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """An entry for each task, method, variant and scored split, over all its seeds."""
    groups = collections.defaultdict(list)
    for run in sorted(runs, key=lambda run: run["seed"]):
        for split in run["scores"]:
            groups[run["task"], run["method"], repr(run["variant"]), run["metric"], split].append(run)
    return [_summary_entry(group, split) for (*_, split), group in groups.items()]


def _summary_entry(runs: Sequence[Run], split: str) -> dict[str, Any]:
    """The mean and the population deviation of runs that differ only in their seed."""
    first = runs[0]
    metric = first["metric"]
    reported_split = next(iter(first["scores"]))
    scores = [run["scores"][split][metric] for run in runs]
    entry = {
        "task": first["task"] if split == reported_split else f"{first['task']} {split}",
        "method": first["method"],
        "variant": first["variant"],
        "metric": metric,
        "seeds": [run["seed"] for run in runs],
        "scores": scores,
        "mean": statistics.fmean(scores),
        "std": statistics.pstdev(scores),
    }
    if metric == "f1":  # always giving one class can score a high F1
        entry["accuracy"] = statistics.fmean(run["scores"][split]["accuracy"] for run in runs)
    return entry
