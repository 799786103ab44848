"""How a first prompt and a sentence encoder label a pool together, for `combined` and `cotraining`.

The two make different mistakes, so together they are more often right than either alone.
"""

from collections.abc import Sequence

import numpy as np

from bert_zoo import kinds
from bert_zoo.formatting import batching
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inputs.examples import Example
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import defaults
from sflm_tf.data import Data
from sflm_tf.linear_head import discriminant, tuning_trial
from sflm_tf.methods.base import Method
from sflm_tf.prompts import quick_prompt
from sflm_tf.settings import TrainSettings

_MOST_POOL_ROWS = 1000
_PASSES = 2
_PROMPTS_SAY_BESIDE_A_TUNED_ENCODER = 0.5  # as that encoder is then the better of the two


def pool(settings: TrainSettings, data: Data) -> Sequence[Example]:
    """The part of the pool that is labelled."""
    return data.pool_sample(defaults.affordable(_MOST_POOL_ROWS, settings.row_cost))


def passes(settings: TrainSettings) -> int:
    """How often the model that is kept reads those rows."""
    return defaults.affordable(_PASSES, settings.row_cost)


def open_helper(method: Method, model: str, settings: TrainSettings, data: Data) -> StartingPoint:
    """Opens a model that is not kept, as `method` would. It reads as much of a text as `--model` does, if it can."""
    _, start = method.start(settings.for_helper(model), data)
    return start.with_card(max_length=min(settings.max_length or 0, start.card.encoder.max_position_embeddings))


def first_prompt_steps(settings: TrainSettings, data: Data) -> int:
    return defaults.affordable(quick_prompt.steps_for(data), settings.row_cost)


def first_prompt_logits(
    settings: TrainSettings, data: Data, start: StartingPoint, rows: Sequence[Example]
) -> np.ndarray:
    """What a prompt that has learned from the labelled rows alone makes of the pool's `rows`, [rows, classes]."""
    assert start.card.max_length is not None
    answer = quick_prompt.train("A first prompt", settings, data, start, first_prompt_steps(settings, data))
    formatter = kinds.of(start.card).formatter(start.card.max_length)
    return answer(batching.encode(formatter, rows, "The pool"), BATCH_SIZE)


def classes(sentences: tuning_trial.Learned, prompt_logits: np.ndarray) -> np.ndarray:
    """Each pool row's class [rows], from the sentence encoder and from a prompt's logits [rows, classes]."""
    say = _PROMPTS_SAY_BESIDE_A_TUNED_ENCODER if sentences.is_tuned else 1
    return discriminant.joint_pool_classes(sentences.problem, prompt_logits, say)
