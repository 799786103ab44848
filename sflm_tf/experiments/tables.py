"""An experiment's table of means and deviations, with the paper's figures beside ours."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import yaml

from bert_zoo.settings import config_files

Entry = Mapping[str, Any]  # of the `summary` in results.json: one task, method and variant, over all its seeds

METHOD_NAMES = {"ft": "FT", "lmbff": "LM-BFF", "pet": "PET-few", "pet_full": "PET-full", "sflm": "SFLM"}

# The settings of the paper's runs. Its figures stand only beside runs that have them.
_PAPER_SHOTS, _PAPER_MU = 16, 4
_PAPER_TRANSFER_SHOTS, _PAPER_TRANSFER_MU = 64, 1
_PAPER_MASK_RATE = 0.15


class PaperFigure(NamedTuple):
    """A published score, in points."""

    mean: float
    deviation: float | None = None


def paper_model(settings: Mapping[str, Any]) -> str:
    """The model whose published figures stand beside ours. Any that the paper did not run gets RoBERTa-base's."""
    return "DistilRoBERTa" if "distilroberta" in settings.get("model", "").lower() else "RoBERTa-base"


def paper_figure(settings: Mapping[str, Any], entry: Entry) -> PaperFigure | None:
    """The paper's figure for the same task, method and settings, if it has one."""
    used = dict(settings) | entry["variant"]
    task = entry["task"].replace("fewshot/", "").replace("glue/", "")
    if not _has_the_papers_rows(used, entry["method"], is_transfer=":" in task):
        return None
    figures_by_task = _published()[paper_model(used)].get(_published_row(used, entry["method"]), {})
    if task not in figures_by_task:
        return None
    figure = figures_by_task[task]
    return PaperFigure(*figure) if isinstance(figure, list) else PaperFigure(figure)


def row_name(entry: Entry) -> str:
    """A method with its point of the sweep, like `SFLM mu=2`."""
    variant = [f"{setting}={value}" for setting, value in entry["variant"].items()]
    return " ".join([METHOD_NAMES[entry["method"]], *variant])


def in_method_order(results: Mapping[str, Any]) -> list[Entry]:
    return sorted(results["summary"], key=lambda entry: list(METHOD_NAMES).index(entry["method"]))


def table(results: Mapping[str, Any]) -> list[list[str]]:
    """A header, then a row for each method and variant, with the paper's row below it where there is one."""
    settings = results["settings"]
    metric_of_task = {entry["task"]: entry["metric"] for entry in results["summary"]}
    most_seeds = max((len(entry["seeds"]) for entry in results["summary"]), default=0)
    cells_of_row: dict[str, dict[str, str]] = {}
    for entry in in_method_order(results):
        our_cells = cells_of_row.setdefault(row_name(entry), {})
        paper_cells = cells_of_row.setdefault(f"{row_name(entry)}, paper ({paper_model(settings)})", {})
        our_cells[entry["task"]] = _our_cell(entry, most_seeds)
        figure = paper_figure(settings, entry)
        if figure:
            paper_cells[entry["task"]] = _paper_cell(figure)

    header = ["Method"]
    for task, metric in metric_of_task.items():
        header.append(task if metric == "accuracy" else f"{task} ({metric})")
    rows = [[name, *(cells.get(task, "") for task in metric_of_task)] for name, cells in cells_of_row.items() if cells]
    return [header, *rows]


def as_text(results: Mapping[str, Any]) -> str:
    """The table in Markdown."""
    header, *rows = table(results)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    lines = []
    for row in (header, rule, *rows):
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


@functools.cache
def _published() -> dict[str, Any]:
    return yaml.safe_load(config_files.shipped_path("sflm_paper.yaml").read_bytes())


def _has_the_papers_rows(settings: Mapping[str, Any], method: str, is_transfer: bool) -> bool:
    """Whether a run was trained on as many rows as the paper's, and scored on the same."""
    shots, mu = (_PAPER_TRANSFER_SHOTS, _PAPER_TRANSFER_MU) if is_transfer else (_PAPER_SHOTS, _PAPER_MU)
    if settings.get("steps") == 0 or settings.get("score_on") != "test":
        return False
    if method in ("sflm", "pet") and settings.get("mu") != mu:
        return False
    return (settings.get("shots") or _PAPER_SHOTS) == shots


def _published_row(settings: Mapping[str, Any], method: str) -> str:
    """A run's name in sflm_paper.yaml, like `lmbff`, `sflm swap` or `sflm 0.2`."""
    name = method
    if method == "sflm" and settings.get("strong_view") != "mask":
        name += f" {settings.get('strong_view')}"
    if method == "sflm" and settings.get("mask_rate") != _PAPER_MASK_RATE:
        name += f" {settings.get('mask_rate')}"
    return name


def _our_cell(entry: Entry, most_seeds: int) -> str:
    seeds = len(entry["seeds"])
    text = f"{100 * entry['mean']:.1f}"
    if seeds > 1:
        text += f" ({100 * entry['std']:.1f})"
    elif most_seeds == 1:
        text += " (one seed)"
    if "accuracy" in entry:
        text += f", accuracy {100 * entry['accuracy']:.1f}"
    if seeds < most_seeds:
        text += f", {seeds} of {most_seeds} seeds"
    return text


def _paper_cell(figure: PaperFigure) -> str:
    if figure.deviation is None:
        return f"{figure.mean:.1f}"
    return f"{figure.mean:.1f} ({figure.deviation:.1f})"
