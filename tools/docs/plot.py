"""Draws the docs' plots from the files in docs/results/: `python -m tools.docs.plot`."""

import statistics
from typing import Any

from bert_zoo.fileio import files, html_report
from bert_zoo.workflows.compare import report
from tools.docs.tables import DOCS, mean_curves

_RESULTS = DOCS / "results"


def draw_encoders(axes: Any) -> None:
    encoders = files.read_json(_RESULTS / "gpu-from-scratch.json")["encoders"]
    del encoders["none"]  # it has no pre-training, and so no cost to plot
    points = report.points({"encoders": encoders}, "flops_per_step", 1e9)
    html_report.draw_against_cost(axes, points, "GFLOP a step", "TNEWS accuracy")


def draw_serving(axes: Any) -> None:
    """Each contender's accuracy, with its standard error, against its time for one row."""
    results = files.read_json(_RESULTS / "serving-bert.json")
    points = {}
    for name, timings in results["rows"]["1"].items():
        accuracy = results["rows"]["32"][name]["accuracy"]
        standard_error = (accuracy * (1 - accuracy) / results["scored"]) ** 0.5
        points[name] = (1000 * statistics.median(timings["seconds"]), accuracy, standard_error)
    html_report.draw_against_cost(axes, points, "ms for one row", "SST-2 accuracy")
    axes.set_xlim(left=0)


def draw_labelling(axes: Any) -> None:
    curves = mean_curves(files.read_json(_RESULTS / "labelling.json"))
    for number, ((case, way), curve) in enumerate(curves.items()):
        style = "-" if way == "suggested" else "--"
        axes.plot(curve.keys(), curve.values(), style, color=f"C{number // 2}", marker=".", label=f"{case}, {way}")
    axes.set(xlabel="labels for each class", ylabel="accuracy, %")
    axes.legend(frameon=False)


if __name__ == "__main__":
    files.write_text(_RESULTS / "nine-encoders.svg", html_report.svg(draw_encoders, "README", 4))
    files.write_text(_RESULTS / "serving-bert.svg", html_report.svg(draw_serving, "serving", 4))
    files.write_text(_RESULTS / "labelling.svg", html_report.svg(draw_labelling, "labelling", 3.5))
