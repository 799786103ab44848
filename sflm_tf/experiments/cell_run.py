"""Trains one cell of an experiment at every point of its grid, and scores the point that is best on dev."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.fileio import files
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.metrics import classification
from bert_zoo.runs import record
from bert_zoo.training import checkpoints, metrics_log
from sflm_tf import job, training
from sflm_tf.experiments import results
from sflm_tf.experiments.plan import Cell, ExperimentPlan

_DEV_SCORES = "dev_scores.json"  # those of the points that are done, from which a stopped cell goes on


def train_and_score(plan: ExperimentPlan, cell: Cell, folder: Path, strategy: tf.distribute.Strategy) -> dict[str, Any]:
    """What results.json stores of a cell's run. Grid point n trains in `folder`/n, and only the best is kept there."""
    started = time.monotonic()
    points = plan.grid_points(cell)
    dev_scores: list[float] = []
    if (folder / _DEV_SCORES).is_file():
        dev_scores = files.read_json(folder / _DEV_SCORES)["scores"]
    model = None
    for number in range(len(dev_scores), len(points)):
        settings = record.resume(plan.run_settings(cell, points[number], str(folder / str(number))), job.COMMAND)
        data = plan.data(cell, settings)
        assert data.dev is not None
        training.train_on(settings, data, strategy)
        model = LoadedModel(settings.output)
        dev_scores.append(model.predictor.evaluator(data.dev, data.metrics)()[data.metrics[0]])
        files.write_json(folder / _DEV_SCORES, {"scores": dev_scores})
        files.remove(folder / str(number) / checkpoints.FOLDER)
        for earlier in range(number + 1):
            if earlier != np.argmax(dev_scores):
                files.remove(folder / str(earlier))

    best = int(np.argmax(dev_scores))  # the first, on a tie
    if model is None or best != len(points) - 1:  # the last point's is still loaded
        model = LoadedModel(str(folder / str(best)))
    return {
        "metric": model.card.metrics[0],
        "chosen": points[best],
        "dev_scores": dev_scores,
        **_score(model, plan, cell),
        "training": metrics_log.summary(folder / str(best)),
        "seconds": round(time.monotonic() - started, 1),
    }


def _score(model: LoadedModel, plan: ExperimentPlan, cell: Cell) -> dict[str, Any]:
    """The `scores` on each split. A task with classes also gets the reported rows' `correct` and `recalls`."""
    predictor, metrics = model.predictor, model.card.metrics
    outcome: dict[str, Any] = {"scores": {}}
    for split, rows in plan.rows_to_score(cell).items():
        outputs = predictor.outputs(rows.examples, rows.path)
        scores = predictor.kind.score(outputs, rows, metrics)
        outcome["scores"][split] = {"examples": len(rows.examples)} | scores
        if predictor.kind.has_classes and "correct" not in outcome:
            predicted = outputs["probabilities"].argmax(axis=1)
            classes = classification.per_class(predicted, np.asarray(rows.targets), rows.labels)
            outcome["correct"] = results.pack_correct(predicted == rows.targets)
            outcome["recalls"] = {label: each["recall"] for label, each in classes.items() if each["examples"]}
        log.info("%s on %s: %.4f", metrics[0], split, scores[metrics[0]])
    return outcome
