"""`finetune`: trains a model's weights and a task head on labelled examples."""

import dataclasses
import functools
import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bert_zoo import console, kinds
from bert_zoo.console import log
from bert_zoo.devices import feeding
from bert_zoo.devices import strategy as strategies
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError, suggest
from bert_zoo.fileio import files
from bert_zoo.formatting import batching, template
from bert_zoo.inference.predictor import Predictor
from bert_zoo.inputs import tasks
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.kinds.base import Dataset, Expected, Kind
from bert_zoo.kinds.classification import Classification
from bert_zoo.metrics import classification
from bert_zoo.model import Model
from bert_zoo.models.base import HeadedModel
from bert_zoo.runs import output_folder
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import model_folder
from bert_zoo.tokenization import piece_learning, vocabulary
from bert_zoo.tokenization.wordpiece import WordPiece
from bert_zoo.training import acceleration, dev_rows, finetuning_defaults, lengths, loop
from bert_zoo.training import run as training_run
from bert_zoo.training.selection import Selection
from bert_zoo.training.starting_point import StartingPoint, open_start

_COMMAND = "finetune"
_LEARNED_VOCABULARY_SIZE = 8000
_TRAINING_ROWS_TO_CHECK = 200
_FEW_ROWS_A_CLASS = 32
_SCORES_VERSION = 1
# With the starting point, the data and what `training_run.claim` compares, these decide a run's result.
_DECISIVE = (
    "dev_fraction",
    "keep",
    "metric",
    "class_weights",
    "multi_label",
    "regression",
    "tagging",
    "calibrate",
    "long_text",
)
_SIZED_DEFAULTS = "sized_defaults"  # in the identity of a run whose defaults follow the sizes of its model and its file


class Inputs(NamedTuple):
    """What a run was given to learn from: a task's splits, or the user's own files."""

    task: tasks.Task | None
    train: Any  # the kind's own type of dataset
    dev: Any  # None if no dev rows were given


def run(settings: FinetuneSettings) -> Model:
    strategy = strategies.create(settings)
    inputs = read(settings)
    _point_to_few_shot(settings, inputs)
    training_run.fit(prepare(settings, strategy, *inputs, must_check=True))
    training_run.free_memory()
    return Model(settings.output)


def read(settings: FinetuneSettings) -> Inputs:
    """Checks that the flags agree with each other, and reads the rows that they name."""
    task = tasks.chosen(settings, "train")
    kind = kinds.to_train(settings, task)
    _check_flags(settings, task, kind)
    if task:
        train, dev = (kind.read_task(task, settings.data_dir, split) for split in ("train", task.report))
        return Inputs(task, train, dev)
    rows: Any = kind.read(settings.train, settings, Expected())
    if settings.dev is None:
        return Inputs(None, rows, None)
    return Inputs(None, rows, kind.read(settings.dev, settings, Expected(rows.labels, rows.texts, rows.columns)))


def _check_flags(settings: FinetuneSettings, task: tasks.Task | None, kind: type[Kind]) -> None:
    if task and (settings.dev or settings.dev_fraction):
        flag = "--dev" if settings.dev else "--dev_fraction"
        raise UserError(f"{flag} goes with --train; a task has its own dev file.")
    if settings.dev and settings.dev_fraction:
        raise UserError("--dev_fraction has no effect beside --dev.")
    if settings.class_weights and not kind.has_classes:
        raise UserError("--class_weights needs classes.")
    if settings.keep == "last" and (settings.patience or settings.metric):
        raise UserError("--keep=last selects nothing, so --metric and --patience have no effect.")


def _point_to_few_shot(settings: FinetuneSettings, inputs: Inputs) -> None:
    if inputs.task or kinds.to_train(settings, None) is not Classification:
        return
    rows_a_class = len(inputs.train.examples) / len(inputs.train.labels)
    if rows_a_class <= _FEW_ROWS_A_CLASS:
        log.info(
            "%s has about %.0f rows a class. From so few, `sflm train` usually makes a better model.",
            inputs.train.path,
            rows_a_class,
        )


