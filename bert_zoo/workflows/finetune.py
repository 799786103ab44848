"""`finetune`: a model and labelled rows to a classifier, a regressor or a reader."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo import console, files
from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError, suggest
from bert_zoo.inputs import labelled, tasks
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.models.classifier import Standardised
from bert_zoo.settings import FinetuneSettings
from bert_zoo.store import folder
from bert_zoo.store.stored import ModelCard
from bert_zoo.text import template, vocabulary
from bert_zoo.text.wordpiece import WordPiece
from bert_zoo.training import loop
from bert_zoo.training import strategy as strategies
from bert_zoo.training.selection import Selection
from bert_zoo.workflows import fit, heads, metrics, scoring, targets
from bert_zoo.workflows.predictor import Model
from bert_zoo.workflows.scoring import Data
from bert_zoo.workflows.start import Start, open_start

_LEARNED_VOCABULARY = 8000
_DEV_FRACTION, _FEWEST_ROWS, _MOST_DEV_ROWS = 0.1, 50, 5000
_DECISIVE = ("dev_fraction", "keep", "metric", "class_weights", "multi_label", "regression")
_SCORES_VERSION = 1


def run(settings: FinetuneSettings) -> Model:
    strategy = strategies.create(settings)
    fit.fit(prepare(settings, strategy, *read(settings)))
    return Model(settings.output)


def prepare(
    settings: FinetuneSettings, strategy: tf.distribute.Strategy, task: tasks.Task | None, train: Data, dev: Data | None
) -> fit.Training:
    start = _with_head(open_start(settings, lambda: _learn_tokenizer(train, settings)), settings, task, train)
    card = start.card
    identity = start.identity() | {"train_sha256": train.fingerprint(), "max_length": card.max_length}
    identity |= {name: getattr(settings, name) for name in _DECISIVE} | {"dev_sha256": dev and dev.fingerprint()}
    identity["early_stopping"] = bool(task and settings.patience)  # for a task it also turns selection on
    output = fit.claim(settings, "finetune", identity, settings.model, settings.vocab)
    # A run that recorded no `keep` has no dev split, no selection and scores in their own units.
    if plain := "keep" not in output.record["identity"]:
        settings = dataclasses.replace(settings, dev_fraction=0, keep="last", metric=None, patience=None)
    held_out = dev is None
    if isinstance(train, Labelled) and held_out:
        train, dev = hold_out(train, settings)

    formatter = heads.formatter(card, card.max_length or 0)

    def make(backbone: Backbone) -> heads.Head:
        if isinstance(train, Labelled) and not train.labels and not plain:
            return Standardised(backbone, float(np.mean(train.targets)), float(np.std(train.targets)) or 1.0)
        return heads.head(card, backbone, formatter)

    model = start.build(make, settings, strategy)
    model.backbone.check_length(formatter.max_length, "--max_length")
    rows = targets.encode(formatter, train, settings.class_weights)
    eval_steps = settings.eval_steps or math.ceil(rows.size / settings.batch_size)
    select = _selection(settings, card, task, dev, eval_steps)
    names = (*card.metrics, *([select.metric] if select else []))
    evaluate = scoring.evaluator(model, formatter, dev, names) if dev else None
    plan = loop.Plan(
        title="Fine-tuning",
        steps=settings.steps or max(1, math.floor(rows.size * settings.epochs / settings.batch_size)),
        batches=rows.batches(settings.batch_size, settings.seed, settings.shuffle),
        length=formatter.max_length,
        evaluate=evaluate,
        eval_steps=eval_steps,
        select=select,
    )

    def report() -> None:
        if evaluate and dev:
            _report(evaluate, dev, held_out, output.path)

    return fit.Training(model, card, settings, output, strategy, plan, settings.warmup_steps, report=report)


def _check_flags(settings: FinetuneSettings, task: tasks.Task | None) -> None:
    for flag in ("dev", "dev_fraction", "multi_label", "regression") if task else ():
        if getattr(settings, flag):
            raise UserError(f"--{flag} goes with --train; a task has its own dev file and its own kind of label.")
    scores = settings.regression or (task and not task.labels)
    for wrong, cause in (
        (settings.multi_label and settings.regression, "--multi_label contradicts --regression"),
        (settings.dev and settings.dev_fraction, "--dev_fraction has no effect beside --dev"),
        (settings.class_weights and scores, "--class_weights needs classes"),
        (settings.keep == "last" and (settings.patience or settings.metric), "--keep=last selects nothing, so "
         "--metric and --patience have no effect"),
    ):  # fmt: skip
        if wrong:
            raise UserError(f"{cause}.")


def read(settings: FinetuneSettings) -> tuple[tasks.Task | None, Data, Data | None]:
    """The task, if there is one, the training rows, and the dev rows that were given."""
    task = tasks.chosen(settings, "train")
    _check_flags(settings, task)
    if task:
        rows, scored = (scoring.read_task(task, settings.data_dir, split) for split in ("train", task.report))
        return task, rows, scored
    several = settings.multi_label
    train = labelled.read_file(str(settings.train), settings, () if settings.regression else None, several=several)
    if settings.dev is None:
        return None, train, None
    return None, train, labelled.read_file(settings.dev, settings, train.labels, train.texts, train.columns, several)


def _with_head(start: Start, settings: FinetuneSettings, task: tasks.Task | None, train: Data) -> Start:
    tokenizer = start.card.tokenizer
    usual = min(task.max_length if task else 128, start.card.encoder.max_position_embeddings)
    own: dict[str, Any] = {"kind": "reader", "reading": task and task.reading}
    if isinstance(train, Labelled):
        kind = "multi_label" if train.separator else "classifier"
        own = {"kind": kind, "labels": train.labels, "columns": train.columns, "separator": train.separator}
    card = dataclasses.replace(
        start.card,
        template=template.plain(tokenizer, len(train.examples[0].texts) == 2),
        max_length=settings.max_length or usual,
        metrics=task.metrics if task else ("accuracy",) if own["labels"] else ("pearson", "spearman"),
        **own,
    )
    if (
        card.kind == "classifier" and not card.labels and start.stored
    ):  # a stored head is not in the units that training uses
        return Start(card, start.stored.without("classifier"))
    return start.for_head(card)


def hold_out(data: Labelled, settings: FinetuneSettings) -> tuple[Labelled, Labelled | None]:
    rows, fraction = len(data.examples), settings.dev_fraction
    if fraction is None:
        fraction = min(_DEV_FRACTION, _MOST_DEV_ROWS / rows) if rows >= _FEWEST_ROWS else 0
    train, dev = labelled.hold_out(data, fraction, settings.seed)
    if dev:
        log.info("Holding out %d of the %d rows as dev; --dev_fraction=0 trains on all.", len(dev.examples), rows)
    elif settings.dev_fraction != 0:
        log.info("%s has too few rows to hold any out as dev, so the last step is kept.", data.path)
    return train, dev


def _selection(
    settings: FinetuneSettings, card: ModelCard, task: tasks.Task | None, dev: Data | None, eval_steps: int
) -> Selection | None:
    asked = settings.keep == "best" or settings.patience or settings.metric
    if asked and dev is None:
        raise UserError("--keep=best, --metric and --patience need dev rows. Give --dev or a larger --dev_fraction.")
    if not asked and (task or dev is None or settings.keep == "last"):
        return None
    allowed = card.metrics if card.reading else metrics.choices(card.labels, card.separator)
    usual = card.metrics[0] if task else "macro_f1" if settings.class_weights else allowed[0]
    if (metric := settings.metric or usual) not in allowed:
        raise UserError(f"--metric: '{metric}' is not a score of these rows. {suggest(metric, allowed)}")
    if task:
        log.warning("The step is chosen on the task's dev set, so its score there will be optimistic.")
    return Selection(metric, patience_steps=settings.patience and settings.patience * eval_steps)


def _report(evaluate: Callable[..., dict[str, Any]], dev: Data, held_out: bool, output: Path) -> None:
    scores = {"examples": len(dev.examples)} | evaluate(per_class=True)
    if "per_class" in scores:
        log.info("On %s:\n%s", dev.path, console.table(metrics.class_table(scores)))
    if held_out and isinstance(dev, Labelled):
        scores["held_out_lines"] = [example.line for example in dev.examples]
    files.write_json(output / folder.SCORES, {"format_version": _SCORES_VERSION, **scores})


def _learn_tokenizer(train: Data, settings: FinetuneSettings) -> WordPiece:
    log.info("With no --model or --vocab, the vocabulary is learned from %s.", train.path)
    lower_case = settings.lower_case is not False
    texts = (text for example in train.examples for text in (*example.texts, *getattr(example, "choices", ())))
    counts = vocabulary.count_words(texts, lower_case)
    return WordPiece(vocabulary.learn(counts, _LEARNED_VOCABULARY), train.path, lower_case)
