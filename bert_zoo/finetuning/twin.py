"""Fits a classifier's temperature where too few rows can be spared as dev.

A model that has passed over a few rows many times is sure of nearly every answer, right or wrong. So a twin is trained
in the same way without some of the rows, and the temperature that suits the twin on those is given to the model.
"""

import dataclasses
import math

import tensorflow as tf

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.finetuning import task_model
from bert_zoo.inference.predictor import Predictor
from bert_zoo.inputs import dev_split
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training import finetuning_optimizer, loop
from bert_zoo.training.dev_rows import DevSplitter
from bert_zoo.training.optimizer import Schedule
from bert_zoo.training.starting_point import StartingPoint

_LEFT_OUT = 1 / 3  # of each class; a class of two rows can still spare one


def calibrate(
    predictor: Predictor, settings: FinetuneSettings, start: StartingPoint, train: Labelled, dev: Labelled | None
) -> ModelCard:
    """Trains the twin on one device, and has `predictor` answer with its temperature from now on.

    Args:
        predictor: The trained model.
        settings: Its run's settings, with the steps filled in.
        start: What it started from.
        train: The rows that it learned from.
        dev: Any dev rows. The twin is scored on them too.

    Returns:
        The model's card, with the temperature if most classes could spare a row.
    """
    keys_of = DevSplitter(start.card.tokenizer, settings.dev_rules).keys_of
    learned, left_out = dev_split.hold_out(train, _LEFT_OUT, settings.seed, keys_of)
    if left_out is None or not dev_split.stands_for(left_out, learned):
        log.warning("With one text for most classes, no temperature can be fitted. Do not rely on the confidence.")
        return predictor.kind.card
    message = "To fit a temperature, a twin learns without %d of the rows; --nocalibrate saves its time."
    log.info(message, len(left_out.examples))
    with console.muted():  # its weights and its rows would be taken for those of the model that is kept
        twin, rows = task_model.build(settings, start, tf.distribute.get_strategy(), learned)

    share = len(learned.examples) / len(train.examples)  # it makes as many passes as the model did
    steps, warmup = (math.ceil(share * (count or 0)) for count in (settings.steps, settings.warmup_steps))
    make_optimizer = finetuning_optimizer.maker(settings, twin.model)
    twin.model.compile(make_optimizer(Schedule(settings.learning_rate, warmup, steps)))
    batches = rows.batches(settings.batch_size, settings.seed, settings.shuffle)
    loop.train_in_memory(twin.model, "The twin", batches, steps, settings.accumulation)

    unseen = dataclasses.replace(left_out, examples=[*left_out.examples, *(dev.examples if dev else ())])
    return predictor.with_temperature(twin.calibrate(unseen).temperature)
