"""Reads texts with their entities. A file has a word to a row, lists of words and tags, or texts with spans."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, shorten, some, suggest
from bert_zoo.fileio import files
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.formatting import tags
from bert_zoo.formatting.tags import Entity
from bert_zoo.inputs import label_checks, label_parsing, layouts, tagged_tables, understood
from bert_zoo.inputs.examples import whole_characters
from bert_zoo.inputs.layouts import class_numbers, python_lists, spans, word_rows, words
from bert_zoo.inputs.layouts.base import Records, Sentence, Wanted
from bert_zoo.inputs.tagged_tables import holds_words
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables.column_names import SPAN_LISTS, SPAN_TEXTS, TAG_LISTS, WORD_LISTS, plain
from bert_zoo.tables.rows import Table, typed

__all__ = ["Tagged", "TaggedText", "holds_words", "read", "unlabelled"]

_PREFIX = re.compile(r"[@#](?=\w)")  # of a handle or a hashtag


class TaggedText(NamedTuple):
    """One text, and its entities by character, in order."""

    texts: tuple[str]
    entities: tuple[Entity, ...]
    line: int
    label: None = None  # it has no one class by which rows could be held out


@dataclasses.dataclass(frozen=True)
class Tagged:
    """The tagged texts of one file. `labels` are the tags of a model for them, and the rest is as in `Labelled`."""

    path: str
    examples: Sequence[TaggedText]
    labels: tuple[str, ...]
    texts: int = 1
    columns: tuple[str, ...] = ()
    separator: None = None

    def fingerprint(self) -> str:
        return files.digest_json([self.labels, [(example.texts, example.entities) for example in self.examples]])

    def word_prefixes(self) -> str:
        """Those of @ and # that are part of a word here: they stand before letters, and no entity leaves them out."""
        used, split_off = set(), set()
        for example in self.examples:
            entity_starts = {entity.start for entity in example.entities}
            for prefix in _PREFIX.finditer(example.texts[0]):
                used.add(prefix.group())
                if prefix.end() in entity_starts:
                    split_off.add(prefix.group())
        return "".join(sorted(used - split_off))


def read(
    source: TableSource, settings: FileSettings, labels: Sequence[str] | None = None, may_overlap: bool = False
) -> Tagged:
    """Reads a whole file.

    Args:
        source: A file, or rows in memory.
        settings: The flags that describe it.
        labels: The tags of a model. With them, an entity of any other type is refused.
        may_overlap: Whether spans that overlap are left out and counted, as a benchmark's must be, and not refused.
    """
    table = tagged_tables.open_tagged(source, settings)
    if tagged_tables.has_a_word_a_row(table, settings):
        examples = _from_words(list(word_rows.sentences(table, settings, labelled=True)), table, settings, labels)
    else:
        wanted = Wanted("entities", settings.label_column, bool(settings.literal_labels))
        table = layouts.with_plain_rows(table, wanted)
        examples = _from_records(table, settings, labels, may_overlap)
    if not examples:
        raise UserError(f"{source}: it has no tagged text.")
    if not labels:
        found = sorted({entity.label for example in examples for entity in example.entities})
        if not found:
            raise UserError(f"{source}: none of its texts has an entity, so there is nothing to learn.")
        label_parsing.check_class_count(len(found), table.path)
        if not settings.literal_labels:
            label_checks.check_names(found, table.path, settings)
        labels = tags.bio(found)
    _report(examples, table)
    return Tagged(str(source), examples, tuple(labels))


def unlabelled(source: TableSource, settings: FileSettings) -> list[tuple[TaggedText, dict[str, Any]]]:
    """Reads a file that `holds_words`, to predict. Any tags are ignored.

    Returns:
        For each sentence, its example, and a record with its `id`, if it has one, and the `text` that its words make.
    """
    table = tagged_tables.open_tagged(source, settings)
    if tagged_tables.has_a_word_a_row(table, settings):
        sentences = list(word_rows.sentences(table, settings, labelled=False))
    else:
        sentences = []
        for line, record in Records(table):
            content = python_lists.parsed(record.get(_key(record, settings.text_column, WORD_LISTS)))
            sentences.append(Sentence(_words(content, table.place(line)), [], [line], typed(record.get("id"))))
    if not sentences:
        raise UserError(f"{source}: it has no words.")
    has_ids = any(sentence.id is not None for sentence in sentences)
    examples = _from_words(sentences, table, settings, None)
    return [
        (example, ({"id": sentence.id} if has_ids else {}) | {"text": example.texts[0]})
        for example, sentence in zip(examples, sentences, strict=True)
    ]


def _report(examples: Sequence[TaggedText], table: Table) -> None:
    entity_count = sum(len(example.entities) for example in examples)
    log.info("%s: %s texts, with %s entities.", table.path, f"{len(examples):,}", f"{entity_count:,}")
    example = next((example for example in examples if example.entities), examples[0])
    found = [f"{understood.quoted(example.texts[0][start:end])} as {label}" for start, end, label in example.entities]
    understood.log_row(table.place(example.line), example.texts, some(found) or "no entity")


