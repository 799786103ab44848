"""Each class's share of the pool, which self-training steers its pseudo-labels towards."""

import numpy as np

from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError, some
from bert_zoo.formatting.template import Formatter
from sflm_tf import defaults
from sflm_tf.data import Data
from sflm_tf.linear_head import discriminant, vectors
from sflm_tf.prompts import choose as prompt_choice
from sflm_tf.settings import TrainSettings

_ROWS_TO_ESTIMATE_ON = 300


def equal(data: Data) -> np.ndarray:
    return np.full(len(data.class_names), 1 / len(data.class_names))


def known(settings: TrainSettings, data: Data) -> np.ndarray | None:
    """The shares that the flags give, in class order. None if they are to be estimated."""
    if not settings.prior:
        return None if settings.estimate_prior else equal(data)
    names = data.class_names
    priors = np.array(prompt_choice.in_class_order(settings.prior, names, "--prior"))
    if priors.min() <= 0:
        raise UserError(f"--prior: the share of the class '{names[priors.argmin()]}' must be above 0.")
    if not settings.alignment:
        raise UserError("--prior is what alignment steers towards, so it contradicts --noalignment.")
    return priors / priors.sum()


def estimated(backbone: Backbone, formatter: Formatter, data: Data) -> np.ndarray:
    """The shares that a linear head finds in a sample of the pool, from the untrained prompt's states."""
    if not data.labels or len(data.pool) < defaults.FEWEST_POOL_ROWS:
        return equal(data)
    priors = discriminant.pool_priors(
        vectors.at_mask(backbone, formatter, data, data.pool_sample(_ROWS_TO_ESTIMATE_ON))
    )
    if np.ptp(priors):
        described = [f"{name} {share:.0%}" for name, share in zip(data.labels, priors, strict=True)]
        log.info("The pool's classes look uneven: %s. If you know their shares, give --prior.", some(described))
    return priors
