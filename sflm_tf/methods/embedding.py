"""`--method=embedding`: a linear head on a sentence encoder, which is first tuned if there are many classes."""

import contextlib
import dataclasses

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.devices import hardware
from bert_zoo.devices.cluster import Cluster
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter
from bert_zoo.inference.predictor import Predictor
from bert_zoo.models.classifier import Classifier
from bert_zoo.store import model_folder
from bert_zoo.training import lengths
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import cross_validation, job
from sflm_tf.data import Data
from sflm_tf.linear_head import class_priors, contrastive, discriminant, vectors
from sflm_tf.settings import TrainSettings
from sflm_tf.start import RunStart, earlier_identity

MOST_POOL_ROWS = 5000

_CONTRASTIVE_STEPS = 60


def train(settings: TrainSettings, data: Data, start: RunStart, strategy: tf.distribute.Strategy) -> None:
    """Fits the head, and writes an ordinary classifier to `settings.output`. A run that is stopped starts again."""
    settings = dataclasses.replace(settings, contrastive_steps=_contrastive_steps(settings, data))
    output = job.claim(settings, data, start, contrastive_steps=settings.contrastive_steps)
    output.check_unrecorded({"contrastive_steps": settings.contrastive_steps}, assumed={"contrastive_steps": 0})
    if output.resuming and (output.path / model_folder.CARD).is_file():
        log.info("%s has already been trained; nothing is left to do.", settings.output)
        return
    known_priors = class_priors.known(settings, data)
    card = dataclasses.replace(start.start.card, settings=dataclasses.asdict(settings))
    model, formatter = build(start.start, settings)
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


def _contrastive_steps(settings: TrainSettings, data: Data) -> int:
    """The flag's value, or its default. The run of a release that never tuned the encoder keeps to that."""
    if settings.contrastive_steps is not None:
        return settings.contrastive_steps
    earlier = earlier_identity(settings)
    is_from_before_tuning = earlier is not None and "contrastive_steps" not in earlier
    return 0 if is_from_before_tuning or len(data.labels) <= discriminant.FEW_CLASSES else _CONTRASTIVE_STEPS


def _learn(
    backbone: Backbone, formatter: Formatter, settings: TrainSettings, data: Data, known_priors: np.ndarray | None
) -> discriminant.Head:
    """Tunes `backbone` if the settings say so, and gives the head for it. `known_priors` [C] are the pool's."""
    pool = data.pool_sample(MOST_POOL_ROWS)
    problem = dataclasses.replace(vectors.of_sentences(backbone, formatter, data, pool), priors=known_priors)
    fitted = discriminant.fit(problem)
    cross_validation.log_estimate(fitted.left_out)
    if not settings.contrastive_steps:
        return fitted.head

    assert data.train is not None
    # A batch of the contrastive loss cannot be split, so its memory is bounded by reading only each text's start.
    short_formatter = Formatter(formatter.tokenizer, formatter.template, min(formatter.max_length, lengths.USUAL))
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