def prepare(
    settings: FinetuneSettings,
    strategy: tf.distribute.Strategy,
    task: tasks.Task | None,
    train: Any,
    dev: Dataset | None,
    must_check: bool = False,
    follows_tokens: bool = True,
) -> training_run.Training:
    """Checks and builds a run, but writes nothing.

    Args:
        settings: The command's settings.
        strategy: The devices to train on.
        task: The task that the rows belong to, unless they are the user's own.
        train: The rows to train on.
        dev: The rows to score. With None, some are held out of `train`.
        must_check: Whether a run with no dev rows ends by checking on its training rows that it has learned.
        follows_tokens: False for a new run in a study that lacks `dev_rows.FOLLOWS_TOKENS`.
    """
    earlier = None if settings.overwrite else output_folder.earlier_identity(settings.output, _COMMAND)
    follows_tokens = follows_tokens and dev_rows.follows_tokens(earlier)
    start = open_start(settings, lambda: _learn_tokenizer(train, settings, earlier))
    start = _with_head(start, settings, task, train)
    row_lengths = lengths.UNMEASURED
    if follows_tokens:
        start = _as_its_head_was_trained(start)
        if not task and kinds.of(start.card).takes_long_text and settings.long_text != "windows":
            row_lengths = lengths.of_rows(start.card.tokenizer, train.examples)
    start = _with_length(start, settings, task, row_lengths)
    card, kind = start.card, kinds.of(start.card)
    training_run.check_shapes(settings, card)
    assert card.max_length is not None
    row_lengths = row_lengths.clip(max=card.max_length)
    settings = _with_defaults(settings, task, card.encoder, len(train.examples), row_lengths.mean(), earlier)
    settings = lengths.with_micro_batches(settings, row_lengths, strategy.num_replicas_in_sync)
    identity = _identity(settings, start, task, train, dev) | {dev_rows.FOLLOWS_TOKENS: follows_tokens}
    output = training_run.claim(settings, _COMMAND, identity, *_input_paths(settings, task))
    if "long_text" not in output.record["identity"] and settings.long_text != "start":
        raise UserError(f"{settings.output}: its run was begun with --long_text=start. Choose another --output.")
    # The first release recorded no `keep`. Its runs resume with no dev split, no selection and no standardised scores.
    is_first_release = "keep" not in output.record["identity"]
    if is_first_release:
        settings = dataclasses.replace(settings, dev_fraction=0, keep="last", metric=None, patience=None)
    rules = dev_rows.DevRules(card.tokenizer, follows_tokens)
    if not task:  # a task's published dev set is scored whole
        dev = rules.unseen(dev, train)
    is_held_out = dev is None
    if is_held_out:
        train, dev = rules.hold_out(train, settings.dev_fraction, settings.seed)
    # A task's dev rows give the score that is reported, so by default they choose nothing.
    dev_chooses = task is None and rules.can_choose(dev)

    formatter = kind.formatter(card.max_length)

    def add_head(backbone: Backbone) -> HeadedModel:
        if is_first_release:
            return kind.build(backbone, formatter)
        return kind.build_for_training(backbone, formatter, train)

    settings = acceleration.settle(settings, card, strategy, output.notes)
    model = start.build(add_head, settings, strategy)
    model.backbone.check_length(card.max_length, "--max_length")
    if start.has_trained(kind.head):
        kind.adapt_trained_head(model, formatter, train)
    rows = kind.training_rows(formatter, train, settings.class_weights)
    if settings.accumulation > 1 and row_lengths.any():
        rows = rows._replace(pad=batching.pad_in_order_of_length)
        model.call_on_micro_batch = feeding.call_without_spare_padding
    eval_steps = settings.eval_steps or math.ceil(rows.size / settings.batch_size)
    selection = _selection(settings, kind, task, dev, dev_chooses, eval_steps)
    metrics = (*card.metrics, selection.metric) if selection else card.metrics
    predictor = Predictor(kind, model, formatter)
    evaluate = predictor.evaluator(dev, metrics) if dev else None
    assert settings.epochs is not None
    plan = loop.TrainingPlan(
        title="Fine-tuning",
        steps=settings.steps or max(1, math.floor(rows.size * settings.epochs / settings.batch_size)),
        batches=rows.batches(settings.batch_size, settings.seed, settings.shuffle),
        length=card.max_length,
        evaluate=evaluate,
        eval_steps=eval_steps,
        select=selection,
    )

    def report() -> None:
        if evaluate and dev:
            _report(evaluate, dev, is_held_out, output.path)
        elif must_check and kind.has_classes:
            _check_on_training_rows(predictor, train)

    # The run's record has the last word, as a run that was begun before there were temperatures gets none.
    calibrates = dev_chooses and output.record["identity"].get("calibrate")
    return training_run.Training(
        model,
        card,
        settings,
        output,
        strategy,
        plan,
        settings.warmup_steps,
        calibrate=functools.partial(predictor.calibrate, dev) if calibrates else None,
        report=report,
        report_files=[model_folder.SCORES] if dev else [],
    )


