"""The learning rate of a run for which no flag or recipe gives one. docs/results.md has the evidence."""

import dataclasses

from sflm_tf.settings import TrainSettings

_USUAL = 4e-5
# With only two classes to tell apart, self-training a whole model at the usual rate costs accuracy.
_GENTLE = 2e-5


def settle(settings: TrainSettings, class_count: int, block_count: int) -> TrainSettings:
    """Fills in `learning_rate` if it is not set.

    Args:
        settings: The run's settings, with the method and `train_layers` settled.
        class_count: How many classes the rows have, or 0 if their labels are scores.
        block_count: How many blocks the model has.
    """
    if settings.learning_rate is not None:
        return settings
    trains_whole_model = not 0 < settings.train_layers < block_count
    is_gentle = settings.method == "sflm" and class_count == 2 and trains_whole_model
    return dataclasses.replace(settings, learning_rate=_GENTLE if is_gentle else _USUAL)