def _from_words(
    sentences: list[Sentence], table: Table, settings: FileSettings, labels: Sequence[str] | None
) -> list[TaggedText]:
    if not settings.literal_labels:
        sentences = words.without_marks(sentences)
    known = set(tags.types_of(labels)) if labels else None
    examples = []
    for sentence in words.with_usual_tags(sentences, table):
        for tag, line in zip(sentence.tags, sentence.lines, strict=False):
            if tag != tags.OUTSIDE:
                _check_type(tags.parse(tag).label, known, table.place(line))
        text, entities = words.joined(sentence, bool(settings.literal_labels))
        examples.append(TaggedText((whole_characters(text),), entities, sentence.lines[0]))
    return examples


class _Marked(NamedTuple):
    """A text with its spans as the file gives them."""

    line: int
    text: str
    spans: list[spans.Span]


def _from_records(
    table: Table, settings: FileSettings, labels: Sequence[str] | None, may_overlap: bool
) -> list[TaggedText]:
    """Each row has either words and their tags, or a text and spans."""
    rows = [_row(line, record, table, settings) for line, record in Records(table)]
    marked = [row for row in rows if isinstance(row, _Marked)]
    with_spans = iter(_from_spans(marked, table, settings, labels, may_overlap))
    with_words = iter(_from_words([row for row in rows if isinstance(row, Sentence)], table, settings, labels))
    return [next(with_spans if isinstance(row, _Marked) else with_words) for row in rows]


def _row(line: int, record: Mapping[str, Any], table: Table, settings: FileSettings) -> Sentence | _Marked:
    place = table.place(line)
    has_spans = _key(record, None, ("entities", "spans", "ents")) is not None
    text_key = _key(record, settings.text_column, SPAN_TEXTS if has_spans else WORD_LISTS + SPAN_TEXTS)
    content = record.get(text_key)
    is_words = isinstance(content, list) or plain(text_key) in WORD_LISTS
    label_key = _key(record, settings.label_column, TAG_LISTS if is_words else SPAN_LISTS + TAG_LISTS)
    marks = python_lists.parsed(record.get(label_key))

    is_tags = isinstance(marks, list) and bool(marks) and not any(isinstance(mark, list | dict) for mark in marks)
    if is_words or is_tags:  # a text that only looks like a list stays a text
        content = python_lists.parsed(content)
    if isinstance(content, str) and isinstance(marks, list | dict) and not (is_words and is_tags):
        return _Marked(line, whole_characters(str(content)), spans.parse(marks, place))
    if not (isinstance(content, list) and isinstance(marks, list)):
        raise UserError(
            f"{place}: expected lists of 'tokens' and 'tags', or a 'text' and a list of 'entities'. "
            "If they have other names, give those as --text_column and --label_column."
        )
    if len(content) != len(marks):
        raise UserError(f"{place}: it has {len(content)} tokens, but {len(marks)} tags.")
    if names := table.class_names.get(label_key):
        marks = class_numbers.named_at(names, marks, place)
    return Sentence(_words(content, place), [str(tag) for tag in marks], [line] * max(1, len(content)))


def _key(record: Mapping[str, Any], named: str | None, usual: Sequence[str]) -> Any:
    """The key that a flag gives by name or by number, or else the first usual one that has a value, or else None."""
    keys = {plain(key): key for key, value in record.items() if value is not None}
    if named:
        return ({str(number): key for number, key in enumerate(record)} | keys).get(plain(named))
    return next((keys[name] for name in usual if name in keys), None)


def _words(content: Any, place: str) -> list[str]:
    if not isinstance(content, list) or any(word is None or isinstance(word, list | dict) for word in content):
        raise UserError(f"{place}: expected a list of 'tokens', each of them a word.")
    return [str(word) for word in content]


def _from_spans(
    rows: Sequence[_Marked], table: Table, settings: FileSettings, labels: Sequence[str] | None, may_overlap: bool
) -> list[TaggedText]:
    if settings.offsets:
        is_utf16 = settings.offsets == "utf16"
    else:
        is_utf16 = spans.counts_utf16([(table.place(line), text, marks) for line, text, marks in rows])
    if is_utf16:
        log.info("%s: its offsets count an emoji as two characters, as JavaScript does.", table.path)
    known = set(tags.types_of(labels)) if labels else None
    examples = []
    left_out = 0
    for line, text, marks in rows:
        place = table.place(line)
        by_character = spans.from_utf16(text, marks) if is_utf16 else marks
        entities = spans.entities(text, by_character, place)
        if not (may_overlap or settings.literal_labels):
            spans.check_mentions(text, by_character, place)
        for entity in entities:
            _check_type(entity.label, known, place)
        apart = spans.without_overlaps(entities, None if may_overlap else place)
        left_out += len(entities) - len(apart)
        examples.append(TaggedText((text,), apart, line))
    if left_out:
        log.info("%s: left out %d entities that overlap an earlier or a longer one.", table.path, left_out)
    return examples


def _check_type(label: str, known: set[str] | None, place: str) -> None:
    if re.search(r"[\x00-\x1f]", label):
        raise UserError(f"{place}: the type {shorten(label)!r} holds a line break or another control character.")
    if known is not None and label not in known:
        raise UserError(f"{place}: the model knows no entity of the type '{shorten(label)}'. {suggest(label, known)}")
