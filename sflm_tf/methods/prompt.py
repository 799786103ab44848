"""`--method=lmbff`, a prompt that learns from the labelled rows, and `sflm`, which also self-trains on a pool."""

from typing import ClassVar

import numpy as np

from bert_zoo.settings.resumable import Default
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training import lengths
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import defaults
from sflm_tf.data import Data
from sflm_tf.methods.base import OneJob
from sflm_tf.prompts import choose
from sflm_tf.prompts.start import with_prompt
from sflm_tf.self_training.prompt_job import PromptJob
from sflm_tf.settings import SELF_TRAINING, TrainSettings

_PROMPT_TOKENS = 16  # room for a template's own words


class LmBff(OneJob):
    name = "lmbff"
    job_class = PromptJob
    can_be_zero_shot = True
    idle_flags: ClassVar[tuple[str, ...]] = (*SELF_TRAINING, "mu")

    def _lengths(self, settings: TrainSettings, data: Data, card: ModelCard) -> tuple[int, np.ndarray]:
        if choose.uses_demonstrations(settings, data):  # they fill whatever length there is
            return defaults.LENGTH_WITH_DEMONSTRATIONS, lengths.UNMEASURED
        least, row_lengths = super()._lengths(settings, data, card)
        return least, row_lengths + _PROMPT_TOKENS * row_lengths.any()

    def _with_head(
        self, settings: TrainSettings, data: Data, start: StartingPoint
    ) -> tuple[TrainSettings, StartingPoint]:
        return with_prompt(settings, data, start)


class Sflm(LmBff):
    name = "sflm"
    needs_pool = True
    self_trains = True
    idle_flags = ()

    def uses_pool(self, settings: TrainSettings) -> bool:
        return settings.steps != 0 and settings.mu > 0 and settings.self_training_weight + settings.masked_lm_weight > 0

    def _with_steps(self, settings: TrainSettings, data: Data) -> TrainSettings:
        settings = super()._with_steps(settings, data)
        return settings.with_defaults(supervised_steps=Default(int(settings.supervised_share * (settings.steps or 0))))
