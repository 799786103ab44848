"""A comparison's table, and its report.html. Both are made from what results.json holds."""

from collections.abc import Mapping
from typing import Any

from bert_zoo.errors import some
from bert_zoo.fileio import html_report

Results = Mapping[str, Any]

_LOSS_TITLES = {"pretraining": "Pre-training loss", "finetuning": "Fine-tuning loss"}
_COST_LABELS = {
    "parameters": "parameters",
    "tokens_per_second": "training speed (tokens/s)",
    "latency_ms": "serving latency (ms)",
}


def table(results: Results) -> list[list[str]]:
    """A header, and a row for each encoder. Scores are in points."""
    score_columns = [_subject(results), f"{results['metric']} (95%)", "Difference (95%)", "p", "Verdict"]
    cost_columns = [
        "Parameters",
        "Learning rate" if _is_of_models(results) else "Steps",
        "GFLOP a step",
        "Tokens/s",
        "Latency (ms)",
    ]
    rows = [_row(name, encoder) for name, encoder in results["encoders"].items()]
    return [score_columns + cost_columns, *rows]


def notes(results: Results) -> list[str]:
    """The sentences that go below the table."""
    sentences = [
        f"Points on {results['examples']:,} dev rows. Intervals allow for the seeds and for the sample of rows. "
        f"p is of a paired test against {results['baseline']}, corrected for the number of comparisons; the "
        f"intervals are not.{'' if _is_of_models(results) else ' Steps are those of pre-training.'}"
    ]
    with_one_seed = [name for name, encoder in results["encoders"].items() if len(encoder["seeds"]) == 1]
    if with_one_seed:
        sentences.append(f"With one seed, an interval allows for the rows alone: {some(with_one_seed, 10)}.")
    factors = [f"{name} {each['rate_factor']:g}" for name, each in results["encoders"].items() if "rate_factor" in each]
    if factors:
        sentences.append(f"A search on held-out training rows multiplied the learning rates: {'; '.join(factors)}.")
    if results["missing"]:
        sentences.append(f"Runs still to come: {len(results['missing'])}. Once they are in, run the command again.")
    return sentences


def points(results: Results, cost: str, unit: float = 1) -> dict[str, tuple[float, float, float]]:
    """For a plot: each encoder's `cost` in multiples of `unit`, its score, and the score's margin."""
    return {
        name: (encoder[cost] / unit, encoder["mean"], _margin(encoder)) for name, encoder in results["encoders"].items()
    }


def html(results: Results) -> str:
    encoders = results["encoders"]
    runs = [run for name in encoders for run in results["runs"] if run["encoder"] == name]
    sections = []
    for stage, title in _LOSS_TITLES.items():
        sections += html_report.curves(title, [(run["encoder"], run[stage]) for run in runs])
    if encoders:
        for cost, label in _COST_LABELS.items():
            caption = "Mean and 95% interval."
            sections += html_report.against_cost(points(results, cost), label, results["metric"], caption)
    seed_rows = [[_subject(results), "Seed: score"]]
    for name, encoder in encoders.items():
        scores = zip(encoder["seeds"], encoder["scores"], strict=True)
        seed_rows.append([name, *(f"{seed}: {100 * score:.2f}" for seed, score in scores)])
    sections += [html_report.tag("h2", "Seeds"), html_report.table(seed_rows)]
    title = f"{_subject(results)} comparison"
    return html_report.report(title, notes(results), table(results), sections, results["settings"])


def _is_of_models(results: Results) -> bool:
    return any("learning_rate" in encoder for encoder in results["encoders"].values())


def _subject(results: Results) -> str:
    return "Model" if _is_of_models(results) else "Encoder"


def _row(name: str, encoder: Mapping[str, Any]) -> list[str]:
    return [
        name,
        in_points(encoder),
        "" if encoder["difference"] is None else in_points(encoder["difference"], sign="+"),
        "" if encoder["p_value"] is None else f"{encoder['p_value']:.3f}",
        encoder["verdict"],
        f"{encoder['parameters']:,}",
        _steps_or_rate(encoder),
        f"{encoder['flops_per_step'] / 1e9:,.1f}",
        f"{encoder['tokens_per_second']:,.0f}",
        f"{encoder['latency_ms']:.1f}",
    ]


def _steps_or_rate(encoder: Mapping[str, Any]) -> str:
    """An encoder's steps of pre-training. A model has none, and shows the rate that it was fine-tuned at."""
    if "learning_rate" not in encoder:
        return f"{encoder['steps']:,}"
    return f"{encoder['learning_rate'] * encoder.get('rate_factor', 1):.3g}"


def in_points(estimate: Mapping[str, Any], sign: str = "") -> str:
    """Its `mean` in points, with the margin of its `interval`. A `sign` of + is shown on a positive mean too."""
    return f"{100 * estimate['mean']:{sign}.2f} ± {100 * _margin(estimate):.2f}"


def _margin(estimate: Mapping[str, Any]) -> float:
    _, upper_end = estimate["interval"]
    return upper_end - estimate["mean"]
