"""`--method=embedding`: a linear head on a sentence encoder, whose own weights stay as they are."""

import contextlib
import dataclasses

import scipy.stats
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.inference.predictor import Predictor
from bert_zoo.models.classifier import Classifier
from bert_zoo.store import model_folder
from bert_zoo.text.template import Formatter
from bert_zoo.training.cluster import Cluster
from bert_zoo.training.starting_point import Start
from sflm_tf import job, linear, shares, vectors
from sflm_tf.data import Data
from sflm_tf.settings import TrainSettings
from sflm_tf.start import RunStart

MOST_POOL_ROWS = 5000


def train(settings: TrainSettings, data: Data, start: RunStart, strategy: tf.distribute.Strategy) -> None:
    """Fits the head, and writes an ordinary classifier to `settings.output`. There are no steps to resume."""
    output = job.claim(settings, data, start)
    if output.resuming and (output.path / model_folder.CARD).is_file():
        log.info("%s has already been trained; nothing is left to do.", settings.output)
        return
    known_shares = shares.known(settings, data)
    card = dataclasses.replace(start.start.card, settings=dataclasses.asdict(settings))
    model, formatter = build(start.start, settings)
    cluster = Cluster(strategy)
    with output.held() if cluster.is_chief else contextlib.nullcontext():
        problem = vectors.of_sentences(model.backbone, formatter, data, data.pool_sample(MOST_POOL_ROWS))
        fitted = linear.fit(dataclasses.replace(problem, shares=known_shares))
        model.head.kernel.assign(fitted.head.kernel)
        model.head.bias.assign(fitted.head.bias)
        log_estimate("The model", fitted)
        if data.dev:
            scores = Predictor(kinds.of(card), model, formatter).evaluator(data.dev, data.metrics)()
            log.info("On %s: %s", data.dev.path, "  ".join(f"{name} {value:.4f}" for name, value in scores.items()))
        cluster.on_chief(lambda: output.start(model_folder.file_names(card)))
        cluster.on_chief(lambda: model_folder.write(output.path, card, model))
    log.info("Wrote the model to %s.", settings.output)


def build(start: Start, settings: TrainSettings) -> tuple[Classifier, Formatter]:
    """The classifier, whose head is still random, and the formatter of its rows."""
    card = start.card
    assert card.max_length is not None
    model = start.build(lambda backbone: Classifier(backbone, len(card.labels)), settings, tf.distribute.get_strategy())
    assert isinstance(model, Classifier)
    model.backbone.check_length(card.max_length, "--max_length")
    return model, kinds.of(card).formatter(card.max_length)


def log_estimate(subject: str, fitted: linear.Fit) -> None:
    """Logs the cross-validated accuracy of a head, with Wilson's 95% interval."""
    if fitted.accuracy is None:
        log.info("With one row for each class, there is nothing to estimate accuracy on.")
        return
    rows = fitted.checked_rows
    interval = scipy.stats.binomtest(round(fitted.accuracy * rows), rows).proportion_ci(method="wilson")
    log.info(
        "%s gets about %.0f%% right (%.0f%% to %.0f%%), by cross-validation on your %d labelled rows.",
        subject,
        100 * fitted.accuracy,
        100 * interval.low,
        100 * interval.high,
        rows,
    )
