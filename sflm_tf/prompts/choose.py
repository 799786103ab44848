"""A run's prompt. Its template and label words each come from a flag, from the task, or else from a search."""

import collections
import contextlib
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.errors import UserError, some, suggest
from bert_zoo.formatting import cloze
from bert_zoo.formatting.template import Formatter, Template, slot_count
from bert_zoo.inputs.tasks import TaskPrompt
from bert_zoo.models.mask_filler import MaskFiller
from bert_zoo.tokenization.tokenizer import Tokenizer
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf.data import Data
from sflm_tf.prompts import search, syntax
from sflm_tf.prompts.syntax import WordIds
from sflm_tf.settings import TrainSettings

T = TypeVar("T")

_MOST_CLASSES_TO_DEMONSTRATE = 6  # more no longer fit
_MOST_DEMONSTRATIONS_PER_CLASS = 256
_DEFAULT_DRAWS = 16


class _Wording(NamedTuple):
    source: str  # the template as it is written
    template: Template
    word_ids: WordIds


def choose(
    settings: TrainSettings, data: Data, start: StartingPoint, max_length: int
) -> tuple[str, Template, cloze.Prompt]:
    """Chooses a run's prompt, and logs it in the form that the flags take.

    Args:
        settings: May give the template and the label words.
        data: The run's rows, and its task if it has one.
        start: The untrained model, which a search asks about the labelled rows.
        max_length: The most tokens in a filled template.

    Returns:
        The template as it is written and as it is parsed, and the label words with any demonstrations.
    """
    check_classes(data)
    tokenizer = start.card.tokenizer
    names = data.class_names
    task_prompt = data.task.prompt if data.task else None
    words = _label_words(settings, task_prompt, tokenizer, names)
    word_ids = syntax.word_ids(tokenizer, names, words) if words else None
    source = settings.template
    if not source and task_prompt:
        source = task_prompt.template

    if source and word_ids:
        template = syntax.parse(source, tokenizer, data.text_count, word_ids)
        template = syntax.with_slots(template, word_ids, settings.uneven_words)
    else:
        source, template, word_ids = _search(settings, data, start, max_length, source, word_ids)
    if words is None:  # each word that the search found is one token
        words = tuple(tokenizer.spelling(token_id) for (token_id,) in word_ids)
    log.info("Template: %s", source)
    log.info("Label words: %s", ",".join(f"{name}:{word}" for name, word in zip(names, words, strict=True)))

    prompt = cloze.Prompt(words=words, word_ids=word_ids, score_range=data.score_range)
    if task_prompt:
        template = syntax.with_limits(template, task_prompt.first_limit, task_prompt.other_limit)
    if uses_demonstrations(settings, data):
        usual_draws = task_prompt.draws if task_prompt else _DEFAULT_DRAWS
        prompt = dataclasses.replace(
            prompt,
            demonstrations=tuple(demonstrations(data).values()),
            demonstration_limit=task_prompt.other_limit if task_prompt else None,
            draws=settings.draws or usual_draws,
            seed=settings.seed,
        )
    return source, template, prompt


def uses_demonstrations(settings: TrainSettings, data: Data) -> bool:
    """Whether each row is followed by an answered example of each class. Left open, it is so for a few classes."""
    if settings.demonstrations is None:
        return data.train is not None and len(data.labels) <= _MOST_CLASSES_TO_DEMONSTRATE
    if settings.demonstrations and data.train is None:
        raise UserError("--demonstrations needs labelled rows to draw from: give --train.")
    return settings.demonstrations


def demonstrations(data: Data) -> dict[int, cloze.Demonstration]:
    """The training rows that serve as demonstrations, by row number: the first 256 of each class."""
    if data.train is None:
        return {}
    found = {}
    rows_seen = collections.Counter[int]()
    for row, (example, label) in enumerate(zip(data.train.examples, data.classes(), strict=True)):
        rows_seen[label] += 1
        if rows_seen[label] <= _MOST_DEMONSTRATIONS_PER_CLASS:
            found[row] = cloze.Demonstration(example.texts, label)
    return found


def in_class_order(values: Mapping[str, T], names: tuple[str, ...], flag: str) -> list[T]:
    """The values of a flag that gives one for each class. It must name every class, and nothing else."""
    for name in values:
        if name not in names:
            raise UserError(f"{flag}: no training row has the label '{name}'. {suggest(name, names)}")
    missing = [f"'{name}'" for name in names if name not in values]
    if missing:
        raise UserError(f"{flag}: nothing is given for the class {some(missing)}.")
    return [values[name] for name in names]


def check_classes(data: Data) -> None:
    """Refuses rows with fewer than two classes, or with a class that has no row."""
    if len(data.class_names) < 2:
        raise UserError("--label_words: two or more classes are needed.")
    if data.train is None:
        return
    present = set(data.classes())
    for label, name in enumerate(data.class_names):
        if label not in present:
            raise UserError(f"{data.train.path}: the class '{name}' has too few rows: none.")


def _label_words(
    settings: TrainSettings, task_prompt: TaskPrompt | None, tokenizer: Tokenizer, names: tuple[str, ...]
) -> tuple[str, ...] | None:
    """The user's words, the task's, or the classes' own names. None if words must be searched for."""
    if settings.label_words:
        return tuple(in_class_order(settings.label_words, names, "--label_words"))
    if task_prompt:
        return task_prompt.words
    words = search.from_names(names)
    if words:
        with contextlib.suppress(UserError):
            syntax.word_ids(tokenizer, names, words)
            return words
    log.info("The labels are not words that the model knows, so label words are searched for.")
    return None


def _search(
    settings: TrainSettings,
    data: Data,
    start: StartingPoint,
    max_length: int,
    source: str | None,
    word_ids: WordIds | None,
) -> _Wording:
    """Finds whichever of the template (`source`) and the label words is None."""
    if data.train is None:
        raise UserError("With no labelled rows to search on, give both --template and --label_words.")
    tokenizer = start.card.tokenizer

    def usable_template(candidate: str) -> Template:
        template = syntax.parse(candidate, tokenizer, data.text_count, word_ids or ())
        if word_ids:
            template = syntax.with_slots(template, word_ids, settings.uneven_words)
        elif slot_count(template) > 1:
            raise UserError(f"The template '{candidate}' has several masks, so it needs --label_words.")
        Formatter(tokenizer, template, max_length)  # refuses one that cannot fit
        return template

    templates = {}
    if source:
        templates[source] = usable_template(source)
    else:
        for candidate in search.templates_for(data.train):
            with contextlib.suppress(UserError):  # a small vocabulary may lack its words
                templates[candidate] = usable_template(candidate)
    if not templates:
        wordless = "{mask} {text} {text_pair}" if data.text_count == 2 else "{mask} {text}"
        templates[wordless] = usable_template(wordless)

    model = start.build(MaskFiller, settings, tf.distribute.get_strategy())
    searcher = search.Search(model, tokenizer, data, max_length, settings.row_cost)
    ratings = {candidate: searcher.rate(template, word_ids) for candidate, template in templates.items()}
    best = max(ratings, key=lambda candidate: ratings[candidate].log_likelihood)
    return _Wording(best, templates[best], ratings[best].word_ids)
