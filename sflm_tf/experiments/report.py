"""An experiment's report.html: the table, some plots for each task, and a list of the runs."""

import collections
import functools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from bert_zoo.fileio import html_report
from sflm_tf.experiments import tables
from sflm_tf.experiments.results import Results, Run
from sflm_tf.experiments.tables import Entry


def html(results: Results) -> str:
    sections = []
    for task in dict.fromkeys(entry["task"] for entry in results["summary"]):
        sections += _task_section(results, task)
    header = ["Task", "Method", "Seed", "Score", "Dev", "Grid", "Seconds"]
    sections.append(html_report.tag("h2", "Runs"))
    sections.append(html_report.table([header, *(_run_row(run) for run in results["runs"])]))
    note = "Mean (population standard deviation) over seeds, in points. Each seed draws its own split."
    return html_report.report("Few-shot experiment", [note], tables.table(results), sections, results["settings"])


def _task_section(results: Results, task: str) -> list[str]:
    settings = results["settings"]
    entries = [entry for entry in tables.in_method_order(results) if entry["task"] == task]
    runs = [run for run in results["runs"] if run["task"] == task]
    bins = [analysis for analysis in results["bins"] if analysis["task"] == task]

    caption = "Each seed (dots) and their mean (bar)."
    if any(tables.paper_figure(settings, entry) for entry in entries):
        caption += f" A diamond is the paper's, with {tables.paper_model(settings)}."
    height = 1 + 0.4 * len(entries)
    parts = [
        html_report.tag("h2", task),
        html_report.plot(functools.partial(_draw_seeds, entries, settings), caption, height),
    ]
    if runs:  # a task's second test set has none of its own
        parts += _training_plots(entries, runs)
    if len(settings["sweep"]) == 1 and any(entry["variant"] for entry in entries):
        (swept,) = settings["sweep"]
        caption = f"Mean and deviation by {swept}."
        parts.append(html_report.plot(functools.partial(_draw_sweep, entries, swept), caption))
    if bins:
        caption = "LM-BFF's mistakes that SFLM corrects, over all seeds. The paper finds more at higher similarity."
        parts.append(html_report.plot(functools.partial(_draw_bins, bins), caption))
    return parts


def _training_plots(entries: Sequence[Entry], runs: Sequence[Run]) -> list[str]:
    """The loss curves, and the score against the time that a run takes."""
    points = {}
    for entry in entries:
        name = tables.row_name(entry)
        seconds = [run["seconds"] for run in runs if tables.row_name(run) == name]
        points[name] = (statistics.fmean(seconds), entry["mean"], entry["std"])
    losses = html_report.curves("Loss", [(tables.row_name(run), run.get("training")) for run in runs])
    costs = html_report.against_cost(points, "seconds a run", entries[0]["metric"], "Mean and deviation.")
    return [*losses, *costs]


def _run_row(run: Run) -> list[object]:
    reported_scores = next(iter(run["scores"].values()))
    score = f"{100 * reported_scores[run['metric']]:.1f}"
    dev_score = f"{100 * max(run['dev_scores']):.1f}"
    grid_point = " ".join(f"{setting}={value}" for setting, value in run["chosen"].items())
    return [run["task"], tables.row_name(run), run["seed"], score, dev_score, grid_point, run["seconds"]]


def _draw_seeds(entries: Sequence[Entry], settings: Mapping[str, Any], axes: Any) -> None:
    for row, entry in enumerate(entries):
        scores = [100 * score for score in entry["scores"]]
        axes.plot(scores, [row] * len(scores), "o", color="C0", alpha=0.5)
        axes.plot(100 * entry["mean"], row, "|", color="black", markersize=18, markeredgewidth=2)
        figure = tables.paper_figure(settings, entry)
        if figure:
            axes.plot(figure.mean, row, "D", color="C1", fillstyle="none", markersize=8)
    axes.set_yticks(range(len(entries)), [tables.row_name(entry) for entry in entries])
    axes.set(ylim=(len(entries) - 0.5, -0.5), xlabel=entries[0]["metric"])


def _draw_sweep(entries: Sequence[Entry], swept: str, axes: Any) -> None:
    """A line for each method. It is level for a method on which the swept setting has no effect."""
    values = list(dict.fromkeys(entry["variant"][swept] for entry in entries if entry["variant"]))
    if all(isinstance(value, int | float) for value in values):
        values.sort()

    def position(entry: Entry) -> int:
        return values.index(entry["variant"][swept])

    for number, (method, name) in enumerate(tables.METHOD_NAMES.items()):
        method_entries = [entry for entry in entries if entry["method"] == method]
        if not method_entries:
            continue
        style = {"color": f"C{number}", "label": name}
        if not method_entries[0]["variant"]:
            axes.axhline(100 * method_entries[0]["mean"], linestyle="--", **style)
            continue
        method_entries.sort(key=position)
        means = [100 * entry["mean"] for entry in method_entries]
        deviations = [100 * entry["std"] for entry in method_entries]
        axes.errorbar(list(map(position, method_entries)), means, deviations, marker="o", capsize=3, **style)
    axes.set_xticks(range(len(values)), list(map(str, values)))
    axes.set(xlabel=swept, ylabel=entries[0]["metric"])
    axes.legend(frameon=False)


def _draw_bins(analyses: Sequence[Mapping[str, Any]], axes: Any) -> None:
    """For each variant of SFLM, the share of the mistakes in each bin that it corrects, with its seeds pooled."""
    bins_of_seeds = collections.defaultdict(list)
    for analysis in analyses:
        name = tables.row_name({"method": "sflm", "variant": analysis["variant"]})
        bins_of_seeds[name].append(analysis["bins"])
    for name, seeds in bins_of_seeds.items():
        percentages = []
        for same_bins in zip(*seeds, strict=True):
            corrected = sum(counts["corrected"] for counts in same_bins)
            mistakes = sum(counts["mistakes"] for counts in same_bins)
            percentages.append(100 * corrected / max(1, mistakes))
        axes.plot(range(1, len(percentages) + 1), percentages, marker="o", label=name)
    axes.set(xticks=range(1, 6), xlabel="similarity to the labelled rows (5 is nearest)", ylabel="corrected (%)")
    axes.legend(frameon=False)
