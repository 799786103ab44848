"""Chooses a run's precision, and whether XLA compiles its step, where the user has not."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import tensorflow as tf

from bert_zoo.devices import hardware
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.store.stored_model import ModelCard

Settings = TypeVar("Settings", bound=TrainingSettings)

_NARROWEST_FOR_BFLOAT16_ON_A_CPU = 384  # in a narrower encoder, the casts cost more than the products save
_is_in_study = contextvars.ContextVar("is_in_study", default=False)


def settle(settings: Settings, card: ModelCard, strategy: tf.distribute.Strategy, notes: Mapping[str, Any]) -> Settings:
    """Fills in `precision` and `xla` to suit the devices. A run that has begun keeps what it began with.

    Args:
        settings: The command's settings.
        card: The model to be trained.
        strategy: The devices to train on.
        notes: What the run's folder has noted, from `Output.notes`.
    """
    has_begun = "steps" in notes
    if has_begun:  # a run that noted neither is from a release in which the defaults were float32 and no XLA
        precision, xla = notes.get("precision", "float32"), notes.get("xla", False)
    else:
        precision = "bfloat16" if _bfloat16_is_faster(settings, card, strategy) else "float32"
        # A TPU compiles without being asked, and windows give batches of any shape.
        xla = hardware.device_type(strategy) == "GPU" and card.long_text != "windows"
    return dataclasses.replace(
        settings,
        precision=precision if settings.precision == "auto" else settings.precision,
        xla=xla if settings.xla is None else settings.xla,
    )


@contextlib.contextmanager
def as_study() -> Iterator[None]:
    """The runs in this block are compared with each other, so on a CPU `auto` means float32 for all of them.

    Otherwise their precision would differ with each encoder's width, and with the machine that takes each run.
    """
    token = _is_in_study.set(True)
    try:
        yield
    finally:
        _is_in_study.reset(token)


def _bfloat16_is_faster(settings: TrainingSettings, card: ModelCard, strategy: tf.distribute.Strategy) -> bool:
    if hardware.device_type(strategy) != "CPU":
        return hardware.has_bfloat16(strategy)
    if settings.xla or _is_in_study.get():  # the gain comes from oneDNN's kernels, and XLA has its own
        return False
    is_alone = strategy is tf.distribute.get_strategy()  # other workers may have other CPUs
    is_wide = card.encoder.hidden_size >= _NARROWEST_FOR_BFLOAT16_ON_A_CPU
    return is_alone and is_wide and hardware.cpu_has_bfloat16()


def as_notes(settings: TrainingSettings) -> dict[str, Any]:
    """What a run's folder must note for `settle` to make the same choices when the run resumes."""
    return {"precision": settings.precision, "xla": bool(settings.xla)}
