"""`finetune`: trains a model's weights and a task head on labelled examples."""

import dataclasses
import functools
import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from bert_zoo import console, kinds
from bert_zoo.console import log
from bert_zoo.devices import strategy as strategies
from bert_zoo.errors import UserError, suggest
from bert_zoo.fileio.paths import locate
from bert_zoo.finetuning import task_model, twin
from bert_zoo.formatting import template
from bert_zoo.inference.predictor import Predictor
from bert_zoo.inputs import question_files, tasks
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.inputs.questions import Questions
from bert_zoo.kinds.base import Dataset, Expected, Kind
from bert_zoo.kinds.choice import BlankChoice
from bert_zoo.kinds.classification import Classification
from bert_zoo.kinds.span import Span
from bert_zoo.metrics import classification
from bert_zoo.model import Model
from bert_zoo.runs import record, upgrade
from bert_zoo.search import training as search_training
from bert_zoo.settings import defaults
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.settings.resumable import Default
from bert_zoo.store import model_folder, prompts
from bert_zoo.tokenization import tokenizer_files, vocabulary, wordpiece
from bert_zoo.tokenization.tokenizer import Tokenizer
from bert_zoo.training import acceleration, finetuning_optimizer, lengths, loop, selection
from bert_zoo.training import run as training_run
from bert_zoo.training.dev_rows import DevSplitter
from bert_zoo.training.starting_point import StartingPoint, open_start

COMMAND = "finetune"

_LEARNED_VOCABULARY_SIZE = 8000
_TRAINING_ROWS_TO_CHECK = 200
_FEW_ROWS_A_CLASS = 32


class Inputs(NamedTuple):
    """What a run was given to learn from: a task's splits, or the user's own files."""

    task: tasks.Task | None
    train: Any  # the kind's own type of dataset
    dev: Any  # None if no dev rows were given


def run(settings: FinetuneSettings) -> Model:
    strategy = strategies.create(settings)
    settings = record.resume(settings, COMMAND)
    if settings.retrieval or settings.ranking:
        _train_for_search(settings, strategy)
    else:
        _train_a_head(settings, strategy)
    training_run.free_memory()
    return Model(settings.output)


def _train_for_search(settings: FinetuneSettings, strategy: tf.distribute.Strategy) -> None:
    _check_dev_flags(settings)
    inputs = search_training.read(settings)
    start = open_start(settings, lambda: _own_tokenizer(inputs.training_texts(), inputs.train.path, settings))
    search_training.train(settings, strategy, start, inputs, COMMAND)


def _train_a_head(settings: FinetuneSettings, strategy: tf.distribute.Strategy) -> None:
    inputs = read(settings)
    _point_to_few_shot(settings, inputs)
    training = build(settings, strategy, inputs, is_for_user=True)
    training_run.fit(training, training.claim(COMMAND))


def read(settings: FinetuneSettings) -> Inputs:
    """Checks that the flags agree with each other, and reads the rows that they name."""
    task = tasks.chosen(settings, "train")
    kind = kinds.to_train(settings, task)
    if kind is Classification and settings.train is not None and question_files.holds_spans(settings.train, settings):
        kind = Span
    _check_flags(settings, task, kind)
    if task:
        train, dev = (kind.read_task(task, settings.data_dir, split) for split in ("train", task.report))
        return Inputs(task, train, dev)
    rows: Any = kind.read(settings.train, settings, Expected())
    if settings.dev is None:
        return Inputs(None, rows, None)
    expected = Expected() if kind is Span else Expected(rows.labels, rows.texts, rows.columns)
    return Inputs(None, rows, kind.read(settings.dev, settings, expected))


def kind_to_train(settings: FinetuneSettings, inputs: Inputs) -> type[Kind]:
    """The task's kind, or the one that a flag asks for. A user's questions need no flag."""
    is_own_questions = inputs.task is None and isinstance(inputs.train, Questions)
    return Span if is_own_questions else kinds.to_train(settings, inputs.task)


