"""A comparison's table, and its report.html."""

from collections.abc import Mapping
from typing import Any

from bert_zoo import page
from bert_zoo.errors import some

Results = Mapping[str, Any]

_COSTS = {"tokens_per_second": "training speed (tokens/s)", "latency_ms": "serving latency (ms)"}


def table(results: Results) -> list[list[str]]:
    """Scores are in points."""
    header = ["Encoder", f"{results['metric']} (95%)", "Difference (95%)", "p", "Verdict"]
    rows = [[*header, "Parameters", "Steps", "GFLOP a step", "Tokens/s", "Latency (ms)"]]
    for name, own in results["encoders"].items():
        gap = _points(own["difference"], "+") if own["difference"] else ""
        row = [name, _points(own), gap, "" if own["p_value"] is None else f"{own['p_value']:.3f}", own["verdict"]]
        row += [f"{own['parameters']:,}", f"{own['steps']:,}", f"{own['flops_per_step'] / 1e9:,.1f}"]
        rows.append([*row, f"{own['tokens_per_second']:,.0f}", f"{own['latency_ms']:.1f}"])
    return rows


def _points(estimate: Mapping[str, Any], sign: str = "") -> str:
    return f"{100 * estimate['mean']:{sign}.2f} ± {100 * (estimate['interval'][1] - estimate['mean']):.2f}"


def notes(results: Results) -> list[str]:
    found = [
        f"Points on {results['examples']:,} dev rows. Intervals allow for the seeds and for the sample of rows. "
        f"p is of a paired test against {results['baseline']}, corrected for the number of comparisons; the "
        "intervals are not. Steps are those of pre-training."
    ]
    if single := [name for name, own in results["encoders"].items() if len(own["seeds"]) == 1]:
        found.append(f"With one seed, an interval allows for the rows alone: {some(single, 10)}.")
    if results["missing"]:
        found.append(f"Runs still to come: {len(results['missing'])}. Once they are in, run the command again.")
    return found


def points(results: Results, cost: str, unit: float = 1) -> dict[str, tuple[float, float, float]]:
    """Each encoder's cost, its score and the score's margin."""
    return {
        name: (own[cost] / unit, own["mean"], own["interval"][1] - own["mean"])
        for name, own in results["encoders"].items()
    }


def html(results: Results) -> str:
    encoders, parts = results["encoders"], []
    for stage, title in (("pretraining", "Pre-training loss"), ("finetuning", "Fine-tuning loss")):
        runs = [(run["encoder"], run[stage]) for name in encoders for run in results["runs"] if run["encoder"] == name]
        parts += page.curves(title, runs)
    for cost, label in {"parameters": "parameters", **_COSTS}.items() if encoders else ():
        parts += page.against_cost(points(results, cost), label, results["metric"], "Mean and 95% interval.")
    seeds = [[name, *(f"{s}: {100 * x:.2f}" for s, x in zip(own["seeds"], own["scores"], strict=True))]
             for name, own in encoders.items()]  # fmt: skip
    parts += [page.tag("h2", "Seeds"), page.table([["Encoder", "Seed: score"], *seeds])]
    return page.report("Encoder comparison", notes(results), table(results), parts, results["settings"])
