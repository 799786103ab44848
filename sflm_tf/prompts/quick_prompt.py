"""A prompt that is trained briefly on labelled rows alone, only to answer other rows. It is never saved."""

import dataclasses
import math

import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.inference.runner import Runner
from bert_zoo.training import loop
from bert_zoo.training.optimizer import Schedule
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf.data import Data
from sflm_tf.self_training.batches import Batches
from sflm_tf.self_training.model import ADAM, SFLM, prompt_model
from sflm_tf.settings import TrainSettings

_BATCH_SIZE = 8
_PASSES = 10
_FEWEST_STEPS = 40
_MOST_STEPS = 200


def steps_for(data: Data) -> int:
    return min(_MOST_STEPS, max(_FEWEST_STEPS, math.ceil(_PASSES * len(data.classes()) / _BATCH_SIZE)))


def train(title: str, settings: TrainSettings, data: Data, start: StartingPoint, steps: int) -> Runner:
    """Trains the prompt on one device.

    Args:
        title: Names the progress bar.
        settings: Give the learning rate, the blocks to train, the seed and the precision.
        data: The labelled rows.
        start: The untrained model, with its prompt.
        steps: How many batches to train on.

    Returns:
        What gives its logits [rows, classes] for rows from the formatter of `start`.
    """
    card = start.card
    assert card.max_length is not None
    settings = dataclasses.replace(settings, batch_size=_BATCH_SIZE)
    formatter = kinds.of(card).formatter(card.max_length)
    model = start.build(
        lambda backbone: prompt_model(backbone, card, formatter, settings), settings, tf.distribute.get_strategy()
    )
    assert isinstance(model, SFLM)
    model.backbone.check_length(card.max_length, "--max_length")

    labelled_only = dataclasses.replace(data, pool=(), pseudo_labelled=())
    batches = Batches(settings, labelled_only, formatter, model.demonstrations, steps).dataset(0)
    model.compile(ADAM(Schedule(settings.learning_rate, warmup=0, total=steps)))
    loop.train_in_memory(model, title, lambda *position: batches, steps)
    return Runner(lambda rows: model.logits(rows, draws=1))
