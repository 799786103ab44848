"""An experiment's mean (std) table, with the paper's figures beside ours."""

import functools
from collections.abc import Mapping
from typing import Any

import yaml

from bert_zoo import config

NAMES = {"ft": "FT", "lmbff": "LM-BFF", "pet": "PET-few", "pet_full": "PET-full", "sflm": "SFLM"}


@functools.cache
def _published() -> dict[str, Any]:
    return yaml.safe_load(config.shipped_path("sflm_paper.yaml").read_bytes())


def paper_model(settings: Mapping[str, Any]) -> str:
    """Whose figures stand beside ours. Any model that the paper did not run gets RoBERTa-base's."""
    return "DistilRoBERTa" if "distilroberta" in settings.get("model", "").lower() else "RoBERTa-base"


def paper_figure(settings: Mapping[str, Any], entry: Mapping[str, Any]) -> tuple[float, ...]:
    """The paper's mean and, if it gives one, its deviation, in points. Empty where it has no such run."""
    used = dict(settings) | entry["variant"]
    task = entry["task"].replace("fewshot/", "").replace("glue/", "")
    shots, mu = (64, 1) if ":" in task else (16, 4)
    if (used.get("shots") or 16) != shots or used.get("steps") == 0 or used.get("score_on") != "test":
        return ()
    row = entry["method"]
    if row in ("sflm", "pet") and used.get("mu") != mu:
        return ()
    if row == "sflm":
        row += "" if used.get("strong_view") == "mask" else f" {used.get('strong_view')}"
        row += "" if used.get("mask_rate") == 0.15 else f" {used.get('mask_rate')}"
    figure = _published()[paper_model(used)].get(row, {}).get(task, ())
    return tuple(figure) if isinstance(figure, list | tuple) else (figure,)


def row_name(entry: Mapping[str, Any]) -> str:
    return " ".join([NAMES[entry["method"]], *(f"{key}={value}" for key, value in entry["variant"].items())])


def ordered(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    return sorted(results["summary"], key=lambda entry: list(NAMES).index(entry["method"]))


def table(results: Mapping[str, Any]) -> list[list[str]]:
    """A header, then a row for each method and variant, with the paper's row below it where there is one."""
    tasks = {entry["task"]: entry["metric"] for entry in results["summary"]}
    seeds = max((len(entry["seeds"]) for entry in results["summary"]), default=0)
    rows: dict[str, dict[str, str]] = {}
    for entry in ordered(results):
        text = f"{100 * entry['mean']:.1f}"
        text += f" ({100 * entry['std']:.1f})" if len(entry["seeds"]) > 1 else " (one seed)" if seeds == 1 else ""
        text += f", accuracy {100 * entry['accuracy']:.1f}" if "accuracy" in entry else ""
        text += f", {len(entry['seeds'])} of {seeds} seeds" if len(entry["seeds"]) < seeds else ""
        rows.setdefault(row_name(entry), {})[entry["task"]] = text
        theirs = rows.setdefault(f"{row_name(entry)}, paper ({paper_model(results['settings'])})", {})
        if figure := paper_figure(results["settings"], entry):
            theirs[entry["task"]] = f"{figure[0]:.1f}" + "".join(f" ({spread:.1f})" for spread in figure[1:])
    header = ["Method", *(task if metric == "accuracy" else f"{task} ({metric})" for task, metric in tasks.items())]
    return [header, *([name, *(cells.get(task, "") for task in tasks)] for name, cells in rows.items() if cells)]


def as_text(results: Mapping[str, Any]) -> str:
    """The table in Markdown."""
    header, *rows = table(results)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
