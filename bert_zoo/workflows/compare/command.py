"""`compare`: trains several encoders or models in the same way over several seeds, and tests which of them differ."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.runs import output_folder, study
from bert_zoo.runs.record import resume
from bert_zoo.runs.study import Result
from bert_zoo.settings.commands import CompareSettings
from bert_zoo.training import acceleration
from bert_zoo.training import run as training_run
from bert_zoo.workflows.compare import entrants, folder, lineup, rate_search, report, summary
from bert_zoo.workflows.compare.entrants import Entrant
from bert_zoo.workflows.compare.rate_search import RateSearch
from bert_zoo.workflows.compare.trial import Trial

_COMMAND = "compare"
_SHOWN_IN_REPORT = (
    *("task", "train", "dev", "data", "model", "set", "set_for", "budget", "steps", "warmup_steps", "batch_size"),
    *("learning_rate", "epochs", "finetune_batch_size", "finetune_learning_rate", "max_length", "precision"),
    *("parameters", "models"),
)


class _PlannedRun(NamedTuple):
    entrant: Entrant
    seed: int


@acceleration.as_study()
def run(settings: CompareSettings) -> dict[str, Any]:
    settings = resume(settings, _COMMAND)
    share = _parse_share(settings.share)
    _check(settings)
    listed = entrants.listed(settings)
    trial = rate_search.resolve(Trial(settings))
    search = RateSearch(trial) if trial.settings.rate_factors else None
    output = _claim(trial, baseline=listed[0].name)
    known = folder.read_encoders(output.path) if output.resuming else {}
    measured = lineup.measure(trial, listed, known)
    newcomers = [each for each in measured if each.entrant.name not in known]
    planned = [_PlannedRun(entrant, seed) for seed in dict.fromkeys(settings.seeds) for entrant, _ in measured]
    identity = output.notes.get("identity", output.identity)  # as the folder's first command had it

    with output.held(shared=True):
        output.start(_names_needed(output, planned, newcomers, search), identity=identity)
        for newcomer in newcomers:
            _add_encoder(newcomer, search, output.path)
        records = folder.read_encoders(output.path)
        cells = [_cell(trial, each, records[each.entrant.name], identity) for each in planned[share]]
        for _ in study.run(output.path, cells, settings.keep_models):
            training_run.free_memory()
        results = _gather(trial, planned, identity, output.path)
        study.write(output.path / folder.RESULTS, results)
        results = files.read_json(output.path / folder.RESULTS)  # in plain JSON values, whatever the settings hold
        files.write_text(output.path / folder.REPORT, report.html(results))
    log.info("Wrote %s.", output.path / folder.REPORT)
    return results


def _parse_share(share: str) -> slice:
    """Which of the planned runs are this machine's. `2/3` is every third, from the second on."""
    numbers = re.fullmatch(r"(?P<machine>[0-9]{1,9})/(?P<machines>[0-9]{1,9})", share)
    if not numbers or not 1 <= int(numbers["machine"]) <= int(numbers["machines"]):
        raise UserError("--share must be like 2/3: the second of three.")
    return slice(int(numbers["machine"]) - 1, None, int(numbers["machines"]))


def _check(settings: CompareSettings) -> None:
    if not settings.seeds or not all(0 <= seed < 2**31 for seed in settings.seeds):
        raise UserError("--seeds: give some, from 0 to 2^31.")
    if settings.models:
        _check_beside_models(settings)
    if settings.control and not settings.data:
        raise UserError("--control leaves out pre-training, so it needs --data.")
    if settings.budget != "steps" and not settings.data:
        raise UserError("--budget is that of pre-training, so it needs --data.")
    if settings.parameters and settings.model:
        raise UserError("--model fixes the widths, so --parameters cannot change them.")


def _check_beside_models(settings: CompareSettings) -> None:
    if "encoders" in settings.given and settings.encoders != ("all",):
        raise UserError(
            "--models stands in place of --encoders. To start several encoders from one model, use --model."
        )
    for name in ("model", "vocab", "data", "parameters", "control"):
        if getattr(settings, name):
            raise UserError(f"--{name} goes with --encoders. Each of --models is fine-tuned as it is.")


