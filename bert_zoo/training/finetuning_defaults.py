"""The learning rate and the length of a fine-tuning run, where no flag gives them.

docs/results.md has the measurements behind the constants.
"""

import math

from bert_zoo.training import lengths

# Google's recipe, which tasks keep so that their scores can be compared with published ones.
GOOGLE_RATE = 5e-5
GOOGLE_EPOCHS = 3.0

_GOOGLE_WIDTH = 768
_ENOUGH_STEPS = 1000
_MOST_EPOCHS = 60
_FEWEST_LAYERS_TO_COLLAPSE = 6


def rate_for(width: int) -> float:
    """BERT-base's learning rate, and more for a narrower model, which would hardly learn at that."""
    return GOOGLE_RATE * _GOOGLE_WIDTH / width


def may_collapse(layers: int, steps: float) -> bool:
    """Whether a rate above Google's risks a model that gives every text the same answer.

    Google's Adam has no bias correction, so its first updates are up to six times as large as the rate says. A short
    run reaches its peak rate while that still holds, and a deep model may never recover.
    """
    return layers >= _FEWEST_LAYERS_TO_COLLAPSE and steps < _ENOUGH_STEPS


def epochs_for(rows: int, batch_size: int, mean_length: float = 0) -> float:
    """Google's three passes, and more over a file so small that three would be only a few steps.

    A step's time grows with up to the square of its rows' `mean_length`, so long rows get as many fewer steps.
    """
    usual_rows = rows * max(1, mean_length / lengths.USUAL) ** 2
    epochs_for_enough_steps = math.ceil(_ENOUGH_STEPS * batch_size / usual_rows)
    return max(GOOGLE_EPOCHS, min(_MOST_EPOCHS, epochs_for_enough_steps))
