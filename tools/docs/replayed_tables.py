"""The tables of the studies that JAX has replayed. Each maker gives a header and its rows."""

from statistics import mean
from typing import Any

from bert_zoo.workflows.compare import report
from tools.docs.cells import by_case, first_score, mean_and_each

Results = dict[str, Any]


def scores(*studies: Results) -> list[list[str]]:
    """The first score of each run that has labelled rows and no peer, on its first split."""
    rows = [["Run", "Steps", "Score", "Mean", "Each seed"]]
    for results in studies:
        with_peer = {run["case"] for run in results.get("peer", ())}
        for case, runs in by_case(results).items():
            metric, _ = first_score(runs[0])
            if metric != "masked_lm_loss" and case not in with_peer:
                percents = mean_and_each(first_score(run)[1] for run in runs)
                rows.append([f"`{case}`", f"{runs[0]['steps']:,}", f"`{metric}`", *percents])
    return rows


def beside_peer(*studies: Results) -> list[list[str]]:
    """The runs that `transformers` has repeated on the same batches. Each has one seed."""
    rows = [["Run", "Steps", "Dev rows", "Score", "Ours", "`transformers`"]]
    for results in studies:
        for theirs in results["peer"]:
            (ours,) = by_case(results)[theirs["case"]]
            metric, _ = first_score(ours)
            first_split = next(iter(ours["scores"].values()))
            percents = (f"{100 * first_score(run)[1]:.1f}" for run in (ours, theirs))
            rows.append(
                [f"`{ours['case']}`", f"{ours['steps']:,}", f"{first_split['rows']:,}", f"`{metric}`", *percents]
            )
    return rows


def encoders(*comparisons: Results) -> list[list[str]]:
    """Each encoder of the first comparison that has it, against that comparison's Origin."""
    entries: dict[str, Any] = {}
    for results in comparisons:
        entries |= {name: entry for name, entry in results["encoders"].items() if name not in entries}
    rows = [["Encoder", "Mean", "Each seed", "Against Origin (95%)", "Verdict", "Parameters"]]
    for name, entry in entries.items():
        gap = entry["difference"]
        against = report.in_points(gap, sign="+") if gap else ""
        seeds = ", ".join(f"{100 * score:.1f}" for score in entry["scores"])
        rows.append(
            [f"`{name}`", f"{100 * entry['mean']:.2f}", seeds, against, entry["verdict"], f"{entry['parameters']:,}"]
        )
    return rows


def recipe_changes(results: Results) -> list[list[str]]:
    """A row for each change to the recipe of `finetune`, and a column for each data set."""
    means: dict[str, dict[str, float]] = {}
    for case, runs in by_case(results).items():
        data, change = case.split(".")
        means.setdefault(change, {})[data] = 100 * mean(first_score(run)[1] for run in runs)
    rows = [["Change", *(f"`{data}`" for data in means["none"]), "Mean"]]
    for change, by_data in means.items():
        rows.append([f"`{change}`", *(f"{score:.1f}" for score in (*by_data.values(), mean(by_data.values())))])
    return rows
