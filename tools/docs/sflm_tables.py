"""The tables that set SFLM beside its paper. Each maker gives a header and its rows."""

from statistics import mean
from typing import Any

from tools.docs.cells import by_case, first_score, grouped, mean_and_each

Results = dict[str, Any]

_METHODS = ("ft", "lmbff", "sflm")
_TOWARDS_PAPER = ("learning_rate", "train_layers", "demonstrations", "threshold", "supervised_share", "steps")
_TASKS = {
    "single texts": ("sst2", "sst5", "mr", "cr", "mpqa", "subj"),
    "pairs": ("mnli", "mnli dev_mismatched", "snli", "qnli", "rte", "mrpc"),
}


def main_table(replayed: Results, *experiments: Results) -> list[list[str]]:
    """The paper's Table 1, from the runs that JAX `replayed`. A cell is taken from the last experiment that has it."""
    entries = (entry for experiment in experiments for entry in experiment["summary"])
    cells = _replayed_cells(replayed) | {
        (entry["task"].removeprefix("fewshot/"), entry["method"]): entry["scores"] for entry in entries
    }
    rows = [["Task", *(heading for method in _METHODS for heading in (f"`{method}`", "Each split"))]]
    for group, tasks in _TASKS.items():
        for task in tasks:
            rows.append([f"`{task}`", *(cell for method in _METHODS for cell in mean_and_each(cells[task, method]))])
        means = (mean(mean(cells[task, method]) for task in tasks) for method in _METHODS)
        rows.append([f"**{group}**", *(cell for score in means for cell in (f"**{100 * score:.1f}**", ""))])
    return rows


def _replayed_cells(replayed: Results) -> dict[tuple[str, ...], list[float]]:
    """For each task and method, each run's first score on its first split."""
    return {tuple(case.split(".")): [first_score(run)[1] for run in runs] for case, runs in by_case(replayed).items()}


def changes(*experiments: Results) -> list[list[str]]:
    """A row for each experiment, named by what it changes. A score is the mean of the classes' recalls."""
    columns = sorted({(run["method"], run["task"]) for experiment in experiments for run in experiment["runs"]})
    names = (f"`{method}`, `{task.removeprefix('fewshot/')}`" for method, task in columns)
    rows = [["Change", *names]]
    all_settings = [experiment["settings"] for experiment in experiments]
    for experiment, earlier in zip(experiments, [all_settings[0], *all_settings], strict=False):
        settings = experiment["settings"]
        changed = (name for name in _TOWARDS_PAPER if settings[name] not in (earlier[name], None))  # None is a default
        row = [" ".join(f"`{name}={settings[name]}`" for name in changed) or "none"]
        by_column = grouped(experiment["runs"], "method", "task")
        for column in columns:
            runs = by_column.get(column, [])
            scores = [mean(run["recalls"].values()) for run in sorted(runs, key=lambda run: run["seed"])]
            row.append("{} ({})".format(*mean_and_each(scores)) if scores else "")
        rows.append(row)
    return rows
