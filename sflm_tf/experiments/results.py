"""An experiment's results.json. It is made from the file of each finished cell."""

import collections
import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bert_zoo.errors import UserError, some
from bert_zoo.fileio import files
from bert_zoo.runs import study
from sflm_tf.experiments.plan import Cell

FORMAT_VERSION = 1
RESULTS = "results.json"
_KEYS = ("task", "method", "variant", "seed", "metric", "scores")  # of every run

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


def update(folder: Path, settings: Mapping[str, Any], fingerprints: Mapping[str, list[str]]) -> Results:
    """Takes every finished cell into results.json, again and again if other processes finish some meanwhile."""
    while True:
        stored = read(folder)
        runs = {Cell.of(run).name: run for run in stored["runs"]} | study.read_results(folder, _KEYS)
        results: Results = stored | {"settings": settings, "data": stored["data"] | fingerprints}
        results["runs"] = list(runs.values())
        results["summary"] = _summary(results["runs"])
        files.write_json(folder / RESULTS, results, compact=True)
        if study.read_results(folder, _KEYS).keys() <= runs.keys():
            return results


def check_same_rows(earlier: Results, fingerprints: Mapping[str, list[str]], folder: Path) -> None:
    """Refuses to add to results that came from other rows of the same task."""
    changed = [task for task, hashes in fingerprints.items() if earlier["data"].get(task, hashes) != hashes]
    if changed:
        raise UserError(
            f"{folder}: it holds an experiment with different rows for {some(changed, 4)}. "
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