def _claim(trial: Trial, baseline: str) -> output_folder.Output:
    settings = trial.settings
    rows = {"train_sha256": trial.train.fingerprint(), "dev_sha256": trial.dev.fingerprint()}
    records = [settings.data, *settings.data.split(",")] if settings.data else []
    inputs = [settings.model, *settings.models, settings.vocab, settings.train, settings.dev, *records]
    return output_folder.claim(settings, _COMMAND, {"baseline": baseline, **rows}, inputs)


def _names_needed(
    output: output_folder.Output,
    planned: Sequence[_PlannedRun],
    newcomers: Sequence[lineup.Measured],
    search: RateSearch | None,
) -> list[str]:
    """The files that are still to be written. Those of finished runs may have been copied in, and stay as they are."""
    runs = folder.read_runs(output.path) if output.resuming else []
    finished = {(record["encoder"], record["seed"]) for record in runs}
    names = [folder.RESULTS, folder.REPORT]
    models = []
    for entrant, _ in newcomers:
        names.append(folder.encoder_file(entrant.name))
        if search:
            models += search.models_folders(entrant)
    for entrant, seed in planned:
        if (entrant.name, seed) not in finished:
            names.append(study.result_file(folder.cell_name(entrant.name, seed)))
            models.append(f"{study.MODELS}/{folder.cell_name(entrant.name, seed)}")
    return names + [f"{name}/{stage}/{output_folder.RUN}" for name in models for stage in folder.STAGES]


def _add_encoder(newcomer: lineup.Measured, search: RateSearch | None, output: Path) -> None:
    """Writes an encoder's file, once its rates have been searched, if they are to be."""
    entrant, record = newcomer
    rates = search.run(entrant, record["steps"], output) if search else {}
    study.write(output / folder.encoder_file(entrant.name), {"name": entrant.name, **record, **rates})
    if search:
        search.remove_models(entrant, output)


def _cell(trial: Trial, planned: _PlannedRun, encoder: Result, identity: Mapping[str, Any]) -> study.Cell:
    entrant, seed = planned

    def train_and_score(models: Path) -> Result:
        at_its_rates = trial.with_rates_times(encoder.get("rate_factor", 1.0), entrant)
        outcome = at_its_rates.run(entrant, seed, encoder["steps"], models)
        log.info("%s, seed %d: %s %.4f", entrant.name, seed, trial.metric, outcome["score"])
        return {"encoder": entrant.name, "seed": seed, "start": _start_digest(identity, encoder), **outcome}

    return study.Cell(folder.cell_name(entrant.name, seed), f"{entrant.name}, seed {seed}", train_and_score)


def _start_digest(identity: Mapping[str, Any], encoder: Result) -> str:
    """A hash of all that a run starts from, which gives away a run that was copied in from another comparison."""
    rates = [encoder[name] for name in ("rate_factor", "learning_rate") if name in encoder]
    return files.digest_json([identity, encoder["start"], *rates])[:16]


def _gather(trial: Trial, planned: Sequence[_PlannedRun], identity: Mapping[str, Any], output: Path) -> dict[str, Any]:
    """What results.json holds, from every run in the folder."""
    records, runs = folder.read_encoders(output), folder.read_runs(output)
    for result in runs:
        name = result["encoder"]
        if name not in records or result["start"] != _start_digest(identity, records[name]):
            path = output / study.result_file(folder.cell_name(name, result["seed"]))
            raise UserError(f"{path}: this run had other settings, rows or starting weights. Move it away.")
    encoders = {}
    for name in dict.fromkeys([*(entrant.name for entrant, _ in planned), *records]):
        start = records[name].pop("start")
        encoders[name] = records[name] | {"config": start["encoder"]}
    finished = {(result["encoder"], result["seed"]) for result in runs}
    missing = [f"{entrant.name}, seed {seed}" for entrant, seed in planned if (entrant.name, seed) not in finished]
    return {
        "baseline": identity["baseline"],
        "metric": trial.metric,
        "examples": len(trial.dev.examples),
        "encoders": summary.summarise(encoders, runs, identity["baseline"]),
        "missing": missing,
        "settings": {name: getattr(trial.settings, name) for name in _SHOWN_IN_REPORT},
        "runs": runs,
    }
