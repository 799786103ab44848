"""The tables of the studies that JAX has replayed. Each maker gives a header and its rows."""

from typing import Any

from bert_zoo.workflows.compare import report
from tools.docs.cells import by_case, first_score, mean_and_each

Results = dict[str, Any]


def scores(*studies: Results) -> list[list[str]]:
    """The first score of each run that has labelled rows, on its first split."""
    rows = [["Run", "Steps", "Score", "Mean", "Each seed"]]
    for results in studies:
        for case, runs in by_case(results).items():
            metric, _ = first_score(runs[0])
            if metric != "masked_lm_loss":
                percents = mean_and_each(first_score(run)[1] for run in runs)
                rows.append([f"`{case}`", f"{runs[0]['steps']:,}", f"`{metric}`", *percents])
    return rows


def encoders(results: Results) -> list[list[str]]:
    """Each encoder of a comparison, against Origin."""
    rows = [["Encoder", "Mean", "Each seed", "Against Origin (95%)", "Verdict", "Parameters"]]
    for name, entry in results["encoders"].items():
        gap = entry["difference"]
        against = report.in_points(gap, sign="+") if gap else ""
        seeds = ", ".join(f"{100 * score:.1f}" for score in entry["scores"])
        rows.append(
            [f"`{name}`", f"{100 * entry['mean']:.2f}", seeds, against, entry["verdict"], f"{entry['parameters']:,}"]
        )
    return rows
