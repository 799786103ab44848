"""Resolves a run's precision, its micro-batches, and whether XLA compiles its step."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import TypeVar

import tensorflow as tf

from bert_zoo.devices import hardware
from bert_zoo.errors import UserError
from bert_zoo.settings import defaults
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.training import lengths
from bert_zoo.training.starting_point import StartingPoint

Settings = TypeVar("Settings", bound=TrainingSettings)

_is_in_study = contextvars.ContextVar("is_in_study", default=False)


def resolve(
    settings: Settings, start: StartingPoint, strategy: tf.distribute.Strategy, inputs_a_row: int = 1
) -> Settings:
    """Fills in `precision`, `xla` and `accumulation`, to suit the model, its rows and the devices.

    Args:
        settings: The run's settings.
        start: The model, and the lengths of its inputs.
        strategy: The devices to train on.
        inputs_a_row: How many inputs of such a length a row becomes, as a question does one for each choice.
    """
    device, has_fixed_shapes = hardware.device_type(strategy), start.card.long_text != "windows"
    if settings.static_shapes and not has_fixed_shapes:
        raise UserError("--long_text=windows gives batches of any shape, so it runs neither with --xla nor on a TPU.")
    rows_a_replica = settings.batch_size // strategy.num_replicas_in_sync
    return settings.with_defaults(
        precision=defaults.precision(device, _can_use_bfloat16(settings, strategy), start.card.encoder.hidden_size),
        xla=defaults.xla(device, has_fixed_shapes),
        accumulation=defaults.accumulation(inputs_a_row * lengths.longest(start.row_lengths), rows_a_replica),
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


def _can_use_bfloat16(settings: TrainingSettings, strategy: tf.distribute.Strategy) -> bool:
    if hardware.device_type(strategy) != "CPU":
        return hardware.has_bfloat16(strategy)
    if settings.xla or _is_in_study.get():  # the gain comes from oneDNN's kernels, and XLA has its own
        return False
    is_alone = strategy is tf.distribute.get_strategy()  # other workers may have other CPUs
    return is_alone and hardware.cpu_has_bfloat16()