def _check_flags(settings: FinetuneSettings, task: tasks.Task | None, kind: type[Kind]) -> None:
    if task and (settings.dev or settings.dev_fraction):
        flag = "--dev" if settings.dev else "--dev_fraction"
        raise UserError(f"{flag} goes with --train; a task has its own dev file.")
    if settings.class_weights and not kind.has_classes:
        raise UserError("--class_weights needs classes.")
    if settings.negatives is not None:
        raise UserError("--negatives goes with --retrieval or --ranking.")
    prompts.refuse_for_search(settings)
    _check_dev_flags(settings)


def _check_dev_flags(settings: FinetuneSettings) -> None:
    if settings.dev and settings.dev_fraction:
        raise UserError("--dev_fraction has no effect beside --dev.")
    if settings.keep == "last" and (settings.patience or settings.metric or settings.stop_early):
        raise UserError("--keep=last selects nothing, so --metric, --patience and --stop_early have no effect.")


def _point_to_few_shot(settings: FinetuneSettings, inputs: Inputs) -> None:
    if inputs.task or kind_to_train(settings, inputs) is not Classification:
        return
    rows_a_class = len(inputs.train.examples) / len(inputs.train.labels)
    if rows_a_class <= _FEW_ROWS_A_CLASS:
        log.info(
            "%s has about %.0f rows a class. From so few, `sflm train` usually makes a better model.",
            inputs.train.path,
            rows_a_class,
        )


def train_stage(settings: FinetuneSettings, strategy: tf.distribute.Strategy, inputs: Inputs) -> None:
    """Trains or resumes a run that is part of another command, on rows that have been read."""
    training = build(record.resume(settings, COMMAND), strategy, inputs)
    training_run.fit(training, training.claim(COMMAND))


def build(
    settings: FinetuneSettings, strategy: tf.distribute.Strategy, inputs: Inputs, is_for_user: bool = False
) -> training_run.Training:
    """Fills in the defaults, and builds the model and its batches.

    Args:
        settings: The command's settings.
        strategy: The devices to train on.
        inputs: The rows. If there are no dev rows, some are held out.
        is_for_user: Whether the model is what the user has asked for, and not a part of another command. With too few
            dev rows, it then gets a temperature from a twin, and with none a check that it has learned its rows.
    """
    task, train, dev = inputs
    start = open_start(settings, lambda: _own_tokenizer(_all_texts(train), train.path, settings))
    start = _with_head(start, settings, inputs)
    settings, start = _with_length(settings, start, inputs)
    settings = _with_schedule(settings, start, inputs)
    settings = acceleration.resolve(settings, start, strategy, lengths.inputs_a_row(train.examples))
    card, kind = start.card, kinds.of(start.card)
    assert card.max_length is not None

    splitter = DevSplitter(card.tokenizer, settings.dev_rules)
    if not task:  # a task's published dev set is scored whole
        dev = splitter.unseen(dev, train)
    is_held_out = dev is None
    if is_held_out:
        train, dev = splitter.hold_out(train, settings.dev_fraction, settings.seed)
        fraction = settings.dev_rules.fraction_of(len(inputs.train.examples)) if dev else 0
        settings = settings.with_defaults(dev_fraction=Default(fraction))
    dev_chooses = task is None and splitter.can_choose(dev)
    settings = _with_selection(settings, kind, task, dev, dev_chooses)
    has_usual_epochs = not settings.steps and settings.epochs == _usual_epochs(settings, start, inputs).value
    settings = settings.with_defaults(
        stop_early=defaults.stop_early(settings.keep, settings.optimizer, has_usual_epochs)
    )

    predictor, rows = task_model.build(settings, start, strategy, train)
    steps = settings.steps or defaults.steps_for(rows.size, settings.epochs, settings.batch_size)
    settings = settings.with_defaults(warmup_steps=defaults.warmup_steps(steps))
    eval_steps = settings.eval_steps or math.ceil(rows.size / settings.batch_size)
    select = selection.of_run(settings, steps, eval_steps)
    metrics = (*card.metrics, select.metric) if select else card.metrics
    evaluate = predictor.evaluator(dev, metrics) if dev else None
    plan = loop.TrainingPlan(
        title="Fine-tuning",
        steps=steps,
        batches=rows.batches(settings.batch_size, settings.seed, settings.shuffle),
        length=card.max_length,
        evaluate=evaluate,
        eval_steps=eval_steps,
        select=select,
    )

    calibrate = functools.partial(predictor.calibrate, dev) if dev_chooses else None
    repeats_rows = steps * settings.batch_size >= 2 * rows.size  # only then can it learn them by heart
    if is_for_user and not task and not dev_chooses and repeats_rows and _may_train_a_twin(settings, kind):
        calibrate = functools.partial(
            twin.calibrate, predictor, dataclasses.replace(settings, steps=steps), start, train, dev
        )
    calibrate = calibrate if settings.calibrate else None

    def report(folder: Path) -> None:
        if evaluate and dev:
            is_as_last_scored = not select and not calibrate
            _report(functools.partial(evaluate, is_unchanged=is_as_last_scored), dev, is_held_out, folder)
        elif is_for_user and kind.has_classes:
            _check_on_training_rows(predictor, train)

    rows_fingerprints = {
        "train_sha256": inputs.train.fingerprint(),
        "dev_sha256": inputs.dev.fingerprint() if inputs.dev else None,
    }
    return training_run.Training(
        predictor.model,
        card,
        settings,
        strategy,
        plan,
        settings.warmup_steps or 0,
        optimizer=finetuning_optimizer.maker(settings, predictor.model),
        calibrate=calibrate,
        report=report,
        report_files=[model_folder.SCORES] if dev else [],
        fingerprints=start.fingerprints | rows_fingerprints,
        inputs=_input_paths(settings, task),
    )


