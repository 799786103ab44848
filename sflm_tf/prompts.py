"""A run's prompt, from the flags, the task, or a search."""

import collections
import contextlib
import dataclasses

import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.errors import UserError, some, suggest
from bert_zoo.text import cloze
from bert_zoo.text.template import Formatter, Template, slot_count
from bert_zoo.text.tokenizer import Tokenizer
from bert_zoo.workflows.start import Start
from sflm_tf import search, syntax
from sflm_tf.config import TrainSettings
from sflm_tf.data import Data

_MOST_CLASSES_TO_DEMONSTRATE = 6  # more no longer fit
_MOST_DEMONSTRATIONS = 256  # of a class


def with_demonstrations(settings: TrainSettings, data: Data) -> bool:
    if settings.method == "ft":
        return False
    if settings.demonstrations is None:
        return data.train is not None and len(data.labels) <= _MOST_CLASSES_TO_DEMONSTRATE
    if settings.demonstrations and data.train is None:
        raise UserError("--demonstrations needs labelled rows to draw from: give --train.")
    return settings.demonstrations


def choose(settings: TrainSettings, data: Data, start: Start, max_length: int) -> tuple[Template, cloze.Prompt]:
    tokenizer, own = start.card.tokenizer, data.task and data.task.prompt
    names = data.class_names
    if len(names) < 2:
        raise UserError("--label_words: two or more classes are needed.")
    if data.train and (absent := set(range(len(names))) - set(data.classes())):
        raise UserError(f"{data.train.path}: the class '{names[min(absent)]}' has too few rows: none.")
    words = _given_words(settings, names) or (own.words if own else _usable_names(tokenizer, names))
    ids = syntax.word_ids(tokenizer, names, words) if words else None
    source = settings.template or (own.template if own else None)
    if source and ids:
        template = syntax.with_slots(syntax.parse(source, tokenizer, data.texts, ids), ids, settings.uneven_words)
    else:
        source, template, ids = _search(settings, data, start, max_length, source, ids)
    if words is None:
        spelling = {index: token.removeprefix("Ġ") for token, index in tokenizer.ids.items()}
        words = tuple(spelling[index] for (index,) in ids)
    log.info("Template: %s", source)
    log.info("Label words: %s", ",".join(f"{name}:{word}" for name, word in zip(names, words, strict=True)))
    prompt = cloze.Prompt(words=words, word_ids=ids, score_range=data.score_range)
    if own:
        template = syntax.with_limits(template, own.first_limit, own.other_limit)
    if with_demonstrations(settings, data):
        prompt = dataclasses.replace(
            prompt,
            demonstrations=tuple(demonstrations(data).values()),
            demonstration_limit=own.other_limit if own else None,
            draws=settings.draws or (own.draws if own else 16),
            seed=settings.seed,
        )
    return template, prompt


def demonstrations(data: Data) -> dict[int, cloze.Demonstration]:
    """The training rows that serve as demonstrations, by row number."""
    found, seen = {}, collections.Counter[int]()
    for index, (row, label) in enumerate(zip(data.train.examples if data.train else (), data.classes(), strict=True)):
        seen[label] += 1
        if seen[label] <= _MOST_DEMONSTRATIONS:
            found[index] = cloze.Demonstration(row.texts, label)
    return found


def by_label(values: dict[str, str] | dict[str, float], names: tuple[str, ...], flag: str) -> list:
    """A flag's values in class order. It must name every class, and nothing else."""
    for name in values:
        if name not in names:
            raise UserError(f"{flag}: no training row has the label '{name}'. {suggest(name, names)}")
    if missing := [f"'{name}'" for name in names if name not in values]:
        raise UserError(f"{flag}: nothing is given for the class {some(missing)}.")
    return [values[name] for name in names]


def _given_words(settings: TrainSettings, names: tuple[str, ...]) -> tuple[str, ...] | None:
    return tuple(by_label(settings.label_words, names, "--label_words")) if settings.label_words else None


def _usable_names(tokenizer: Tokenizer, names: tuple[str, ...]) -> tuple[str, ...] | None:
    if words := search.from_names(names):
        with contextlib.suppress(UserError):
            syntax.word_ids(tokenizer, names, words)
            return words
    log.info("The labels are not words that the model knows, so label words are searched for.")
    return None


def _search(
    settings: TrainSettings, data: Data, start: Start, max_length: int, source: str | None, ids: syntax.WordIds | None
) -> tuple[str, Template, syntax.WordIds]:
    if data.train is None:
        raise UserError("With no labelled rows to search on, give both --template and --label_words.")
    tokenizer, candidates = start.card.tokenizer, {}

    def add(source: str) -> None:
        template = syntax.parse(source, tokenizer, data.texts, ids or ())
        if ids is None and slot_count(template) > 1:
            raise UserError(f"The template '{source}' has several masks, so it needs --label_words.")
        template = syntax.with_slots(template, ids or ((0,),), settings.uneven_words)
        Formatter(tokenizer, template, max_length)  # refuses one that cannot fit
        candidates[source] = template

    for candidate in () if source else search.templates_for(data):
        with contextlib.suppress(UserError):  # a small vocabulary may lack its words
            add(candidate)
    if not candidates:
        add(source or "{mask} {text}" + " {text_pair}" * (data.texts == 2))
    model = start.build(search.MaskFiller, settings, tf.distribute.get_strategy())
    searcher = search.Search(model, tokenizer, data, max_length)
    fits = {source: searcher.fit(template, ids) for source, template in candidates.items()}
    best = max(fits, key=lambda source: fits[source][0])
    return best, candidates[best], fits[best][1]
