"""The tables of pre-training: its recipes, and what it gains. Each maker gives a header and its rows."""

from typing import Any

from bert_zoo.workflows.compare import report, summary
from tools.accelerator.studies import CONTROL
from tools.docs.cells import grouped, mean_and_each


def against_google(*races: dict[str, Any]) -> list[list[str]]:
    rows = [["Records", "Width", "Google's: best rate", "steps", "loss", "`efficient_pretrain`: steps", "loss", "Time"]]
    for race in races:
        google, ours = race["timed"]["google"], race["timed"]["efficient"]
        row = [f"`{race['data']}`", str(race["width"]), f"{google['flags']['learning_rate']:g}"]
        for run in (google, ours):
            row += [f"{run['flags']['steps']:,}", f"{run['loss']:.2f}"]
        rows.append([*row, f"{ours['seconds'] / google['seconds']:.2f}×"])
    return rows


def changes(*races: dict[str, Any]) -> list[list[str]]:
    rows = [["Change", *(f"Loss on `{race['data']}`" for race in races)]]
    for runs in zip(*(race["changes"] for race in races), strict=True):
        flags = " ".join(f"`--{name}={str(value).lower()}`" for name, value in runs[0]["change"].items())
        rows.append([flags or "none", *(f"{run['loss']:.2f}" for run in runs)])
    return rows


def tnews(race: dict[str, Any]) -> list[list[str]]:
    names = {"google": "Google's recipe", "efficient": "`efficient_pretrain`"}
    rows = [["Pre-trained with", "Rate of fine-tuning", "Mean accuracy", "Each seed"]]
    for runs in race["tnews"]:
        rows.append([names[runs["recipe"]], f"{runs['learning_rate']:g}", *mean_and_each(runs["accuracies"])])
    return rows


def gain(results: dict[str, Any]) -> list[list[str]]:
    """Each start against no pre-training at the same rate, by `compare`'s test, corrected for that rate's starts."""
    rows = [["Rate of fine-tuning", "Pre-training", "Mean", "Each seed", "Gain (95%)", "p"]]
    for (rate,), runs in grouped(results["runs"], "learning_rate").items():
        starts: dict[str, dict[str, Any]] = {run["start"]: {} for run in runs}
        compared = summary.summarise(starts, [run | {"encoder": run["start"]} for run in runs], CONTROL)
        for start, entry in compared.items():
            gap = report.in_points(entry["difference"], sign="+") if entry["difference"] else ""
            p_value = f"{entry['p_value']:.2g}" if entry["p_value"] else ""
            rows.append([f"{rate:g}", f"`{start}`", *mean_and_each(entry["scores"]), gap, p_value])
    return rows
