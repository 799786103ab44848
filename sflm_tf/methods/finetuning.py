"""`--method=ft`: the paper's plain fine-tuning."""

import dataclasses
import functools
from typing import Any

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Piece, Template
from bert_zoo.models.classifier import Classifier
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf.data import Data
from sflm_tf.job import Job
from sflm_tf.methods.base import OneJob
from sflm_tf.settings import PROMPT, SELF_TRAINING, TrainSettings


class ClassifierJob(Job):
    def _add_head(self, backbone: Backbone) -> Classifier:
        backbone.freeze_all_but_top(self.settings.train_layers)
        return Classifier(backbone, len(self.card.labels), drop_first=self.card.family.drops_before_pooler)

    def batches(self, first_step: int) -> tf.data.Dataset:
        return batching.training_batches(self._rows, self.settings.batch_size, self.settings.seed, True, first_step)

    @functools.cached_property
    def _rows(self) -> dict[str, Any]:
        return self._kind.training_rows(self._formatter, self._data.train).rows


class FineTuning(OneJob):
    name = "ft"
    job_class = ClassifierJob
    idle_flags = (*SELF_TRAINING, "mu", *PROMPT)

    def _with_head(
        self, settings: TrainSettings, data: Data, start: StartingPoint
    ) -> tuple[TrainSettings, StartingPoint]:
        """Where the family's own classifier brings a fresh pooler, so does this one."""
        assert start.stored is not None
        if start.card.family.classifier_has_own_pooler:
            start = dataclasses.replace(start, stored=start.stored.without("encoder/pooler"))
        card = dataclasses.replace(start.card, kind="classifier", template=_template(data.text_count or 1))
        return settings, dataclasses.replace(start.for_head(card, "classifier"), row_lengths=start.row_lengths)


def _template(text_count: int) -> Template:
    """`[CLS] A [SEP]` or `[CLS] A [SEP] B [SEP]`. As in the paper, a pair has one separator between, in any family."""
    pieces = [Piece("cls")]
    for index in range(text_count):
        pieces += [Piece("text", index, segment=index, edits=("strip",)), Piece("sep", segment=index)]
    return tuple(pieces)
