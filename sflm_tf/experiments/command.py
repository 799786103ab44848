"""`experiment`: trains and scores every task, method and seed, and reports the results.

Several processes may run the same command at once. Each takes the cells that no other holds a lock on.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.devices import strategy as strategies
from bert_zoo.fileio import files
from bert_zoo.kinds.prompt import sentence_embedder
from bert_zoo.runs import output_folder, record, study
from bert_zoo.store import loading
from bert_zoo.training import acceleration, starting_point
from bert_zoo.training import run as training_run
from sflm_tf.experiments import cell_run, report, results, similarity_bins
from sflm_tf.experiments.plan import Cell, ExperimentPlan
from sflm_tf.settings import ExperimentSettings

_COMMAND = "sflm experiment"
_REPORT = "report.html"


@acceleration.as_study()
def run(settings: ExperimentSettings) -> results.Results:
    strategy = strategies.create(settings, one_process="An experiment")
    settings = record.resume(settings, _COMMAND)
    settings = starting_point.with_casing(settings, settings.model)
    plan = ExperimentPlan(settings)
    loading.open_model(settings.model, settings.lower_case, for_training=True)  # refuses a bad one before any run
    embedder = None
    if settings.bins_model:
        embedder = sentence_embedder(loading.open_model(settings.bins_model, with_pipeline=False))
    inputs = [settings.model, settings.bins_model, settings.similarity_filter]
    output = output_folder.claim(settings, _COMMAND, _fingerprints(plan), inputs)
    earlier = results.read(output.path) if output.resuming else results.empty()
    rows = plan.fingerprints()
    results.check_same_rows(earlier, rows, output.path)
    shown = {name: value for name, value in output.identity.items() if name not in plan.sweep} | {"set": settings.set}

    with output.held(shared=True):
        output.start([results.RESULTS, _REPORT])
        finished = {Cell.of(done).name for done in results.update(output.path, shown, rows)["runs"]}
        cells = [_study_cell(plan, cell, strategy) for cell in plan.cells]
        for _ in study.run(output.path, cells, settings.keep_models, finished):
            results.update(output.path, shown, rows)
            training_run.free_memory()
        stored = results.update(output.path, shown, rows)
        if embedder:
            stored["bins"] = similarity_bins.analyse(plan, stored, embedder)
            files.write_json(output.path / results.RESULTS, stored, compact=True)
        files.write_text(output.path / _REPORT, report.html(stored))
    log.info("Wrote %s.", output.path / _REPORT)
    return stored


def _fingerprints(plan: ExperimentPlan) -> dict[str, Any]:
    """One run may change these, but an experiment may not. More tasks, methods, seeds and swept values may join it."""
    names = [name for name in ("model", "steps", "similarity_filter") if name not in plan.sweep]
    fixed = {name: getattr(plan.settings, name) for name in names} | {"sweep": sorted(plan.sweep)}
    return fixed | {"set": json.dumps(plan.settings.set, sort_keys=True), "grid": json.dumps(plan.grid)}


def _study_cell(plan: ExperimentPlan, cell: Cell, strategy: tf.distribute.Strategy) -> study.Cell:
    def train_and_score(models: Path) -> study.Result:
        return dataclasses.asdict(cell) | cell_run.train_and_score(plan, cell, models, strategy)

    variant = "".join(f", {setting}={value}" for setting, value in cell.variant.items())
    return study.Cell(cell.name, f"{cell.task}, {cell.method}, seed {cell.seed}{variant}", train_and_score)