def _with_head(
    start: StartingPoint, settings: FinetuneSettings, task: tasks.Task | None, train: Dataset
) -> StartingPoint:
    """The starting point with the card of the model to be trained, and without a stored head that does not suit it."""
    kind = kinds.to_train(settings, task)
    card = dataclasses.replace(
        start.card,
        kind=kind.name,
        template=start.card.plain_template(pair=len(train.examples[0].texts) == 2),
        long_text=settings.long_text,
        metrics=task.metrics if task else kind.reported_metrics,
        **kind.card_fields(train, task),
    )
    return start.for_head(card, kind.head)


def _as_its_head_was_trained(start: StartingPoint) -> StartingPoint:
    """Gives a trained classifier's or regression's head its own template and length again."""
    kind = kinds.of(start.card)
    if not start.has_trained(kind.head) or not kind.takes_long_text:
        return start
    assert start.stored is not None
    card, was = start.card, start.stored.card
    if was.template and card.template and template.text_count(was.template) == template.text_count(card.template):
        card = dataclasses.replace(card, template=was.template)
    return StartingPoint(dataclasses.replace(card, max_length=was.max_length), start.stored)


def _with_length(
    start: StartingPoint, settings: FinetuneSettings, task: tasks.Task | None, row_lengths: np.ndarray
) -> StartingPoint:
    """Sets the card's length: the flag's, the task's, or one that holds rows of `row_lengths` [rows] tokens."""
    card = start.card
    least = task.max_length if task else max(lengths.USUAL, card.max_length or 0)
    max_length = settings.max_length or lengths.to_hold(row_lengths, least, card.encoder.max_position_embeddings)
    return StartingPoint(dataclasses.replace(card, max_length=max_length), start.stored)


def _with_defaults(
    settings: FinetuneSettings,
    task: tasks.Task | None,
    encoder: EncoderConfig,
    rows: int,
    mean_length: float,
    earlier: dict[str, Any] | None,
) -> FinetuneSettings:
    """Fills in the rate and the epochs. Tasks keep Google's, and so do runs that an earlier release began."""
    if task or (earlier is not None and _SIZED_DEFAULTS not in earlier):
        epochs = settings.epochs or finetuning_defaults.GOOGLE_EPOCHS
        rate = finetuning_defaults.GOOGLE_RATE
    else:
        epochs = settings.epochs or finetuning_defaults.epochs_for(rows, settings.batch_size, mean_length)
        rate = _sized_rate(encoder, settings.steps or rows * epochs / settings.batch_size, earlier)
    return dataclasses.replace(settings, learning_rate=settings.learning_rate or rate, epochs=epochs)


def _sized_rate(encoder: EncoderConfig, steps: float, earlier: dict[str, Any] | None) -> float:
    """The default rate for a run of about so many `steps`. `earlier` is the identity of the run that it resumes."""
    rate = finetuning_defaults.rate_for(encoder.hidden_size)
    careful_rate = min(rate, finetuning_defaults.GOOGLE_RATE)
    if earlier is not None and earlier["learning_rate"] in (rate, careful_rate):  # an extended run keeps its rate
        return earlier["learning_rate"]
    return careful_rate if finetuning_defaults.may_collapse(encoder.num_hidden_layers, steps) else rate


