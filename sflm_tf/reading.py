"""Reads the rows that the flags of a few-shot run name."""

import dataclasses
import random
from collections.abc import Iterable, Sequence

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.fileio.paths import locate
from bert_zoo.inputs import labelled, tasks
from bert_zoo.inputs.examples import Example, ExampleFile
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.settings.commands import FileSettings
from sflm_tf import splits
from sflm_tf.data import Data, Texts
from sflm_tf.labelling import class_list, sheets
from sflm_tf.methods import registry
from sflm_tf.settings import DEFAULT_SHOTS, TrainSettings


def read(settings: TrainSettings) -> Data:
    """Reads the rows that the flags of `sflm train` name."""
    if settings.data_dir and (settings.train or not settings.task):
        raise UserError("--data_dir goes with --task, and not with --train.")
    task = tasks.named(settings) if settings.task else None
    if task and task.reading:
        raise UserError(f"--task={settings.task} is a reading task, which only `bert-zoo finetune` trains.")
    if task and (settings.classes or settings.multi_label):
        raise UserError("--classes and --multi_label describe your own rows, so they do not go with --task.")
    if settings.train or settings.classes:
        data = _from_own_rows(task, settings)
    elif task and (settings.data_dir or (task.tfds and settings.steps != 0)):
        data = _from_task_files(task, settings)
    else:
        data = _zero_shot(task, settings)
    if settings.dev:
        data = dataclasses.replace(data, dev=_read_dev(settings.dev, data, settings))
    if not registry.of(settings).uses_pool(settings):
        if settings.unlabeled:
            log.warning(
                "%s is not read, as these settings learn nothing from unlabeled rows. Leave out --unlabeled, or use "
                "--method=sflm with --steps, --mu and a loss weight above 0.",
                settings.unlabeled,
            )
    elif settings.unlabeled:
        data = dataclasses.replace(data, pool=_read_pool(settings.unlabeled, data, settings))
    elif not data.pool and registry.of(settings).needs_pool:
        raise UserError(f"--method={settings.method} needs a pool: give --unlabeled, or use --method=lmbff.")
    return data


def from_task(task: tasks.Task, all_rows: Labelled, settings: TrainSettings, with_pool: bool) -> Data:
    """The paper's split of a task's training file."""
    method = registry.of(settings)
    takes_the_rest = with_pool and method.takes_the_rest_as_pool
    mu = settings.mu if with_pool and not takes_the_rest else 0
    split = splits.draw(all_rows, task.score_range, settings.shots or DEFAULT_SHOTS, mu, settings.seed)
    pool = split.rest[: method.most_pool_rows] if takes_the_rest else split.pool
    return Data(
        labels=task.labels,
        train=dataclasses.replace(all_rows, examples=split.train),
        dev=dataclasses.replace(all_rows, examples=split.dev),
        pool=[example.texts for example in pool],
        task=task,
    )


def _from_own_rows(task: tasks.Task | None, settings: TrainSettings) -> Data:
    """The user's classes and labelled rows: all of those, or `--shots` of each class."""
    labels, descriptions = class_list.read(settings.classes, settings) if settings.classes else ((), ())
    train, random_rows = None, None
    if settings.train and task:
        train = labelled.read_task_file(task, settings.train)
    elif settings.train:
        train, random_rows = sheets.read(settings.train, settings, labels or None, settings.multi_label)
    if train is None and (settings.multi_label or not labels):
        raise UserError(
            f"No row has a label. Give --train some{'' if settings.multi_label else ', or give --classes'}."
        )
    if train and settings.shots:
        if settings.multi_label or random_rows is not None:
            raise UserError("--shots draws rows of each class, so it goes with neither --multi_label nor a sheet.")
        score_range = task.score_range if task else ()
        split = splits.draw(train, score_range, settings.shots, mu=0, seed=settings.seed, with_dev=False)
        train = dataclasses.replace(train, examples=split.train)
    labels = train.labels if train else labels
    return Data(labels=labels, train=train, descriptions=descriptions, random_rows=random_rows, task=task)


