"""`--method=embedding`: a linear head on a sentence encoder, which is first tuned if there are many classes."""

import contextlib
import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.devices import hardware
from bert_zoo.devices.cluster import Cluster
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter
from bert_zoo.inference.predictor import Predictor
from bert_zoo.models.classifier import Classifier
from bert_zoo.runs import output_folder
from bert_zoo.settings import defaults as shared_defaults
from bert_zoo.settings.defaults import Models
from bert_zoo.settings.resumable import Default
from bert_zoo.store import loading, model_folder
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import cross_validation, defaults, job
from sflm_tf.data import Data
from sflm_tf.linear_head import class_priors, contrastive, discriminant, vectors
from sflm_tf.methods.base import Method
from sflm_tf.prompts import choose
from sflm_tf.settings import PROMPT, SELF_TRAINING, TrainSettings

_MOST_POOL_ROWS = 5000


class Embedding(Method):
    name = "embedding"
    own_flags = ("contrastive_steps",)
    idle_flags = (*SELF_TRAINING, "mu", *PROMPT, "steps", "batch_size", "learning_rate", "train_layers")

    def uses_pool(self, settings: TrainSettings) -> bool:
        return True

    def default_models(self, models: Models) -> dict[str, str]:
        return {"model": models.sentences}

    def check(self, settings: TrainSettings, data: Data) -> None:
        if not data.labels:
            raise UserError(
                f"{settings.task}: a linear head needs classes, and this task has scores. Use --method=sflm."
            )
        choose.check_classes(data)

    def _with_head(
        self, settings: TrainSettings, data: Data, start: StartingPoint
    ) -> tuple[TrainSettings, StartingPoint]:
        """A classifier whose one dense layer reads the text's vector, pooled as a sentence encoder was trained to."""
        pipeline = loading.open_model(settings.model).card.sentence
        pooling: Any = "cls" if pipeline is not None and pipeline.pooling == ("cls",) else "mean"
        card = start.card
        encoder = dataclasses.replace(
            card.encoder, use_pooler=False, classifier_pooling=pooling, classifier_normalize=True
        )
        start = start.with_card(kind="classifier", encoder=encoder, template=card.plain_template(data.text_count == 2))
        return settings, dataclasses.replace(start, stored=start.stored and start.stored.without("classifier"))

    def resolve(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> TrainSettings:
        tuning = defaults.contrastive_steps(len(data.labels))
        return settings.with_defaults(contrastive_steps=tuning, precision=Default("float32"))

    def train(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        """The model is an ordinary classifier. A run that is stopped starts again."""
        output = job.claim(settings, data, start)
        if not job.is_finished(output):
            _train(settings, data, start, strategy, output)


def _train(
    settings: TrainSettings,
    data: Data,
    start: StartingPoint,
    strategy: tf.distribute.Strategy,
    output: output_folder.Output,
) -> None:
    known_priors = class_priors.known(settings, data)
    card = dataclasses.replace(start.card, settings=settings.as_json())
    model, formatter = build(start, settings)
    hardware.report(tf.distribute.get_strategy(), model.compute_dtype, is_compiled=False)
    cluster = Cluster(strategy)
    with output.held() if cluster.is_chief else contextlib.nullcontext():
        head = _learn(model.backbone, formatter, settings, data, known_priors)
        model.head.kernel.assign(head.kernel)
        model.head.bias.assign(head.bias)
        if data.dev:
            scores = Predictor(kinds.of(card), model, formatter).evaluator(data.dev, data.metrics)()
            log.info("On %s: %s", data.dev.path, "  ".join(f"{name} {value:.4f}" for name, value in scores.items()))
        cluster.on_chief(lambda: output.start(model_folder.file_names(card)))
        cluster.on_chief(lambda: model_folder.write(output.path, card, model))
    log.info("Wrote the model to %s.", settings.output)


def _learn(
    backbone: Backbone, formatter: Formatter, settings: TrainSettings, data: Data, known_priors: np.ndarray | None
) -> discriminant.Head:
    """Tunes `backbone` if the settings say so, and gives the head for it. `known_priors` [C] are the pool's."""
    pool = data.pool_sample(_MOST_POOL_ROWS)
    problem = dataclasses.replace(vectors.of_sentences(backbone, formatter, data, pool), priors=known_priors)
    fitted = discriminant.fit(problem)
    cross_validation.log_estimate(fitted.left_out)
    if not settings.contrastive_steps:
        return fitted.head

    assert data.train is not None
    # A batch of the contrastive loss cannot be split, so its memory is bounded by reading only each text's start.
    short_formatter = Formatter(
        formatter.tokenizer, formatter.template, min(formatter.max_length, shared_defaults.USUAL_LENGTH)
    )
    rows = short_formatter(batching.text_columns([*data.train.examples, *vectors.names_as_rows(data)]))
    contrastive.tune(backbone, rows, problem, settings.contrastive_steps, settings)
    return discriminant.refit(problem, fitted, after=vectors.of_sentences(backbone, formatter, data, pool))


def build(start: StartingPoint, settings: TrainSettings) -> tuple[Classifier, Formatter]:
    """The classifier, whose head is still random, and the formatter of its rows."""
    card = start.card
    assert card.max_length is not None
    model = start.build(lambda backbone: Classifier(backbone, len(card.labels)), settings, tf.distribute.get_strategy())
    assert isinstance(model, Classifier)
    model.backbone.check_length(card.max_length, "--max_length")
    return model, kinds.of(card).formatter(card.max_length)