def _identity(
    settings: FinetuneSettings, start: StartingPoint, task: tasks.Task | None, train: Dataset, dev: Dataset | None
) -> dict[str, Any]:
    """What must be the same for a run to resume."""
    return {
        **start.identity(),
        "train_sha256": train.fingerprint(),
        "max_length": start.card.max_length,
        **{name: getattr(settings, name) for name in _DECISIVE},
        "dev_sha256": dev.fingerprint() if dev else None,
        "early_stopping": bool(task and settings.patience),  # for a task it also turns selection on
        _SIZED_DEFAULTS: True,
    }


def _input_paths(settings: FinetuneSettings, task: tasks.Task | None) -> list[object]:
    """Everything that the run reads, and so must neither remove nor write over."""
    paths: list[object] = [
        settings.model,
        settings.vocab,
        settings.encoder,
        settings.task,
        settings.train,
        settings.dev,
    ]
    if task and settings.data_dir:
        paths += [*task.find(settings.data_dir, "train"), *task.find(settings.data_dir, task.report)]
    return paths


def _selection(
    settings: FinetuneSettings,
    kind: Kind,
    task: tasks.Task | None,
    dev: Dataset | None,
    dev_chooses: bool,
    eval_steps: int,
) -> Selection | None:
    """How the best step is chosen, or None to keep the last. `dev_chooses` is what holds unless a flag says."""
    is_asked_for = settings.keep == "best" or settings.patience or settings.metric
    if is_asked_for and dev is None:
        raise UserError("--keep=best, --metric and --patience need dev rows. Give --dev or a larger --dev_fraction.")
    if not is_asked_for and (not dev_chooses or settings.keep == "last"):
        return None
    if settings.metric:
        metric = settings.metric
    elif task:
        metric = task.metrics[0]
    elif settings.class_weights:
        metric = "macro_f1"
    else:
        metric = kind.metrics[0]
    if metric not in kind.metrics:
        raise UserError(f"--metric: '{metric}' is not a score of these rows. {suggest(metric, kind.metrics)}")
    if task:
        log.warning(
            "The step is chosen on the task's dev set, so its score there will be optimistic. "
            "For a score to report, use --keep=last with no --metric or --patience."
        )
    return Selection(metric, patience_steps=settings.patience * eval_steps if settings.patience else None)


def _report(evaluate: Callable[..., dict[str, Any]], dev: Dataset, is_held_out: bool, output: Path) -> None:
    """Logs and stores the dev scores of the weights that are kept."""
    scores = {"examples": len(dev.examples)} | evaluate(per_class=True, warn=True)
    if "per_class" in scores:
        log.info("On %s:\n%s", dev.path, console.table(classification.class_table(scores)))
    if is_held_out:
        scores["held_out_lines"] = [example.line for example in dev.examples]
    files.write_json(output / model_folder.SCORES, {"format_version": _SCORES_VERSION, **scores})


def _check_on_training_rows(predictor: Predictor, train: Labelled) -> None:
    """Warns if the model has not learned even the rows that it was trained on."""
    sample = random.Random(0).sample(train.examples, min(len(train.examples), _TRAINING_ROWS_TO_CHECK))
    rows = dataclasses.replace(train, examples=sample, path=f"{train.path} (a sample)")
    predictor.evaluator(rows, predictor.kind.reported_metrics)(warn=True)


def _learn_tokenizer(train: Dataset, settings: FinetuneSettings, earlier: dict[str, Any] | None) -> WordPiece:
    log.info("With no --model or --vocab, the vocabulary is learned from %s.", train.path)
    lower_case = settings.lower_case is not False
    texts = [text for example in train.examples for text in (*example.texts, *getattr(example, "choices", ()))]
    # A run that resumes must strip accents and find pieces as it did when it began, whatever today's defaults are.
    strip_accents = earlier["tokenizer"].get("strip_accents") if earlier else None
    arguments = (texts, _LEARNED_VOCABULARY_SIZE, lower_case, train.path, strip_accents)
    tokenizer = vocabulary.learn_tokenizer(*arguments)
    if earlier and earlier["vocabulary_sha256"] != tokenizer.fingerprint:
        return vocabulary.learn_tokenizer(*arguments, learner=piece_learning.by_googles_search)
    return tokenizer
