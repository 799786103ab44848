"""A prompt that is trained on the labelled rows alone, only to say what it makes of the pool. It is never saved."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from bert_zoo import console, kinds
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs import batching
from bert_zoo.inputs.examples import Example
from bert_zoo.training.optimizer import Schedule
from bert_zoo.training.starting_point import Start
from sflm_tf import job
from sflm_tf.batches import Batches
from sflm_tf.data import Data
from sflm_tf.model import SFLM
from sflm_tf.settings import TrainSettings

_BATCH_SIZE = 8
_PASSES = 10
_FEWEST_STEPS = 40
_MOST_STEPS = 200


def pool_logits(settings: TrainSettings, data: Data, start: Start, pool: Sequence[Example]) -> np.ndarray:
    """Trains the prompt on one device, and gives its logits for `pool`, [rows, classes].

    Args:
        settings: Give the learning rate, the blocks to train, the seed and the precision.
        data: The labelled rows.
        start: The untrained model, with its prompt.
        pool: The unlabeled rows to answer.
    """
    card = start.card
    assert card.max_length is not None
    settings = dataclasses.replace(settings, batch_size=_BATCH_SIZE)
    formatter = kinds.of(card).formatter(card.max_length)
    model = start.build(
        lambda backbone: job.prompt_model(backbone, card, formatter, settings), settings, tf.distribute.get_strategy()
    )
    assert isinstance(model, SFLM)
    model.backbone.check_length(card.max_length, "--max_length")

    steps = min(_MOST_STEPS, max(_FEWEST_STEPS, math.ceil(_PASSES * len(data.classes()) / _BATCH_SIZE)))
    labelled_only = dataclasses.replace(data, pool=())
    batches = Batches(settings, labelled_only, formatter, model.demonstrations, steps).dataset(0).take(steps)
    model.compile(job.ADAM(Schedule(settings.learning_rate, warmup=0, total=steps)))
    model.optimizer.build(model.trainable_variables)
    take_step = tf.function(model.train_step, input_signature=[batches.element_spec], autograph=False)
    for batch in console.counting("A first prompt", batches, steps):
        take_step(batch)

    predict = Runner(lambda rows: model.logits(rows, draws=1))
    return np.asarray(predict(batching.encode(formatter, pool, "The pool"), BATCH_SIZE))
