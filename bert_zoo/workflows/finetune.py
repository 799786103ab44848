"""`finetune`: a model and labelled rows to a classifier."""

import dataclasses
import functools
import math

import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.inputs import batching, tasks
from bert_zoo.inputs.labelled import Labelled, read_file, read_task
from bert_zoo.models.classifier import Classifier
from bert_zoo.settings import FinetuneSettings
from bert_zoo.text import template, vocabulary
from bert_zoo.text.wordpiece import WordPiece
from bert_zoo.training import loop
from bert_zoo.training import strategy as strategies
from bert_zoo.workflows import fit, scoring
from bert_zoo.workflows.predictor import Model
from bert_zoo.workflows.start import open_start

_LEARNED_VOCABULARY = 8000


def run(settings: FinetuneSettings) -> Model:
    strategy = strategies.create(settings)
    task = tasks.chosen(settings, "train")
    train, dev = _read(settings, task)
    start = open_start(settings, lambda: _learn_tokenizer(train, settings)).for_labels(train.labels)
    tokenizer = start.card.tokenizer
    usual = min(task.max_length if task else 128, start.card.encoder.max_position_embeddings)
    formatter = template.Formatter(tokenizer, template.plain(tokenizer, train.texts == 2), settings.max_length or usual)
    card = dataclasses.replace(
        start.card,
        kind="classifier",
        template=formatter.template,
        max_length=formatter.max_length,
        labels=train.labels,
        columns=train.columns,
        metrics=task.metrics if task else ("accuracy",),
    )
    identity = start.identity() | {"train_sha256": train.fingerprint(), "max_length": card.max_length}
    output = fit.claim(settings, "finetune", identity, settings.model, settings.vocab)
    model = start.build(lambda backbone: Classifier(backbone, len(train.labels)), settings, strategy)
    model.backbone.check_length(formatter.max_length, "--max_length")
    rows = batching.encode(formatter, train.examples, train.path) | {"labels": tf.constant(train.targets)}
    epoch = len(train.examples) / settings.batch_size
    plan = loop.Plan(
        title="Fine-tuning",
        steps=max(1, math.floor(len(train.examples) * settings.epochs / settings.batch_size)),
        batches=functools.partial(
            batching.training_batches, rows, settings.batch_size, settings.seed, settings.shuffle
        ),
        log_steps=settings.log_steps,
        checkpoint_steps=settings.checkpoint_steps,
        evaluate=scoring.evaluator(model, formatter, dev, card.metrics) if dev else None,
        eval_steps=math.ceil(epoch),
    )
    fit.fit(model, card, settings, output, strategy, plan, settings.warmup_steps)
    return Model(settings.output)


def _read(settings: FinetuneSettings, task: tasks.Task | None) -> tuple[Labelled, Labelled | None]:
    if task is None:
        train = read_file(str(settings.train), settings)
        if settings.dev is None:
            return train, None
        return train, read_file(settings.dev, settings, train.labels, train.texts, train.columns)
    if settings.dev:
        raise UserError("--dev goes with --train; a task has its own dev file.")
    folder = str(settings.data_dir)
    return read_task(task, folder, "train"), read_task(task, folder, task.report)


def _learn_tokenizer(train: Labelled, settings: FinetuneSettings) -> WordPiece:
    log.info("With no --model or --vocab, the vocabulary is learned from %s.", train.path)
    lower_case = settings.lower_case is not False
    counts = vocabulary.count_words((text for example in train.examples for text in example.texts), lower_case)
    return WordPiece(vocabulary.learn(counts, _LEARNED_VOCABULARY), train.path, lower_case)
