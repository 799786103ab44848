"""Builds every encoder of a comparison before any is trained, measures it, and works out its budget of steps."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.runs import output_folder
from bert_zoo.settings.commands import CompareSettings
from bert_zoo.training import run as training_run
from bert_zoo.workflows.compare import costs, entrants
from bert_zoo.workflows.compare.entrants import Entrant
from bert_zoo.workflows.compare.folder import Record
from bert_zoo.workflows.compare.trial import Trial

_DEFAULT_MAX_LENGTH = 128
_COST_OF_BUDGET = {"flops": "flops_per_step", "time": "seconds_per_step"}


class Measured(NamedTuple):
    """An entrant at its final size."""

    entrant: Entrant
    record: Record  # its costs, its `steps` of pre-training, and the identity of its `start`


def measure(trial: Trial, listed: Sequence[Entrant], known: Mapping[str, Record], output: Path) -> list[Measured]:
    """Checks each entrant, and measures those that are new to the comparison. It writes nothing.

    Args:
        trial: The comparison's settings and rows.
        listed: The entrants, with the baseline first.
        known: The records of the encoders that an earlier command measured, by name.
        output: The comparison's folder.

    Returns:
        The entrants in the same order, and after them the control if there is one.
    """
    lineup: list[Measured] = []
    for entrant in listed:
        baseline = lineup[0].record if lineup else None
        lineup.append(_measure_one(trial, entrant, known.get(entrant.name), baseline, output))
        training_run.free_memory()
    if trial.settings.control:
        entrant, record = lineup[0]
        control = dataclasses.replace(entrant, name=f"{entrant.name}, no pre-training")
        lineup.append(Measured(control, record | {"steps": 0}))
    return lineup


def _measure_one(
    trial: Trial, entrant: Entrant, earlier: Record | None, baseline: Record | None, output: Path
) -> Measured:
    settings = trial.settings
    unused_folder = output / "models" / ".never_written"
    training = trial.first_stage(entrant, 0, settings.steps, unused_folder)
    if settings.parameters:
        entrant = entrants.matched(entrant, training.card.encoder, settings.parameters)
        training = trial.first_stage(entrant, 0, settings.steps, unused_folder)
    start = training.output.record["identity"]
    if earlier is not None:
        changes = output_folder.changes(earlier["start"], start)
        if changes:
            raise UserError(
                f"{settings.output}: it holds another {entrant.name} ({some(changes, 4)}). "
                "Choose another --output, or pass --overwrite."
            )
        return Measured(entrant, earlier)
    log.info("Measuring %s.", entrant.name)
    max_length = min(settings.max_length or _DEFAULT_MAX_LENGTH, training.card.encoder.max_position_embeddings)
    measured = costs.measure(training, trial.dev.examples, max_length)
    steps = _pretraining_steps(settings, measured, baseline or measured)
    return Measured(entrant, {"steps": steps, **measured, "start": start})


def _pretraining_steps(settings: CompareSettings, encoder_costs: Record, baseline_costs: Record) -> int:
    """As many steps as use up the budget that the baseline's `--steps` set."""
    if not settings.data:
        return 0
    if settings.budget == "steps":
        return settings.steps
    cost = _COST_OF_BUDGET[settings.budget]
    return round(settings.steps * (baseline_costs[cost] / encoder_costs[cost]))
