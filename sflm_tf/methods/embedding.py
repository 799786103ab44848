"""`--method=embedding`: a linear head on a sentence encoder, which is first tuned where that helps.

It is the one method that can learn from the names of the classes alone, or from rows with several labels.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from bert_zoo import console, kinds
from bert_zoo.console import log
from bert_zoo.devices import hardware
from bert_zoo.devices.cluster import Cluster
from bert_zoo.errors import UserError
from bert_zoo.formatting.template import Formatter
from bert_zoo.inference.predictor import Predictor
from bert_zoo.inputs import duplicates
from bert_zoo.inputs.examples import Example
from bert_zoo.models.classifier import Classifier
from bert_zoo.runs import output_folder
from bert_zoo.settings import defaults as shared_defaults
from bert_zoo.settings.defaults import Models
from bert_zoo.settings.resumable import Default
from bert_zoo.store import loading, model_folder
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import defaults, job
from sflm_tf.cross_validation import LeftOut
from sflm_tf.data import Data
from sflm_tf.labelling import progress, votes
from sflm_tf.linear_head import background, class_priors, contrastive, discriminant, label_sets, tuning_trial, vectors
from sflm_tf.methods.base import Method
from sflm_tf.prompts import choose
from sflm_tf.settings import PROMPT, SELF_TRAINING, TrainSettings

_CLEAR_WIN = 2  # standard errors; a few dozen rows cannot tell encoders apart
_MOST_ROWS_TO_VOTE_ON = 400  # the inference model reads each once for every class


class Taught(NamedTuple):
    """The head for an encoder that may have been tuned, and the logit that stands for none of its classes."""

    head: discriminant.Head
    background_logit: float | None = None


class Embedding(Method):
    name = "embedding"
    own_flags: ClassVar[tuple[str, ...]] = ("contrastive_steps", "classes", "vote", "multi_label")
    idle_flags: ClassVar[tuple[str, ...]] = (
        *SELF_TRAINING,
        "mu",
        *PROMPT,
        "steps",
        "batch_size",
        "learning_rate",
        "train_layers",
    )

    def uses_pool(self, settings: TrainSettings) -> bool:
        return True

    def candidates(self, models: Models) -> tuple[str, ...]:
        return models.sentences

    def doubt_of_other_candidates(self, data: Data) -> float:
        """The first was made for this. With many classes there are more rows to judge by, and the encoder is tuned."""
        return _CLEAR_WIN if len(data.labels) <= defaults.FEW_CLASSES else 0

    def for_language(self, settings: TrainSettings, data: Data, models: Models) -> TrainSettings:
        """Whoever names a model of their own may not want two more to be downloaded."""
        has_usual_model = models is shared_defaults.ENGLISH and settings.model in models.sentences
        if has_usual_model and vectors.is_from_names(data) and not settings.multi_label:
            return settings.with_defaults(vote=defaults.vote(len(data.labels), len(data.labelled_rows), len(data.pool)))
        return settings

    def left_out(self, settings: TrainSettings, data: Data) -> LeftOut | None:
        if settings.multi_label or not data.train:
            return None
        return discriminant.fit(self.untuned_problem(settings, data)).left_out

    def untuned_problem(self, settings: TrainSettings, data: Data, pool_rows: int = 0) -> discriminant.Problem:
        """The vectors that `settings.model` gives the labelled rows, and so many of the pool's if they are short."""
        settings, start = self.start(dataclasses.replace(settings, precision="float32"), data)
        model, formatter = build(start, settings)
        pool = data.pool_sample(defaults.affordable(pool_rows, settings.row_cost))
        return vectors.of_sentences(vectors.Encoder(model.backbone, formatter), data, pool)

    def check(self, settings: TrainSettings, data: Data) -> None:
        if not data.labels:
            raise UserError(
                f"{settings.task}: a linear head needs classes, and this task has scores. Use --method=sflm."
            )
        has_names = vectors.is_from_names(data)
        if settings.vote and not (has_names and data.pool and not settings.multi_label):
            raise UserError(
                "--vote needs --unlabeled, and --classes whose names are words. Each row must have one class."
            )
        if settings.contrastive_steps and (settings.multi_label or not data.train):
            raise UserError("--contrastive_steps needs labelled rows that have one class each.")
        if settings.multi_label and settings.prior:
            raise UserError("--prior gives shares that add up to 1, so it does not go with --multi_label.")
        if settings.multi_label or has_names:
            return
        if data.descriptions and len(set(data.classes())) < len(data.labels):
            raise UserError(
                "--classes: a class needs labelled rows if the names are codes, or the rows are pairs. "
                "For codes, you can give a table with the columns label and description instead."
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
        if data.train and data.train.separator:
            start = start.with_card(kind="multi_label", separator=data.train.separator)
        return settings, dataclasses.replace(start, stored=start.stored and start.stored.without("classifier"))

    def resolve(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> TrainSettings:
        counts = len(data.labels), len(data.labelled_rows)
        steps = defaults.contrastive_steps(*counts, bool(data.descriptions), settings.multi_label, settings.row_cost)
        return with_tuning_steps(settings, data, steps).with_defaults(precision=Default("float32"))

    def train(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        """The model is an ordinary classifier. A run that is stopped starts again."""
        output = job.claim(settings, data, start)
        if not job.is_finished(output):
            priors = class_priors.known(settings, data)
            learn = functools.partial(_learn, settings, data, priors)
            write_classifier(settings, data, start, strategy, output, learn)


def with_tuning_steps(settings: TrainSettings, data: Data, usual: Default) -> TrainSettings:
    """Fills in `contrastive_steps`, and whether left-out rows may refuse them. Only the `usual` ones can be refused."""
    if len(data.labels) <= defaults.FEW_CLASSES and not settings.tunes_for_few_classes:
        usual = Default(0)
    settings = settings.with_defaults(contrastive_steps=usual)
    is_in_doubt = defaults.tuning_can_hurt(settings.sentence_model or settings.model)
    return settings.with_defaults(tries_tuning=Default(is_in_doubt and settings.contrastive_steps == usual.value))


def write_classifier(
    settings: TrainSettings,
    data: Data,
    start: StartingPoint,
    strategy: tf.distribute.Strategy,
    output: output_folder.Output,
    learn: Callable[[vectors.Encoder], Taught],
) -> None:
    """Builds the model of `start`, lets `learn` tune its encoder and give its head, and writes it to `output`."""
    model, formatter = build(start, settings)
    hardware.report(tf.distribute.get_strategy(), model.compute_dtype, is_compiled=False)
    cluster = Cluster(strategy)
    with output.held() if cluster.is_chief else contextlib.nullcontext():
        head, background_logit = learn(vectors.Encoder(model.backbone, formatter))
        card = dataclasses.replace(start.card, settings=settings.as_json(), background_logit=background_logit)
        model.head.kernel.assign(head.kernel)
        model.head.bias.assign(head.bias)
        if data.dev:
            scores = Predictor(kinds.of(card), model, formatter).evaluator(data.dev, data.metrics)()
            log.info("On %s: %s", data.dev.path, console.scores_line(scores))
        cluster.on_chief(lambda: output.start(model_folder.file_names(card)))
        cluster.on_chief(lambda: model_folder.write(output.path, card, model))
    log.info("Wrote the model to %s.", settings.output)


def _pool(settings: TrainSettings, data: Data) -> Sequence[Example]:
    """The part of the pool that the head learns from."""
    usual_rows = _MOST_ROWS_TO_VOTE_ON if settings.vote else defaults.MOST_EMBEDDED_ROWS
    return data.pool_sample(defaults.affordable(usual_rows, settings.row_cost))


def _learn(settings: TrainSettings, data: Data, known_priors: np.ndarray | None, encoder: vectors.Encoder) -> Taught:
    """Tunes the encoder if the settings say so, and fits its head. `known_priors` [C] are the pool's."""
    if settings.multi_label:
        return Taught(_learn_sets(encoder, settings, data))

    pool = _pool(settings, data)
    if len(data.labels) <= defaults.FEW_CLASSES and not vectors.is_from_names(data):
        learned = tuning_trial.learn(encoder, settings, data, pool, known_priors)
        progress.report(learned.problem, learned.fitted, data.random_rows)
        return Taught(learned.fitted.head)

    pool_votes = votes.of_pool(data, pool) if settings.vote else ()
    problem = dataclasses.replace(vectors.of_sentences(encoder, data, pool), priors=known_priors, votes=pool_votes)
    fitted = discriminant.fit(problem)
    progress.report(problem, fitted, data.random_rows)
    if not settings.contrastive_steps:
        return Taught(*background.added(problem, fitted.left_out, fitted.head))

    contrastive.Tuner(encoder, data, problem, settings).tune("Tuning the encoder", settings.contrastive_steps)
    tuned = dataclasses.replace(vectors.of_sentences(encoder, data, pool), votes=pool_votes)
    return Taught(*background.added(tuned, fitted.left_out, discriminant.refit(problem, fitted, tuned)))


def _learn_sets(encoder: vectors.Encoder, settings: TrainSettings, data: Data) -> discriminant.Head:
    """The head for rows that have any number of labels."""
    assert data.train is not None
    rows, names = data.labelled_rows, vectors.names_as_rows(data)
    head, micro_f1 = label_sets.fit(
        labelled=encoder(rows, data.train.path),
        sets=data.train.targets,
        groups=duplicates.token_groups(encoder.formatter.tokenizer, rows),
        names=encoder(names) if names else None,
        pool=encoder.of_pool(_pool(settings, data)),
    )
    if micro_f1 is not None:
        log.info(
            "The model's micro-F1 is about %.0f%%, by cross-validation on your %d labelled rows.",
            100 * micro_f1,
            len(rows),
        )
    return head


def build(start: StartingPoint, settings: TrainSettings) -> tuple[Classifier, Formatter]:
    """The classifier, whose head is still random, and the formatter of its rows."""
    card = start.card
    assert card.max_length is not None
    model = start.build(lambda backbone: Classifier(backbone, len(card.labels)), settings, tf.distribute.get_strategy())
    assert isinstance(model, Classifier)
    model.backbone.check_length(card.max_length, "--max_length")
    return model, kinds.of(card).formatter(card.max_length)
