"""`experiment`: trains and scores every task, method and seed, and reports the results.

Several processes may run the same command at once. Each takes the cells that no other holds a lock on.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import filelock
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.devices import strategy as strategies
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.kinds.prompt import sentence_embedder
from bert_zoo.runs import output_folder
from bert_zoo.store import loading
from bert_zoo.training import acceleration
from bert_zoo.training import run as training_run
from sflm_tf.experiments import cell_run, report, results, similarity_bins
from sflm_tf.experiments.plan import Cell, ExperimentPlan
from sflm_tf.settings import ExperimentSettings, RunSettings

_COMMAND = "sflm experiment"
_REPORT = "report.html"
_MODELS = "models"
# These change no result, so they may differ between the commands that fill one folder.
_FREE_SETTINGS = (
    *("output", "overwrite", "config", "seed", "log_steps", "checkpoint_steps", "strategy", "devices"),
    *("accumulation", "xla", "steps_per_call", "tpu", "tpu_zone", "gcp_project"),
)


@acceleration.as_study()
def run(settings: ExperimentSettings) -> results.Results:
    strategy = strategies.create(settings, one_process="An experiment")
    output = _claim(settings)
    earlier = results.read(output.path) if output.resuming else results.empty()
    if earlier["settings"]:
        if "lower_case" not in earlier["settings"]:  # it is from a release that always took the checkpoint's casing
            earlier["settings"]["lower_case"] = _checkpoints_casing(settings.model)
        if settings.lower_case is None:
            settings = dataclasses.replace(settings, lower_case=earlier["settings"]["lower_case"])
        earlier["settings"].setdefault("estimate_prior", False)  # that release took the classes' shares to be equal
        if settings.estimate_prior is None:
            settings = dataclasses.replace(settings, estimate_prior=earlier["settings"]["estimate_prior"])
    settings = settings.with_defaults(earlier["settings"])
    plan = ExperimentPlan(settings)
    loading.open_model(settings.model, settings.lower_case, with_pipeline=False)  # refuses a bad one before any run
    embedder = None
    if settings.bins_model:
        embedder = sentence_embedder(loading.open_model(settings.bins_model, with_pipeline=False))
    fixed_settings = _fixed_settings(plan)
    fingerprints = {task: plan.fingerprints(task) for task in settings.tasks}
    results.check_can_join(earlier, fixed_settings, fingerprints, output.path)

    with output.held(shared=True):
        output.start([results.RESULTS, _REPORT])
        with results.editing(output.path) as stored:
            stored["settings"] = fixed_settings
            stored["data"] |= fingerprints
        for number, cell in enumerate(plan.cells, 1):
            try:
                _run_unless_done(plan, cell, output.path, strategy, f"Run {number} of {len(plan.cells)}")
            except filelock.Timeout:
                log.info("Run %d of %d is taken by another process.", number, len(plan.cells))
        with results.editing(output.path) as stored:
            if embedder:
                stored["bins"] = similarity_bins.analyse(plan, stored, embedder)
        files.write_text(output.path / _REPORT, report.html(stored))
    log.info("Wrote %s.", output.path / _REPORT)
    return stored


def _checkpoints_casing(model: str) -> bool | None:
    return loading.open_model(model, with_pipeline=False).card.tokenizer.settings().get("lower_case")


def _fixed_settings(plan: ExperimentPlan) -> dict[str, Any]:
    """What every command that fills one folder must share. More tasks, methods, seeds and swept values may join."""
    names = [field.name for field in dataclasses.fields(RunSettings)] + ["score_on", "score_rows"]
    fixed = {name: getattr(plan.settings, name) for name in names if name not in (*_FREE_SETTINGS, *plan.sweep)}
    return fixed | {"grid": json.dumps(plan.grid), "sweep": sorted(plan.sweep)}


def _claim(settings: ExperimentSettings) -> output_folder.Output:
    """An experiment's settings are in its results.json, so a folder that has one is joined, whatever its run.json."""
    inputs = [settings.model, settings.bins_model, settings.similarity_filter]
    if not settings.overwrite and (locate(settings.output) / results.RESULTS).is_file():
        return output_folder.join(settings.output, _COMMAND, inputs)
    return output_folder.claim(settings.output, _COMMAND, {}, settings.overwrite, inputs)


def _run_unless_done(
    plan: ExperimentPlan, cell: Cell, output: Path, strategy: tf.distribute.Strategy, title: str
) -> None:
    """Runs a cell and adds it to the results. Raises `filelock.Timeout` if another process is running it."""
    fields = dataclasses.asdict(cell)
    name = f"{Path(cell.task).stem}-{cell.method}-{cell.seed}-{files.digest_json(fields)[:8]}"
    with results.lock(output / _MODELS / ".locks" / name, blocking=False):
        if results.run_of(results.read(output), cell):
            return
        variant = "".join(f", {setting}={value}" for setting, value in cell.variant.items())
        log.info("%s: %s, %s, seed %d%s.", title, cell.task, cell.method, cell.seed, variant)
        outcome = cell_run.train_and_score(plan, cell, output / _MODELS / name, strategy)
        with results.editing(output) as stored:
            stored["runs"].append(fields | outcome)
        if not plan.settings.keep_models:
            files.remove(output / _MODELS / name)
    training_run.free_memory()