def _from_task_files(task: tasks.Task, settings: TrainSettings) -> Data:
    """Draws a split from a task's training rows, unless `--data_dir` holds one that has been drawn already."""
    train = labelled.read_task(task, settings.data_dir, "train")
    needs_pool = registry.of(settings).uses_pool(settings) and not settings.unlabeled
    class_sizes = set(splits.class_sizes(train, task.score_range).values())
    if not settings.data_dir or class_sizes != {settings.shots or DEFAULT_SHOTS}:
        return from_task(task, train, settings, needs_pool)

    log.info("%s holds a few-shot split already, so its rows are used as they are.", settings.data_dir)
    folder = locate(settings.data_dir)
    data = Data(labels=task.labels, train=train, task=task)
    if "dev" in task.files and (folder / task.files["dev"]).is_file():
        data = dataclasses.replace(data, dev=labelled.read_task(task, settings.data_dir, "dev"))
    if needs_pool and (folder / splits.UNLABELED).is_file():
        data = dataclasses.replace(data, pool=_read_pool(str(folder / splits.UNLABELED), data, settings))
    return data


def _zero_shot(task: tasks.Task | None, settings: TrainSettings) -> Data:
    if settings.steps == 0 and registry.of(settings).can_be_zero_shot:
        if task:
            return Data(labels=task.labels, train=None, task=task)
        if settings.template and settings.label_words:
            return Data(labels=tuple(settings.label_words), train=None)
    raise UserError(
        "Give --train, --classes, or --task with --data_dir. Zero-shot (--steps=0) needs only a whole prompt."
    )


def _read_dev(source: TableSource, data: Data, settings: TrainSettings) -> Labelled:
    if data.task:
        return labelled.read_task_file(data.task, source)
    return labelled.read_file(source, settings, data.labels, data.text_count, data.columns, settings.multi_label)


def _read_pool(source: TableSource, data: Data, settings: TrainSettings) -> list[Texts]:
    limit = registry.of(settings).most_pool_rows
    return read_pool(source, settings, data.text_count, data.columns, limit, settings.seed)


def read_pool(
    source: TableSource, settings: FileSettings, text_count: int | None, hints: Sequence[str], limit: int, seed: int = 0
) -> list[Texts]:
    """The rows of `--unlabeled` that have text, or a sample of `limit` of them. `hints` are as for `ExampleFile`."""
    try:
        pool = _sample(_open_pool(source, settings, text_count, hints), limit, seed)
    except UserError as error:
        raise UserError(f"--unlabeled: {error}") from None
    if not pool:
        raise UserError(f"--unlabeled: {source}: the pool is empty, as no row has any text.")
    if len(pool) == limit:
        log.info("%s: using a random sample of %s rows.", source, f"{limit:,}")
    return pool


def _open_pool(
    source: TableSource, settings: FileSettings, text_count: int | None, hints: Sequence[str]
) -> ExampleFile:
    """The flags describe the training file. A pool that they do not fit, such as plain text, is read without them."""

    def open_with(flags: FileSettings) -> ExampleFile:
        return ExampleFile(source, flags, labelled=False, texts=text_count, hints=hints)

    if not str(source).endswith(".txt"):
        for flags in (settings, dataclasses.replace(settings, label_column=None)):
            try:
                return open_with(flags)
            except UserError:
                continue
    return open_with(FileSettings(encoding=settings.encoding))


def _sample(examples: Iterable[Example], limit: int, seed: int) -> list[Texts]:
    """A uniform sample of the rows that have text. It is a reservoir sample, so memory is bounded."""
    generator = random.Random(seed)
    rows_with_text = (example.texts for example in examples if "".join(example.texts).strip())
    sample: list[Texts] = []
    for index, texts in enumerate(rows_with_text):
        if index < limit:
            sample.append(texts)
            continue
        place = generator.randrange(index + 1)
        if place < limit:
            sample[place] = texts
    return sample
