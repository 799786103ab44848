"""Makes the docs' tables from the files in docs/results/: `python -m tools.docs.tables`.

A table stands under a line like `<!-- compare: tnews.json -->`, which names its maker and its files, parted by commas.
"""

import re
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import Any

from bert_zoo.fileio import files
from bert_zoo.workflows.compare import report
from tools.docs import finetuning_tables, pretraining_tables, replayed_tables, sflm_tables
from tools.docs.cells import by_case, grouped, mean_and_each
from tools.speed import tables as speed

DOCS = Path(__file__).resolve().parents[2] / "docs"


def _flipped(*trials: dict[str, Any]) -> list[list[str]]:
    rows = [["Model", "`--sample`", "Flipped rows among those read", "Dev: flipped", "corrected", "never flipped"]]
    for trial in trials:
        found = trial["flipped_among_read"]
        scores = (f"{100 * mean(trial['dev'][name]):.1f}" for name in ("flipped", "corrected", "clean"))
        rows.append([f"`{trial['model']}`", str(trial["sample"]), f"{found} ({found / trial['read']:.0%})", *scores])
    return rows


def _two_files(results: dict[str, Any]) -> list[list[str]]:
    rows = [["Data", "Labelled", "Pool", "Method", "Ours", "Each draw", "Logistic regression", "Its best encoder"]]
    for case, runs in by_case(results).items():
        first = runs[0]
        peers = {model: mean(100 * run["peers"][model] for run in runs) for model in first["peers"]}
        best = max(peers, key=peers.__getitem__, default=None)
        setup = [f"`{case}`", f"{first['labelled']:,}", f"{first['pool']:,}", first["method"]]
        scores = mean_and_each(run["ours"] for run in runs)
        rows.append(setup + scores + ([f"{peers[best]:.1f}", f"`{best}`"] if best else ["", ""]))
    has_peers = any(run["peers"] for run in results["runs"])
    return rows if has_peers else [row[:-2] for row in rows]


def _few_shot_confidence(results: dict[str, Any]) -> list[list[str]]:
    rows = [["Data", "Method", "Accuracy", "Estimate", "Intervals that hold it", "Calibration error", "Each draw"]]
    for case, runs in by_case(results).items():
        accuracy, estimate = mean(run["ours"] for run in runs), mean(run["estimate"]["accuracy"] for run in runs)
        held = sum(run["estimate"]["low"] <= run["ours"] <= run["estimate"]["high"] for run in runs)
        errors = [run["calibration_error"] for run in runs]
        row = [
            f"`{case}`",
            runs[0]["method"],
            f"{100 * accuracy:.1f}",
            f"{100 * estimate:.0f}",
            f"{held} of {len(runs)}",
        ]
        rows.append([*row, f"{mean(errors):.3f}", ", ".join(f"{error:.3f}" for error in errors)])
    return rows


def _chosen_models(results: dict[str, Any]) -> list[list[str]]:
    """For pairs and other languages, where the labelled rows choose the model."""
    rows = [["Data", "Labelled", "Scored", "Model taken", "Accuracy", "Each split", "Majority", "F1", "CPU seconds"]]
    for case, runs in by_case(results).items():
        first = runs[0]
        models = ", ".join(dict.fromkeys(f"`{run['model'].rpartition('/')[2]}`" for run in runs))
        f1 = f"{100 * mean(run['f1'] for run in runs):.1f}" if first["f1"] else ""
        scores = [*mean_and_each(run["ours"] for run in runs), f"{100 * first['majority']:.1f}", f1]
        seconds = f"{mean(run['cpu_seconds'] for run in runs):.0f}"
        rows.append([f"`{case}`", str(first["labelled"]), f"{first['scored']:,}", models, *scores, seconds])
    return rows


def _setfit(results: dict[str, Any]) -> list[list[str]]:
    rows = [["Data", "Encoder", "Ours", "Each draw", "SetFit", "Each draw", "CPU seconds: ours", "SetFit's"]]
    for (case, encoder), runs in grouped(results["runs"], "case", "encoder").items():
        peers = [run["setfit"] for run in runs]
        scores = [*mean_and_each(run["ours"] for run in runs), *mean_and_each(run["accuracy"] for run in peers)]
        seconds = (f"{mean(run['cpu_seconds'] for run in side):.0f}" for side in (runs, peers))
        rows.append([f"`{case}`", f"`{encoder.rpartition('/')[2]}`", *scores, *seconds])
    return rows


def _setfit_defaults(peer: dict[str, Any], *no_flag: dict[str, Any]) -> list[list[str]]:
    """Of our runs with no flag, only the draws that SetFit has had count. Of two with one draw, the later does."""
    ours = {(run["case"], run["seed"]): run["ours"] for results in no_flag for run in results["runs"]}
    rows = [["Data", "Ours", "Each draw", "SetFit", "Each draw"]]
    for case, runs in by_case(peer).items():
        own_scores = mean_and_each(ours[case, run["seed"]] for run in runs)
        rows.append([f"`{case}`", *own_scores, *mean_and_each(run["setfit"]["accuracy"] for run in runs)])
    return rows


