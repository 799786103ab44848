"""An experiment's report.html."""

import functools
import statistics
from pathlib import Path
from typing import Any

from bert_zoo import files, page
from bert_zoo.console import log
from sflm_tf import tables
from sflm_tf.results import Results

REPORT = "report.html"


def write(folder: Path, results: Results) -> None:
    settings = results["settings"]
    parts = []
    for task in dict.fromkeys(entry["task"] for entry in results["summary"]):
        entries = [entry for entry in tables.ordered(results) if entry["task"] == task]
        caption = "Each seed (dots) and their mean (bar)."
        if any(tables.paper_figure(settings, entry) for entry in entries):
            caption += f" A diamond is the paper's, with {tables.paper_model(settings)}."
        parts += [page.tag("h2", task)]
        parts += [page.plot(functools.partial(_seeds, entries, settings), caption, 1 + 0.4 * len(entries))]
        parts += _training(entries, [one for one in results["runs"] if one["task"] == task])
        if len(settings["sweep"]) == 1 and any(entry["variant"] for entry in entries):
            (key,) = settings["sweep"]
            parts.append(page.plot(functools.partial(_sweep, entries, key), f"Mean and deviation by {key}."))
        if found := [entry for entry in results["bins"] if entry["task"] == task]:
            caption = "LM-BFF's mistakes that SFLM corrects, over all seeds. The paper finds more at higher similarity."
            parts.append(page.plot(functools.partial(_bins, found), caption))
    rows = [_run_row(one) for one in results["runs"]]
    parts += [
        page.tag("h2", "Runs"),
        page.table([["Task", "Method", "Seed", "Score", "Dev", "Grid", "Seconds"], *rows]),
    ]
    note = "Mean (population standard deviation) over seeds, in points. Each seed draws its own split."
    files.write_text(
        folder / REPORT, page.report("Few-shot experiment", [note], tables.table(results), parts, settings)
    )
    log.info("Wrote %s.", folder / REPORT)


def _training(entries: list[dict[str, Any]], runs: list[dict[str, Any]]) -> list[str]:
    if not runs:  # a task's second test set
        return []
    points = {}
    for entry in entries:
        seconds = [one["seconds"] for one in runs if tables.row_name(one) == tables.row_name(entry)]
        points[tables.row_name(entry)] = (statistics.fmean(seconds), entry["mean"], entry["std"])
    losses = page.curves("Loss", [(tables.row_name(one), one.get("training")) for one in runs])
    return [*losses, *page.against_cost(points, "seconds a run", entries[0]["metric"], "Mean and deviation.")]


def _run_row(one: dict[str, Any]) -> list[object]:
    score = next(iter(one["scores"].values()))[one["metric"]]
    chosen = " ".join(f"{key}={value}" for key, value in one["chosen"].items())
    points = (f"{100 * value:.1f}" for value in (score, max(one["dev_scores"])))
    return [one["task"], tables.row_name(one), one["seed"], *points, chosen, one["seconds"]]


def _seeds(entries: list[dict[str, Any]], settings: dict[str, Any], axes: Any) -> None:
    for row, entry in enumerate(entries):
        axes.plot([100 * score for score in entry["scores"]], [row] * len(entry["scores"]), "o", color="C0", alpha=0.5)
        axes.plot(100 * entry["mean"], row, "|", color="black", markersize=18, markeredgewidth=2)
        if figure := tables.paper_figure(settings, entry):
            axes.plot(figure[0], row, "D", color="C1", fillstyle="none", markersize=8)
    axes.set_yticks(range(len(entries)), [tables.row_name(entry) for entry in entries])
    axes.set(ylim=(len(entries) - 0.5, -0.5), xlabel=entries[0]["metric"])


def _sweep(entries: list[dict[str, Any]], key: str, axes: Any) -> None:
    values = list(dict.fromkeys(entry["variant"][key] for entry in entries if entry["variant"]))
    values = sorted(values) if all(isinstance(value, int | float) for value in values) else values
    for colour, (method, name) in enumerate(tables.NAMES.items()):
        own = [entry for entry in entries if entry["method"] == method]
        if own and own[0]["variant"]:
            points = sorted((values.index(e["variant"][key]), 100 * e["mean"], 100 * e["std"]) for e in own)
            axes.errorbar(*zip(*points, strict=True), marker="o", capsize=3, color=f"C{colour}", label=name)
        elif own:
            axes.axhline(100 * own[0]["mean"], linestyle="--", color=f"C{colour}", label=name)
    axes.set_xticks(range(len(values)), list(map(str, values)))
    axes.set(xlabel=key, ylabel=entries[0]["metric"])
    axes.legend(frameon=False)


def _bins(found: list[dict[str, Any]], axes: Any) -> None:
    for name in dict.fromkeys(tables.row_name(entry | {"method": "sflm"}) for entry in found):
        own = [entry["bins"] for entry in found if tables.row_name(entry | {"method": "sflm"}) == name]
        shares = [
            100 * sum(part["corrected"] for part in parts) / max(1, sum(part["mistakes"] for part in parts))
            for parts in zip(*own, strict=True)
        ]
        axes.plot(range(1, len(shares) + 1), shares, marker="o", label=name)
    axes.set(xticks=range(1, 6), xlabel="similarity to the labelled rows (5 is nearest)", ylabel="corrected (%)")
    axes.legend(frameon=False)
