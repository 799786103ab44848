"""Turns a comparison's runs into each encoder's score, its gap from the baseline, and a verdict."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bert_zoo.workflows.compare import significance

Run = Mapping[str, Any]  # what a file under runs/ holds
RunsBySeed = Mapping[int, Run]


def summarise(encoders: Mapping[str, Mapping[str, Any]], runs: Sequence[Run], baseline: str) -> dict[str, Any]:
    """The `encoders` of results.json.

    Args:
        encoders: The costs of every encoder in the comparison, by name, whether or not it has a run yet.
        runs: The runs that have finished.
        baseline: The name of the encoder that the others are tested against, on the seeds that both have run.

    Returns:
        For each encoder that has a run: its scores, its test against the baseline, and its costs.
    """
    runs_of = {name: {run["seed"]: run for run in runs if run["encoder"] == name} for name in encoders}
    summary: dict[str, Any] = {}
    p_values = {}
    for name, encoder_runs in runs_of.items():
        if not encoder_runs:
            continue
        entry = _scores_entry(encoder_runs) | {"difference": None, "p_value": None, "verdict": "baseline"}
        if name != baseline:
            entry["verdict"] = "too few seeds to tell"
            gap = _gap(encoder_runs, runs_of[baseline])
            if gap is not None:
                entry["difference"] = _mean_and_interval(gap)
            if gap is not None and gap.seeds > 1:
                p_values[name] = float(gap.p_value())
        summary[name] = entry | dict(encoders[name])

    # Comparisons that are still to come count too, so that a verdict is not bought by looking early.
    untested = [1.0] * (len(encoders) - 1 - len(p_values))
    corrected = significance.holm(np.array([*p_values.values(), *untested]))
    for name, p_value in zip(p_values, corrected, strict=False):
        summary[name]["p_value"] = float(p_value)
        summary[name]["verdict"] = _verdict(summary[name]["difference"]["mean"], p_value, baseline)
    return summary


def _scores_entry(runs: RunsBySeed) -> dict[str, Any]:
    seeds = sorted(runs)
    scores = _column(runs, seeds, "score")
    estimate = significance.estimate(scores, _column(runs, seeds, "left_out"))
    return {"seeds": seeds, "scores": scores.tolist(), **_mean_and_interval(estimate)}


def _gap(runs: RunsBySeed, baseline_runs: RunsBySeed) -> significance.Estimate | None:
    """An encoder's lead over the baseline, paired seed by seed. None if they have no seed in common."""
    seeds = sorted(runs.keys() & baseline_runs.keys())
    if not seeds:
        return None
    score_gaps = _column(runs, seeds, "score") - _column(baseline_runs, seeds, "score")
    jackknife_gaps = _column(runs, seeds, "left_out") - _column(baseline_runs, seeds, "left_out")
    return significance.estimate(score_gaps, jackknife_gaps)


def _column(runs: RunsBySeed, seeds: Sequence[int], key: str) -> np.ndarray:
    return np.array([runs[seed][key] for seed in seeds])


def _mean_and_interval(estimate: significance.Estimate) -> dict[str, Any]:
    mean, margin = float(estimate.mean), float(estimate.margin())
    return {"mean": mean, "interval": [mean - margin, mean + margin]}


def _verdict(gap: float, p_value: float, baseline: str) -> str:
    if p_value >= significance.LEVEL:
        return "no measurable difference"
    return f"better than {baseline}" if gap > 0 else f"worse than {baseline}"