def _pool_labels(results: dict[str, Any]) -> list[list[str]]:
    ways = list(dict.fromkeys(run["way"] for run in results["runs"]))
    rows = [["Data", *(f"`{way}`" for way in ways)]]
    for case, runs in by_case(results).items():
        by_way = {way: 100 * mean(run["right"] for run in each) for (way,), each in grouped(runs, "way").items()}
        rows.append([f"`{case}`", *(f"{by_way[way]:.1f}" if way in by_way else "" for way in ways)])
    return rows


def mean_curves(results: dict[str, Any]) -> dict[tuple[str, str], dict[int, float]]:
    """For each data set and way of choosing rows, the mean accuracy in percent by the labels for each class."""
    scores: dict[tuple[str, str], dict[int, list[float]]] = {}
    for run in (run for run in results["runs"] if run["study"] == "curves"):
        for way in ("suggested", "random"):
            for budget, accuracy in run[way].items():
                scores.setdefault((run["case"], way), {}).setdefault(int(budget), []).append(100 * accuracy)
    return {name: {budget: mean(each) for budget, each in curve.items()} for name, curve in scores.items()}


def _label_curves(results: dict[str, Any]) -> list[list[str]]:
    curves = mean_curves(results)
    budgets = sorted({budget for curve in curves.values() for budget in curve if budget})
    rows = [["Data", "Rows", *map(str, budgets)]]
    for (case, way), curve in curves.items():
        rows.append([f"`{case}`", way, *(f"{curve[budget]:.1f}" if budget in curve else "" for budget in budgets)])
    return rows


def _no_flags(*files_results: dict[str, Any]) -> list[list[str]]:
    rows = [["Data", "Rows", "Model", "Seed", "Length", "Accuracy", "Temperature", "Calibration error"]]
    for run in (run for results in files_results for run in results["runs"]):
        setup = [f"`{run['case']}`", f"{run['rows']:,}", f"`{run['model'].rpartition('/')[2]}`", str(run["seed"])]
        temperature = f"{run['temperature']:.2f}" if run["temperature"] else "none"
        scores = [f"{100 * run['accuracy']:.1f}", temperature, f"{run['calibration_error']:.3f}"]
        rows.append([*setup, str(run["max_length"]), *scores])
    return rows


def _compiled_step(results: dict[str, Any]) -> list[list[str]]:
    rows = [["Work", "Real tokens", "Step time, compiled ÷ dynamic", "Seconds to the first step: compiled", "dynamic"]]
    for name, figures in results.items():
        starts = (f"{figures[step]['start_seconds']:.0f}" for step in ("compiled", "dynamic"))
        rows.append([name, f"{figures['real_share']:.0%}", f"{figures['time_ratio']:.2f}×", *starts])
    return rows


def _precision(results: dict[str, Any]) -> list[list[str]]:
    rows = [["Model", "Width", "Speed in bfloat16", "Accuracy: float32", "bfloat16"]]
    for model, runs in results["models"].items():
        full, half = runs["float32"], runs["bfloat16"]
        speeds = [before / after for before, after in zip(full["seconds"], half["seconds"], strict=True)]
        speed = f"{median(speeds):.2f}× ({min(speeds):.2f}–{max(speeds):.2f})"
        accuracies = (f"{100 * mean(each['accuracies']):.1f}" for each in (full, half))
        rows.append([f"`{model.rpartition('/')[2]}`", str(runs["width"]), speed, *accuracies])
    return rows


_MAKERS: dict[str, Callable[..., list[list[str]]]] = {
    "benchmark_peer": finetuning_tables.benchmark_peer,
    "compare": report.table,
    "compiled_step": _compiled_step,
    "few_shot_confidence": _few_shot_confidence,
    "chosen_models": _chosen_models,
    "label_curves": _label_curves,
    "no_flags": _no_flags,
    "flipped": _flipped,
    "pool_labels": _pool_labels,
    "precision": _precision,
    "pretraining_changes": pretraining_tables.changes,
    "pretraining_gain": pretraining_tables.gain,
    "pretraining_tnews": pretraining_tables.tnews,
    "pretraining_race": pretraining_tables.against_google,
    "recipe_changes": finetuning_tables.recipe_changes,
    "recipe_peer": finetuning_tables.recipe_peer,
    "replayed": replayed_tables.scores,
    "replayed_encoders": replayed_tables.encoders,
    "setfit": _setfit,
    "setfit_defaults": _setfit_defaults,
    "two_files": _two_files,
    "sflm_changes": sflm_tables.changes,
    "sflm_table": sflm_tables.main_table,
    "interfaces": speed.interfaces,
    "loading": speed.loading,
    "serving": speed.serving,
    "speed": speed.headlines,
}
_TABLE = re.compile(r"^(?P<mark><!-- (?P<maker>\w+): (?P<files>\S+) -->\n)(?:\n?(?:\|.*\n)+)?", re.MULTILINE)


def refreshed(page: str) -> str:
    """The page's text, with every marked table made anew."""

    def table(match: re.Match[str]) -> str:
        results = [files.read_json(DOCS / "results" / name) for name in match["files"].split(",")]
        header, *rows = _MAKERS[match["maker"]](*results)
        rule = "|---" * len(header) + "|\n"
        return "".join([match["mark"], "\n", _line(header), rule, *map(_line, rows)])

    return _TABLE.sub(table, page)


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        files.write_text(path, refreshed(path.read_text("utf-8")))
