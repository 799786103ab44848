"""Builds every encoder of a comparison before any is trained, measures it, and works out its budget of steps."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.runs.record import changes
from bert_zoo.runs.study import Result
from bert_zoo.settings import defaults
from bert_zoo.settings.commands import CompareSettings
from bert_zoo.training import run as training_run
from bert_zoo.workflows.compare import costs, entrants
from bert_zoo.workflows.compare.entrants import Entrant
from bert_zoo.workflows.compare.trial import Trial

_COST_OF_BUDGET = {"flops": "flops_per_step", "time": "seconds_per_step"}


class Measured(NamedTuple):
    """An entrant at its final size."""

    entrant: Entrant
    record: Result  # its costs, its `steps` of pre-training, any `learning_rate`, and the fingerprints of its `start`


def measure(trial: Trial, listed: Sequence[Entrant], known: Mapping[str, Result]) -> list[Measured]:
    """Checks each entrant, and measures those that are new to the comparison. It writes nothing.

    Args:
        trial: The comparison's settings and rows.
        listed: The entrants, with the baseline first.
        known: The records of the encoders that an earlier command measured, by name.

    Returns:
        The entrants in the same order, and after them the control if there is one.
    """
    lineup: list[Measured] = []
    for entrant in listed:
        baseline = lineup[0].record if lineup else None
        lineup.append(_measure_one(trial, entrant, known.get(entrant.name), baseline))
        training_run.free_memory()
    if trial.settings.control:
        entrant, record = lineup[0]
        control = dataclasses.replace(entrant, name=f"{entrant.name}, no pre-training")
        lineup.append(Measured(control, record | {"steps": 0}))
    return lineup


def _measure_one(trial: Trial, entrant: Entrant, earlier: Result | None, baseline: Result | None) -> Measured:
    settings = trial.settings
    training = trial.build_first_stage(entrant, settings.steps)
    if settings.parameters:
        entrant = entrants.matched(entrant, training.card.encoder, settings.parameters)
        training = trial.build_first_stage(entrant, settings.steps)
    start = json.loads(json.dumps(training.fingerprints))
    if earlier is not None:
        changed = changes(earlier["start"], start)
        if changed:
            raise UserError(
                f"{settings.output}: it holds another {entrant.name} ({some(changed, 4)}). "
                "Choose another --output, or pass --overwrite."
            )
        return Measured(dataclasses.replace(entrant, learning_rate=earlier.get("learning_rate")), earlier)
    log.info("Measuring %s.", entrant.name)
    max_length = min(settings.max_length or defaults.USUAL_LENGTH, training.card.encoder.max_position_embeddings)
    measured = costs.measure(training, trial.dev.examples, max_length)
    steps = _pretraining_steps(settings, measured, baseline or measured)
    record = {"steps": steps, **measured, "start": start}
    if entrant.model:
        given_rate = settings.finetune_learning_rate or settings.learning_rate
        record["learning_rate"] = given_rate or trial.rate_that_suits(training.card.encoder)
    return Measured(dataclasses.replace(entrant, learning_rate=record.get("learning_rate")), record)


def _pretraining_steps(settings: CompareSettings, encoder_costs: Result, baseline_costs: Result) -> int:
    """As many steps as use up the budget that the baseline's `--steps` set."""
    if not settings.data:
        return 0
    if settings.budget == "steps":
        return settings.steps
    cost = _COST_OF_BUDGET[settings.budget]
    return round(settings.steps * (baseline_costs[cost] / encoder_costs[cost]))
