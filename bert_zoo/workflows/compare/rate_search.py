"""Gives every encoder the same search for the learning rates that suit it."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bert_zoo.console import log
from bert_zoo.errors import Diverged, UserError
from bert_zoo.fileio import files
from bert_zoo.runs.study import Result
from bert_zoo.settings import defaults
from bert_zoo.settings.resumable import Default
from bert_zoo.training import run as training_run
from bert_zoo.workflows.compare import folder, significance
from bert_zoo.workflows.compare.entrants import Entrant
from bert_zoo.workflows.compare.trial import Trial


def resolve(trial: Trial) -> Trial:
    """The trial with its learning rate, and with the factors to search, which may be none.

    With `--models` the rate stays open unless one is given, as each model then gets its own.
    """
    settings = trial.settings
    if settings.rate_factors:
        settings = dataclasses.replace(settings, rate_factors=tuple(sorted(set(settings.rate_factors))))
        settings = settings.with_defaults(search_rates=Default(True))
    elif settings.is_open("rate_factors"):
        searches = defaults.search_rates(settings.learning_rate, settings.finetune_learning_rate)
        settings = settings.with_defaults(search_rates=searches)
        can_hold_out = bool(settings.search_rates) and trial.hold_out(trial.train)[1] is not None
        settings = settings.with_defaults(rate_factors=defaults.rate_factors(bool(settings.search_rates), can_hold_out))
    if not settings.models:
        settings = settings.with_defaults(learning_rate=Default(defaults.COMPARE_RATE, "in Google's recipe"))
    return trial.with_settings(settings)


class RateSearch:
    """Short runs at several rates, scored on held-out training rows. The comparison's dev rows play no part.

    A short run mostly shows how soon learning sets in, and so can favour a rate that harms a full run. So a factor
    replaces the given rates only if it also beats them in runs of full length.

    Args:
        trial: The comparison's rows and settings.

    Attributes:
        factors: The multiples of the learning rates to try, smallest first.
    """

    def __init__(self, trial: Trial) -> None:
        self._settings = trial.settings
        self.factors = trial.settings.rate_factors or ()
        train, held_out = trial.hold_out(trial.train)
        if held_out is None:
            raise UserError(f"{train.path}: too few rows to hold some out for --rate_factors. Leave that flag out.")
        self._trial, self._rows = trial, (train, held_out)
        self._confirms = trial.settings.search_confirms and trial.settings.search_length < 1

    def models_folders(self, entrant: Entrant) -> list[str]:
        """Where an entrant's tries may train, relative to the comparison's folder."""
        lengths = (False, True) if self._confirms else (False,)
        return [folder.search_folder(entrant.name, factor, in_full) for factor in self.factors for in_full in lengths]

    def run(self, entrant: Entrant, steps: int, output: Path) -> Result:
        """Tries each factor. A search that was stopped resumes, as its models stay until `remove_models`.

        Args:
            entrant: The encoder.
            steps: Its steps of pre-training in a full run.
            output: The comparison's folder.

        Returns:
            The chosen `rate_factor`, and as `rate_search` each factor's `score`, which is None if its run diverged.
            A factor that was also run in full has a `full_score` too.
        """
        tries = {factor: self._try(entrant, factor, steps, output) for factor in self.factors}
        listed = {factor: {"factor": factor, "score": _score(each)} for factor, each in tries.items()}
        scores = {factor: each["score"] for factor, each in tries.items() if each}
        if not scores:
            raise UserError(f"{entrant.name} diverged at every rate. Lower --learning_rate or --rate_factors.")
        best, usual = _best_factor(scores), min(scores, key=_doublings)
        if best != usual and self._confirms:
            in_full = {factor: self._try(entrant, factor, steps, output, in_full=True) for factor in (best, usual)}
            for factor, each in in_full.items():
                listed[factor]["full_score"] = _score(each)
            if not _is_clearly_better(in_full[best], in_full[usual]):
                best = usual
        log.info("%s takes %g times the rates.", entrant.name, best)
        if len(self.factors) > 1 and best in (self.factors[0], self.factors[-1]):
            log.warning(
                "%g is at an end of the search, so %s may do better with wider --rate_factors.", best, entrant.name
            )
        return {"rate_factor": best, "rate_search": list(listed.values())}

    def remove_models(self, entrant: Entrant, output: Path) -> None:
        for name in self.models_folders(entrant):
            files.remove(output / name)

    def _try(self, entrant: Entrant, factor: float, steps: int, output: Path, in_full: bool = False) -> Result | None:
        """The result of one run, or None if it diverges. `steps` are those of a full run."""
        log.info("Trying %s at %g times the rates%s.", entrant.name, factor, ", in a full run" if in_full else "")
        share = 1.0 if in_full else self._settings.search_length
        trial = self._trial.shortened(share, *self._rows).with_rates_times(factor, entrant)
        models = output / folder.search_folder(entrant.name, factor, in_full)
        try:
            result = trial.run(entrant, self._settings.seed, math.ceil(steps * share), models)
        except Diverged:
            log.info("%s diverged at that rate.", entrant.name)
            result = None
        training_run.free_memory()
        return result


def _score(result: Result | None) -> float | None:
    return result["score"] if result else None


def _is_clearly_better(result: Result | None, rival: Result | None) -> bool:
    """Whether a run leads by more than the standard error that the sample of rows gives the gap."""
    if result is None or rival is None:
        return result is not None
    score_gaps, jackknife_gaps = (np.subtract([result[key]], [rival[key]]) for key in ("score", "left_out"))
    gap = significance.estimate(score_gaps, jackknife_gaps)
    return bool(gap.mean > np.sqrt(gap.row_variance))


def _doublings(factor: float) -> float:
    """How far a factor is from 1, which means the rates as given."""
    return abs(math.log2(factor))


def _best_factor(scores: Mapping[float, float]) -> float:
    """The factor with the highest score. Of equal ones, it is the nearest to 1."""
    return max(scores, key=lambda factor: (scores[factor], -_doublings(factor)))