def _may_train_a_twin(settings: FinetuneSettings, kind: Kind) -> bool:
    """Whoever has typed --dev_fraction=0 wants no rows held out, of a file that may be large."""
    has_declined = settings.dev_fraction == 0 and not settings.was_chosen("dev_fraction")
    return kind.has_confidence and not has_declined


def _with_head(start: StartingPoint, settings: FinetuneSettings, inputs: Inputs) -> StartingPoint:
    """The starting point with the card of the model to be trained, and without a stored head that does not suit it."""
    task, train, kind = inputs.task, inputs.train, kind_to_train(settings, inputs)
    card = dataclasses.replace(
        start.card,
        kind=kind.name,
        template=start.card.plain_template(pair=len(train.examples[0].texts) == 2),
        long_text=settings.long_text,
        blank_as_pair=kind is BlankChoice and _blank_as_pair(start, settings),
        metrics=task.metrics if task else kind.reported_metrics,
        **kind.card_fields(train, task),
    )
    return start.for_head(card, kind.head)


def _blank_as_pair(start: StartingPoint, settings: FinetuneSettings) -> bool:
    """A model that has learned to fill blanks keeps the layout that it knows."""
    if start.stored and BlankChoice.fits(start.stored.card):
        return start.stored.card.blank_as_pair
    return settings.blank_as_pair


def _as_its_head_was_trained(start: StartingPoint) -> StartingPoint:
    """Gives a trained head its own template and length again."""
    assert start.stored is not None
    card, was = start.card, start.stored.card
    if was.template and card.template and template.text_count(was.template) == template.text_count(card.template):
        start = start.with_card(template=was.template)
    return start.with_card(max_length=was.max_length)


def _with_length(
    settings: FinetuneSettings, start: StartingPoint, inputs: Inputs
) -> tuple[FinetuneSettings, StartingPoint]:
    """Fills in the length: the task's, or one that holds the rows."""
    kind, row_lengths = kinds.of(start.card), lengths.UNMEASURED
    if settings.follows_rows and kind.takes_long_text and start.has_trained(kind.head):
        start = _as_its_head_was_trained(start)
    has_texts_of_any_length = kind.takes_long_text or isinstance(inputs.train, Questions)
    if settings.follows_rows and has_texts_of_any_length and settings.long_text != "windows":
        row_lengths = lengths.of_rows(start.card.tokenizer, inputs.train.examples)

    # A task has its own length, and windows hold any passage. Their rows set only the cost of a step.
    if inputs.task:
        longest, least = 0, inputs.task.max_length
    elif isinstance(kind, Span):
        longest, least = 0, kind.usual_length
    else:
        longest, least = lengths.longest(row_lengths), max(defaults.USUAL_LENGTH, start.card.max_length or 0)
    length = defaults.max_length(longest, least, start.card.encoder.max_position_embeddings)
    settings = settings.with_defaults(max_length=length, lower_case=Default(start.card.tokenizer.lower_case))
    return settings, start.with_length(settings.max_length, row_lengths)


