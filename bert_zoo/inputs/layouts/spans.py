"""Entities as offsets into a text, as doccano, Prodigy, Label Studio, spaCy and CLUENER write them."""

import bisect
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bert_zoo.errors import UserError, shorten
from bert_zoo.formatting.tags import Entity

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")  # UTF-16 needs two units for each of these, such as an emoji
_SPACED_LETTER = re.compile(r"(?![\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\ud7af])\w")


class Span(NamedTuple):
    """An entity with its offsets as the file gives them, and with its words if the file repeats them."""

    start: int
    end: int
    label: str
    mention: str | None = None


def parse(marks: Any, place: str) -> list[Span]:
    try:
        return list(_spans(marks))
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise UserError(
            f'{place}: each entity must be [start, end, "TYPE"], or an object with a start, an end and a label.'
        ) from None


def _spans(marks: Any) -> Iterator[Span]:
    if isinstance(marks, dict):  # CLUENER's, whose ends are included
        for label, mentions in marks.items():
            for mention, places in mentions.items():
                yield from (Span(int(start), int(last) + 1, label, mention) for start, last in places)
        return
    for mark in marks:
        mention = None
        if isinstance(mark, dict):
            suffix = "_offset" if "start_offset" in mark else ""
            start, end, mention = mark[f"start{suffix}"], mark[f"end{suffix}"], mark.get("text")
            labels = mark["labels"] if isinstance(mark.get("labels"), list) else [mark["label"]]
        else:
            start, end, *labels = mark
        (label,) = labels
        if not isinstance(label, str) or not label.strip():
            raise TypeError(label)
        yield Span(_offset(start), _offset(end), label.strip(), mention if isinstance(mention, str) else None)


def _offset(value: Any) -> int:
    """A whole number, which pandas may have written as 3.0."""
    number = float(value)
    if not number.is_integer():
        raise ValueError(value)
    return int(number)


def from_utf16(text: str, spans: Sequence[Span]) -> list[Span]:
    """The spans by character, where the file counts as JavaScript does. An offset inside an emoji becomes -1."""
    second_units = [found.start() + before + 1 for before, found in enumerate(_ASTRAL.finditer(text))]

    def by_character(offset: int) -> int:
        before = bisect.bisect_left(second_units, offset)
        return -1 if second_units[before : before + 1] == [offset] else offset - before

    return [span._replace(start=by_character(span.start), end=by_character(span.end)) for span in spans]


def counts_utf16(rows: Sequence[tuple[str, str, Sequence[Span]]]) -> bool:
    """Whether a file's offsets count an emoji as two, as a browser's do. Refuses a file that does not show which.

    Args:
        rows: Each row's place, text and spans.
    """
    votes = {True: 0, False: 0}
    doubt = None
    for place, text, spans in rows:
        for span, shifted in zip(spans, from_utf16(text, spans), strict=True):
            if span != shifted:
                doubt = doubt or (place, text[span.start : span.end], text[shifted.start : shifted.end])
                if gain := _fit(text, shifted) - _fit(text, span):
                    votes[gain > 0] += 1
    if doubt is None:
        return False
    for answer in (True, False):
        if votes[answer] > 3 * votes[not answer]:
            return answer
    place, by_character, by_unit = doubt
    raise UserError(
        f"{place}: cannot tell whether the offsets count an emoji as one or as two. Pass --offsets=characters if the "
        f"entity is '{shorten(by_character)}', or --offsets=utf16 if it is '{shorten(by_unit)}'."
    )


def _fit(text: str, span: Span) -> int:
    """How much the span is like an entity: 0 if it cannot be one, and more for each edge that is a word's edge."""
    mention = text[span.start : span.end]
    if not 0 <= span.start < span.end <= len(text):
        return 0
    if span.mention is not None and span.mention.strip() == mention.strip():
        return 4 + (span.mention == mention)
    edges = ((mention[0], text[: span.start][-1:]), (mention[-1], text[span.end : span.end + 1]))
    return 1 + sum(inner.isalnum() and not all(map(_SPACED_LETTER.match, (inner, outer))) for inner, outer in edges)


def entities(text: str, spans: Sequence[Span], place: str) -> list[Entity]:
    """The distinct spans in order, without any spaces at their edges."""
    found = set()
    for start, end, label, _ in spans:
        span = f"the span from {start} to {end}"
        if not 0 <= start <= end <= len(text):
            raise UserError(f"{place}: {span} lies outside the text, which has {len(text)} characters.")
        mention = text[start:end]
        if not mention.strip():
            raise UserError(f"{place}: {span} holds no text.")
        found.add(Entity(end - len(mention.lstrip()), start + len(mention.rstrip()), label))
    return sorted(found)


def check_mentions(text: str, spans: Sequence[Span], place: str) -> None:
    """Where a file repeats an entity's words, the offsets must give them. They do not if the text was edited."""

    def letters(words: str) -> str:  # Label Studio spells a line break in the words as \\n
        return re.sub(r"\\[nrt]|\W", "", words.casefold())

    for start, end, _, mention in spans:
        if mention is not None and letters(mention) != letters(text[start:end]):
            raise UserError(
                f"{place}: the span from {start} to {end} is '{shorten(text[start:end])}', but the file says that it "
                f"is '{shorten(mention)}'. If the offsets are right, pass --literal_labels."
            )


def without_overlaps(spans: Sequence[Entity], place: str | None) -> tuple[Entity, ...]:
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
