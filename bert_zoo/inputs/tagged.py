"""Reads texts with their entities: CoNLL's columns, words with tags, or the character spans of doccano and CLUENER."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, shorten, suggest
from bert_zoo.fileio import files
from bert_zoo.fileio.compression import binary_format
from bert_zoo.fileio.memory_table import MemoryTable, TableSource
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs import json_rows, line_formats, table
from bert_zoo.inputs.examples import whole_characters
from bert_zoo.inputs.rows import typed
from bert_zoo.settings.commands import FileSettings
from bert_zoo.text import tags
from bert_zoo.text.tags import Entity

_WORD_KEYS = ("tokens", "words")
_TAG_KEYS = ("tags", "ner_tags", "labels", "ner", "label")
_TEXT_KEYS = ("text", "data")
_SPAN_KEYS = ("entities", "spans", "label", "labels")
_PREFIX = re.compile(r"[@#](?=\w)")  # of a handle or a hashtag
_CHINESE = re.compile("[\u3400-\u9fff]")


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
    known = tags.types_of(labels) if labels else None
    if is_plain_text(source, settings.encoding):
        examples = list(_read_conll(source, settings, known))
    else:
        examples = list(_read_records(source, settings, known, may_overlap))
    if not examples:
        raise UserError(f"{source}: it has no tagged text.")
    found = sorted({entity.label for example in examples for entity in example.entities})
    if not (labels or found):
        raise UserError(f"{source}: none of its texts has an entity, so there is nothing to learn.")
    return Tagged(str(source), examples, tuple(labels or tags.bio(found)))


def unlabelled(source: TableSource, settings: FileSettings) -> list[tuple[TaggedText, dict[str, Any]]]:
    """Reads a file that `holds_words`, to predict. Any tags are ignored.

    Returns:
        For each sentence, its example, and a record with its `id`, if it has one, and the `text` that its words make.
    """
    sentences: list[tuple[int, list[str], dict[str, Any]]] = []
    if is_plain_text(source, settings.encoding):
        column = _column_number(settings.text_column, "--text_column", 0)
        numbered = enumerate(TextFile(str(source), settings.encoding).lines(), 1)
        for is_blank, lines in itertools.groupby(numbered, lambda entry: not entry[1].strip()):
            kept = [(number, line) for number, line in lines if not line.startswith(("# ", "-DOCSTART-"))]
            if kept and not is_blank:
                sentences.append((kept[0][0], [_fields(line)[column] for _, line in kept], {}))
    else:
        opened = table.open_table(source, settings.encoding, None, need_columns=True)
        for line, cells in opened.rows():
            record = dict(zip(opened.keys or (), cells, strict=False))
            words = _first_present(record, settings.text_column, _WORD_KEYS)
            if not isinstance(words, list):
                raise UserError(f"{opened.place(line)}: expected a list of 'tokens'.")
            row_id = {"id": typed(record["id"])} if "id" in record else {}
            sentences.append((line, [whole_characters(str(word)) for word in words], row_id))
    examples = [(_from_words(words, (), line), row_id) for line, words, row_id in sentences]
    return [(example, row_id | {"text": example.texts[0]}) for example, row_id in examples]


def is_plain_text(source: TableSource, encoding: str | None) -> bool:
    """Whether `source` is a text file that is not JSON."""
    if isinstance(source, MemoryTable):
        return False
    (path,) = table.source_paths(source)
    if path.is_dir() or binary_format(path) or table.ending(source) in table.JSON_ENDINGS:
        return False
    return not json_rows.looks_like_json(TextFile(source, encoding))


def holds_words(source: TableSource, settings: FileSettings) -> bool:
    """Whether `source` gives each text as a list of words with their tags, and not as a string."""
    if is_plain_text(source, settings.encoding):
        return line_formats.is_tagging_data(TextFile(str(source), settings.encoding))
    keys = set(table.open_table(source, settings.encoding, None, need_columns=False).keys or ())
    return settings.text_column is None and not keys.isdisjoint(_WORD_KEYS) and keys.isdisjoint(_TEXT_KEYS)


def _read_conll(source: TableSource, settings: FileSettings, known: Sequence[str] | None) -> Iterator[TaggedText]:
    """A word a line, with its tag in the last column, and a blank line after each sentence."""
    file = TextFile(str(source), settings.encoding)
    word_column = _column_number(settings.text_column, "--text_column", 0)
    tag_column = _column_number(settings.label_column, "--label_column", -1)
    width = None
    numbered = enumerate(file.lines(), 1)
    for is_blank, lines in itertools.groupby(numbered, lambda entry: not entry[1].strip()):
        words: list[str] = []
        word_tags: list[str] = []
        first_line = 0
        for number, line in [] if is_blank else lines:
            fields = _fields(line)
            is_comment = line.startswith("# ") and not words and not tags.is_well_formed(fields[-1])
            if is_comment or fields[0] == "-DOCSTART-":
                continue
            place = f"{source}, line {number}"
            width = width or max(2, len(fields), word_column + 1, tag_column + 1)
            if len(fields) != width:
                raise UserError(
                    f"{place}: expected {width} columns, but found {len(fields)}. Each line needs a word and its tag, "
                    "with tabs or spaces between them."
                )
            first_line = first_line or number
            words.append(fields[word_column])
            word_tags.append(_checked_tag(fields[tag_column], known, place))
        if words:
            yield _from_words(words, word_tags, first_line)


def _fields(line: str) -> list[str]:
    """Where there are tabs, a word may hold a space, or be one."""
    line = line.rstrip(" \t\n")
    if "\t" in line:
        return [field.strip(" ") for field in line.split("\t")]
    return re.split(" +", line.lstrip(" "))


def _column_number(given: str | None, flag: str, default: int) -> int:
    if given is None:
        return default
    if not given.isdecimal():
        raise UserError(f"{flag}: CoNLL's columns have no names. Give a number, counted from 0.")
    return int(given)


def _read_records(
    source: TableSource, settings: FileSettings, known: Sequence[str] | None, may_overlap: bool
) -> Iterator[TaggedText]:
    """JSON, Parquet or rows in memory. A row has either words and their tags, or a text and spans."""
    opened = table.open_table(source, settings.encoding, None, need_columns=True)
    left_out = 0
    for line, cells in opened.rows():
        place, record = opened.place(line), dict(zip(opened.keys or (), cells, strict=False))
        has_spans = _first_present(record, None, ("entities", "spans")) is not None
        content = _first_present(record, settings.text_column, _TEXT_KEYS if has_spans else _WORD_KEYS + _TEXT_KEYS)
        marks = _first_present(record, settings.label_column, _SPAN_KEYS if isinstance(content, str) else _TAG_KEYS)
        if isinstance(content, str) and isinstance(marks, list | dict):
            spans = _checked_spans(content, marks, known, place)
            apart = _without_overlaps(spans, None if may_overlap else place)
            left_out += len(spans) - len(apart)
            yield TaggedText((content,), apart, line)
        elif isinstance(content, list) and isinstance(marks, list):
            if len(content) != len(marks):
                raise UserError(f"{place}: it has {len(content)} tokens, but {len(marks)} tags.")
            word_tags = [_checked_tag(str(tag), known, place) for tag in marks]
            yield _from_words([str(word) for word in content], word_tags, line)
        else:
            raise UserError(
                f"{place}: expected lists of 'tokens' and 'tags', or a 'text' and a list of 'entities'. "
                "If they have other names, give those as --text_column and --label_column."
            )
    if left_out:
        log.info("%s: left out %d entities that overlap an earlier or a longer one.", source, left_out)


def _first_present(record: Mapping[str, Any], named: str | None, usual: Sequence[str]) -> Any:
    return next((record[key] for key in ([named] if named else usual) if record.get(key) is not None), None)


def _from_words(words: Sequence[str], word_tags: Sequence[str], line: int) -> TaggedText:
    """Joins words by spaces. Chinese that has a line for each character gets none."""
    is_by_character = all(len(word) <= 1 for word in words) and any(map(_CHINESE.match, words))
    gap = "" if is_by_character else " "
    words = [word or " " for word in words]
    starts = list(itertools.accumulate((len(word) + len(gap) for word in words), initial=0))
    entities = [
        Entity(starts[start], starts[end] - len(gap), label) for start, end, label in tags.entities_of(word_tags)
    ]
    return TaggedText((gap.join(words),), tuple(entities), line)


def _checked_tag(tag: str, known: Sequence[str] | None, place: str) -> str:
    if not tags.is_well_formed(tag):
        advice = (
            "Write the tags' names in place of their numbers."
            if tag.isdecimal()
            else "Use O, B-PER, I-PER and so on. If the tags stand in another column, give it as --label_column."
        )
        raise UserError(f"{place}: '{shorten(tag)}' is not a tag. {advice}")
    if tag != tags.OUTSIDE:
        _check_type(tags.parse(tag).label, known, place)
    return tag


def _check_type(label: str, known: Sequence[str] | None, place: str) -> None:
    if known is not None and label not in known:
        raise UserError(f"{place}: the model knows no entity of the type '{shorten(label)}'. {suggest(label, known)}")


def _checked_spans(text: str, marks: Any, known: Sequence[str] | None, place: str) -> list[Entity]:
    """The spans, without any spaces at their edges."""
    try:
        spans = sorted(set(_parse_spans(marks)))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(
            f'{place}: each entity must be [start, end, "TYPE"], or an object with a start, an end and a label.'
        ) from None
    entities: list[Entity] = []
    for start, end, label in spans:
        span = f"the span from {start} to {end}"
        if not 0 <= start <= end <= len(text):
            raise UserError(f"{place}: {span} lies outside the text, which has {len(text)} characters.")
        mention = text[start:end]
        if not mention.strip():
            raise UserError(f"{place}: {span} holds no text.")
        _check_type(label, known, place)
        entities.append(Entity(end - len(mention.lstrip()), start + len(mention.rstrip()), label))
    return entities


def _without_overlaps(spans: Sequence[Entity], place: str | None) -> tuple[Entity, ...]:
    """The spans in order. One that overlaps another is refused at `place`, or with None left out."""
    kept: list[Entity] = []
    for span in sorted(spans, key=lambda each: (each.start, -each.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
        elif place:
            raise UserError(
                f"{place}: the span from {span.start} to {span.end} overlaps the one from {kept[-1].start} to "
                f"{kept[-1].end}. A word can be in only one entity."
            )
    return tuple(kept)


def _parse_spans(marks: Any) -> Iterator[Entity]:
    if isinstance(marks, dict):  # CLUENER's, whose ends are included
        for label, mentions in marks.items():
            for start, last in itertools.chain.from_iterable(mentions.values()):
                yield Entity(int(start), int(last) + 1, label)
        return
    for mark in marks:
        if isinstance(mark, dict):
            suffix = "_offset" if "start_offset" in mark else ""
            start, end, label = mark[f"start{suffix}"], mark[f"end{suffix}"], mark["label"]
        else:
            start, end, label = mark
        if not isinstance(label, str) or not label:
            raise TypeError(label)
        yield Entity(int(start), int(end), label)
