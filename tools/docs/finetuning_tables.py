"""The tables of fine-tuning: its recipe, and the tasks of `benchmark`. Each maker gives a header and its rows."""

from statistics import mean
from typing import Any

from tools.docs.cells import by_case, grouped, mean_and_each


def _percent(runs: list[dict[str, Any]]) -> float:
    return 100 * mean(run["score"] for run in runs)


def recipe_changes(results: dict[str, Any]) -> list[list[str]]:
    cases = list(by_case(results))
    rows = [["Change", *(f"`{case}`" for case in cases), "Mean", "Steps"]]
    for (recipe,), runs in grouped(results["runs"], "recipe").items():
        scores = [_percent(grouped(runs, "case")[case,]) for case in cases]
        steps = f"{mean(run['steps'] for run in runs):,.0f}"
        name = " ".join(f"`{flag}`" for flag in recipe.split(",")) if recipe else "none"
        rows.append([name, *(f"{score:.1f}" for score in [*scores, mean(scores)]), steps])
    return rows


def recipe_peer(results: dict[str, Any]) -> list[list[str]]:
    """The peer's best rate is the one with the best mean on the scored rows."""
    rows = [["Model", "Data", "Ours", "Each seed", "`transformers`", "Each seed", "Its rate", "Our time"]]
    for (model, case), runs in grouped(results["runs"], "model", "case").items():
        ours = [run for run in runs if "recipe" in run]
        theirs = max(grouped((run for run in runs if "peer_rate" in run), "peer_rate").values(), key=_percent)
        row = [f"`{model.rpartition('/')[2]}`", f"`{case}`"]
        for side in (ours, theirs):
            row += mean_and_each(run["score"] for run in side)
        our_seconds, their_seconds = (mean(run["core_seconds"] for run in side) for side in (ours, theirs))
        rows.append([*row, f"{theirs[0]['peer_rate']:g}", f"{our_seconds / their_seconds:.1f}×"])
    return rows


def benchmark_peer(results: dict[str, Any]) -> list[list[str]]:
    """Each score of each task that both sides have run."""
    rows = [["Task", "Epochs", "Score", "Ours", "`transformers`"]]
    for case, runs in by_case(results).items():
        sides = grouped(runs, "side")
        if ("transformers",) not in sides:
            continue
        ours, theirs = sides["ours",], sides["transformers",]
        for name in ours[0]["scores"]:
            scores = (f"{100 * mean(run['scores'][name] for run in side):.1f}" for side in (ours, theirs))
            rows.append([f"`{case}`", f"{ours[0]['recipe']['epochs']:g}", f"`{name}`", *scores])
    return rows
