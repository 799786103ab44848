"""Scores the answers that `replay` wrote, and writes a file for each study.

    python -m tools.accelerator.report --bundle=runs/bundle --answers=runs/answers --output=docs/results

Runs are added to a file that is there. A comparison of encoders is written anew, since its test needs every answer.
"""

import collections
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from bert_zoo.fileio import files
from bert_zoo.metrics import classification, regression
from bert_zoo.workflows.compare import significance, summary
from tools.accelerator import scored_rows, studies
from tools.accelerator.bundle import Bundle

_BUNDLE = flags.DEFINE_string("bundle", None, "The folder that `record` wrote.", required=True)
_ANSWERS = flags.DEFINE_string("answers", None, "The folder that `replay` wrote.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The folder for the files gpu-STUDY.json.", required=True)

Record = dict[str, Any]

_COMPARISONS = ("from_bert", "from_scratch")


def scores(run: Mapping[str, Any], answers: Sequence[float]) -> dict[str, dict[str, float]]:
    """A run's scores, by split. Its `answers` are those of each split's rows in turn, and then those of filler."""
    if "targets" not in run:
        total, count = np.reshape(answers, (-1, 2)).sum(axis=0)
        return {"held_out": {"masked_lm_loss": round(total / count, 4)}}
    by_split, start = {}, 0
    for split, targets in run["targets"].items():
        given, start = np.array(answers[start : start + len(targets)]), start + len(targets)
        if split == scored_rows.CHOOSING:
            continue
        if "pearson" in run["metrics"]:  # a correlation needs no scale, and these answers are standardised
            found = regression.scores(given, np.array(targets))
        else:
            one_hot = np.eye(max(*targets, *given) + 1)[given]
            found = classification.class_scores(one_hot, np.array(targets), run["metrics"])
        kept = (*run["metrics"], "accuracy", "majority_accuracy")
        by_split[split] = {name: round(found[name], 4) for name in kept if name in found} | {"rows": len(targets)}
    return by_split


def chosen(run: Mapping[str, Any], result: Mapping[str, Any]) -> Record:
    """The `chosen_step` and its `chosen_scores`, if the run chose one."""
    if "chosen_answers" not in result:
        return {}
    step = run["chooses_every"] * (1 + int(np.argmax(result["dev_accuracies"])))
    return {"chosen_step": step, "chosen_scores": scores(run, result["chosen_answers"])}


def _finished(bundle: Bundle, answers: Path) -> Iterator[tuple[Record, Record]]:
    """Each run that has answers: what was recorded, and what came of it."""
    for path in sorted(answers.glob("*.json")):
        recorded = {run["name"]: run for run in bundle.read_job(path.stem)["runs"]}
        yield from ((recorded[result["name"]], result) for result in json.loads(path.read_text()))


def _listed(run: Record, result: Record) -> Record:
    study, *case, _ = run["name"].split(".")
    losses = {"losses": [round(loss, 3) for loss in result["losses"]]} if "losses" in result else {}
    about = {"study": study, "case": ".".join(case), "seed": run["seed"], "steps": result["steps"], **run["settings"]}
    return about | {"scores": scores(run, result["answers"])} | chosen(run, result) | losses


def _accuracies(run: Record, answers: Sequence[int]) -> Record:
    """The `score`, and the scores with each group of rows `left_out`."""
    (targets,) = run["targets"].values()
    is_right = np.equal(answers[: len(targets)], targets)
    return {
        "score": is_right.mean(),
        "left_out": significance.left_out(lambda rows: is_right[rows].mean(), len(targets)),
    }


def _comparison(finished: Sequence[tuple[Record, Record]]) -> Record:
    """The `encoders` of a comparison's results.json, with `compare`'s own test."""
    encoders: dict[str, Record] = {name: {} for name in (*studies.ENCODERS, studies.CONTROL)}
    runs = []
    for run, result in finished:
        _, encoder, stage, _ = run["name"].split(".")
        encoders[encoder]["parameters"] = run["parameters"]
        if run.get("flops_per_step"):
            encoders[encoder]["flops_per_step"] = run["flops_per_step"]
        if stage == "tnews":
            runs.append({"encoder": encoder, "seed": run["seed"], **_accuracies(run, result["answers"])})
    return summary.summarise({name: costs for name, costs in encoders.items() if costs}, runs, "origin")


def added_to(earlier: Record, results: Record) -> Record:
    """A study's results together with its `earlier` ones. A run that was repeated counts as it came out last."""
    latest = {(run["case"], run["seed"]): run for each in (earlier, results) for run in each["runs"]}
    devices = sorted({*earlier["devices"], *results["devices"]})
    return {"devices": devices, "runs": [latest[key] for key in sorted(latest)]}


def main(_: Sequence[str]) -> None:
    bundle, answers = Bundle(Path(_BUNDLE.value)), Path(_ANSWERS.value)
    by_study = collections.defaultdict(list)
    for run, result in _finished(bundle, answers):
        by_study[run["name"].split(".")[0]].append((run, result))
    for study, finished in by_study.items():
        path = Path(_OUTPUT.value) / f"gpu-{study.replace('_', '-')}.json"
        results: Record = {"devices": sorted({result["device"] for _, result in finished})}
        if study in _COMPARISONS:
            results["encoders"] = _comparison(finished)
        results["runs"] = [_listed(*each) for each in finished]
        if path.exists() and study not in _COMPARISONS:
            results = added_to(files.read_json(path), results)
        files.write_json(path, results)


if __name__ == "__main__":
    app.run(main)
