"""Entities, and the tags such as B-LOC and I-LOC that spell them out word by word."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

OUTSIDE = "O"

# Begin, inside or middle, end or last, single or unit. These cover BIO, IOB1, BIOES, BILOU and BMES.
_OPENING, _CLOSING = "BSU", "ELSU"
_PREFIXES = "BIMELSU"


class Entity(NamedTuple):
    """A stretch `[start:end]` of a text or of a list of words, and its type."""

    start: int
    end: int
    label: str


class Tag(NamedTuple):
    """What a tag says of its word."""

    label: str  # the entity's type, or "" outside any
    opens: bool  # whether an entity begins here even if the word before is of the same type
    closes: bool  # whether one ends here even if the word after is


def is_well_formed(tag: str) -> bool:
    return tag == OUTSIDE or (len(tag) > 2 and tag[0] in _PREFIXES and tag[1] == "-")


def parse(tag: str) -> Tag:
    """A tag with no prefix, which a tagger from another library may have, counts as inside an entity of that name."""
    if tag == OUTSIDE:
        return Tag("", opens=False, closes=False)
    if not is_well_formed(tag):
        return Tag(tag, opens=False, closes=False)
    return Tag(tag[2:], opens=tag[0] in _OPENING, closes=tag[0] in _CLOSING)


def entities_of(tags: Iterable[str]) -> list[Entity]:
    """The entities, by word, that one sentence's tags spell. As in CoNLL's scorer, a stray I- begins an entity."""
    entities: list[Entity] = []
    previous = parse(OUTSIDE)
    for index, tag in enumerate(map(parse, tags)):
        goes_on = tag.label == previous.label and not tag.opens and not previous.closes
        if tag.label and goes_on:
            entities[-1] = entities[-1]._replace(end=index + 1)
        elif tag.label:
            entities.append(Entity(index, index + 1, tag.label))
        previous = tag
    return entities


def bio(types: Iterable[str]) -> tuple[str, ...]:
    """The tags of a model that is trained on entities of these types."""
    return (OUTSIDE, *(f"{prefix}-{name}" for name in types for prefix in "BI"))


def types_of(tags: Sequence[str]) -> tuple[str, ...]:
    """The types of entity that a model with these tags knows, in order."""
    return tuple(dict.fromkeys(label for label, _, _ in map(parse, tags) if label))
