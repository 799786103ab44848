"""Gives every encoder the same short search for the learning rates that suit it."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path

from bert_zoo.console import log
from bert_zoo.errors import Diverged, UserError
from bert_zoo.fileio import files
from bert_zoo.runs.study import Result
from bert_zoo.settings import defaults
from bert_zoo.settings.resumable import Default
from bert_zoo.training import run as training_run
from bert_zoo.workflows.compare import folder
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
        self._short_trial = trial.shortened(trial.settings.search_length, train, held_out)

    def models_folders(self, entrant: Entrant) -> list[str]:
        """Where an entrant's short runs train, relative to the comparison's folder."""
        return [folder.search_folder(entrant.name, factor) for factor in self.factors]

    def run(self, entrant: Entrant, steps: int, output: Path) -> Result:
        """Tries each factor. A search that was stopped resumes, as its models stay until `remove_models`.

        Args:
            entrant: The encoder.
            steps: Its steps of pre-training in a full run.
            output: The comparison's folder.

        Returns:
            The chosen `rate_factor`, and as `rate_search` each factor's score, which is None if its run diverged.
        """
        short_steps = math.ceil(steps * self._settings.search_length)
        scores = {factor: self._score(entrant, factor, short_steps, output) for factor in self.factors}
        finished = {factor: score for factor, score in scores.items() if score is not None}
        if not finished:
            raise UserError(f"{entrant.name} diverged at every rate. Lower --learning_rate or --rate_factors.")
        best = _best_factor(finished)
        log.info("%s takes %g times the rates.", entrant.name, best)
        if len(self.factors) > 1 and best in (self.factors[0], self.factors[-1]):
            log.warning(
                "%g is at an end of the search, so %s may do better with wider --rate_factors.", best, entrant.name
            )
        return {
            "rate_factor": best,
            "rate_search": [{"factor": factor, "score": score} for factor, score in scores.items()],
        }

    def remove_models(self, entrant: Entrant, output: Path) -> None:
        for name in self.models_folders(entrant):
            files.remove(output / name)

    def _score(self, entrant: Entrant, factor: float, steps: int, output: Path) -> float | None:
        log.info("Trying %s at %g times the rates.", entrant.name, factor)
        trial = self._short_trial.with_rates_times(factor, entrant)
        models = output / folder.search_folder(entrant.name, factor)
        try:
            score = trial.run(entrant, self._settings.seed, steps, models)["score"]
        except Diverged:
            log.info("%s diverged at that rate.", entrant.name)
            score = None
        training_run.free_memory()
        return score


def _best_factor(scores: Mapping[float, float]) -> float:
    """The factor with the highest score. Of equal ones, it is the nearest to 1, which means the rates as given."""
    return max(scores, key=lambda factor: (scores[factor], -abs(math.log(factor))))