def _with_schedule(settings: FinetuneSettings, start: StartingPoint, inputs: Inputs) -> FinetuneSettings:
    """Fills in the epochs, the optimizer and the learning rates."""
    if not settings.steps:
        settings = settings.with_defaults(epochs=_usual_epochs(settings, start, inputs))
    settings = settings.with_defaults(optimizer=defaults.finetuning_optimizer(inputs.task is not None))
    rate = defaults.finetuning_rate(settings.optimizer, start.card.encoder.hidden_size)
    settings = settings.with_defaults(learning_rate=rate)
    is_new = not start.has_trained(kinds.of(start.card).head)
    return finetuning_optimizer.with_head_rate(settings, start, len(inputs.train.examples), is_new)


def _usual_epochs(settings: FinetuneSettings, start: StartingPoint, inputs: Inputs) -> Default:
    is_task, rows = inputs.task is not None, len(inputs.train.examples)
    return defaults.finetuning_epochs(is_task, rows, settings.batch_size, start.row_lengths.mean())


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


def _with_selection(
    settings: FinetuneSettings, kind: Kind, task: tasks.Task | None, dev: Dataset | None, dev_chooses: bool
) -> FinetuneSettings:
    """Fills in which step is kept, and the metric that picks it."""
    settings = selection.with_keep(settings, task is not None, dev is not None, dev_chooses)
    if settings.keep == "last":
        return settings
    usual_metric = "macro_f1" if settings.class_weights else kind.metrics[0]
    settings = settings.with_defaults(metric=Default(task.metrics[0] if task else usual_metric))
    metric = str(settings.metric)
    if metric not in kind.metrics:
        raise UserError(f"--metric: '{metric}' is not a score of these rows. {suggest(metric, kind.metrics)}")
    if task:
        log.warning(
            "The step is chosen on the task's dev set, so its score there will be optimistic. "
            "For a score to report, use --keep=last with no --metric, --patience or --stop_early."
        )
    return settings


def _report(evaluate: Callable[..., dict[str, Any]], dev: Dataset, is_held_out: bool, output: Path) -> None:
    """Logs and stores the dev scores of the weights that are kept."""
    scores = {"examples": len(dev.examples)} | evaluate(per_class=True, warn=True)
    if "per_class" in scores:
        log.info("On %s:\n%s", dev.path, console.table(classification.class_table(scores)))
    if is_held_out and isinstance(dev, Questions):
        scores["held_out_ids"] = [question.id for question in dev.examples]
    elif is_held_out:
        scores["held_out_lines"] = [example.line for example in dev.examples]
    model_folder.write_scores(output, scores)


def _check_on_training_rows(predictor: Predictor, train: Labelled) -> None:
    """Warns if the model has not learned even the rows that it was trained on."""
    sample = random.Random(0).sample(train.examples, min(len(train.examples), _TRAINING_ROWS_TO_CHECK))
    rows = dataclasses.replace(train, examples=sample, path=f"{train.path} (a sample)")
    predictor.evaluator(rows, predictor.kind.reported_metrics)(warn=True)


def _all_texts(train: Dataset) -> list[str]:
    return [text for example in train.examples for text in (*example.texts, *getattr(example, "choices", ()))]


def _own_tokenizer(texts: list[str], path: str, settings: FinetuneSettings) -> Tokenizer:
    """The vocabulary of a run with no --model or --vocab: the one that it has stored, or one learned from its rows."""
    folder = locate(settings.output)
    stored = record.read(folder, COMMAND) if settings.inherited else None
    if stored is None:
        log.info("With no --model or --vocab, the vocabulary is learned from %s.", path)
        return vocabulary.learn_tokenizer(texts, _LEARNED_VOCABULARY_SIZE, settings.lower_case is not False, path)
    if not (folder / wordpiece.VOCABULARY_FILE).is_file():
        return upgrade.relearned_vocabulary(stored.fingerprints, texts, path)
    description = stored.fingerprints["tokenizer"] | {"sha256": stored.fingerprints["vocabulary_sha256"]}
    return tokenizer_files.read(folder, description)
