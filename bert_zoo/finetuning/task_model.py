"""Puts a task's head on a starting point, and formats the rows that it is to learn from."""

import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.devices import feeding
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.inference.predictor import Predictor
from bert_zoo.kinds.base import Dataset, TrainingRows
from bert_zoo.models.base import HeadedModel
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.training.starting_point import StartingPoint


def build(
    settings: FinetuneSettings, start: StartingPoint, strategy: tf.distribute.Strategy, train: Dataset
) -> tuple[Predictor, TrainingRows]:
    """The untrained model inside its predictor, and its training rows.

    Args:
        settings: Their length and accumulation have been chosen.
        start: Its card has the kind, the labels and the length.
        strategy: The devices to train on.
        train: The rows to learn from.
    """
    kind, max_length = kinds.of(start.card), start.card.max_length
    assert max_length is not None
    formatter = kind.formatter(max_length)

    def add_head(backbone: Backbone) -> HeadedModel:
        if settings.standardises_scores:
            return kind.build_for_training(backbone, formatter, train)
        return kind.build(backbone, formatter)

    model = start.build(add_head, settings, strategy)
    model.backbone.check_length(max_length, "--max_length")
    if start.has_trained(kind.head):
        kind.adapt_trained_head(model, formatter, train)
    rows = kind.training_rows(formatter, train, settings.class_weights)
    if settings.accumulation > 1 and start.row_lengths.any():
        pad = rows.pad
        rows = rows._replace(pad=lambda batch: pad(batching.in_order_of_length(batch)))
        model.call_on_micro_batch = feeding.call_without_spare_padding
    return Predictor(kind, model, formatter), rows
