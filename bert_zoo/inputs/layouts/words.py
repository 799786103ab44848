"""Makes a text and its entities of words and their tags, however a corpus spells them."""

import itertools
import re
from collections.abc import Sequence

from bert_zoo import scripts
from bert_zoo.errors import UserError, shorten
from bert_zoo.formatting import tags
from bert_zoo.formatting.tags import Entity
from bert_zoo.inputs.layouts.base import Glued, Sentence
from bert_zoo.tables.rows import Table

UNTYPED = "ENTITY"  # the type of entities that are tagged with only B and I

_CHINESE = re.compile(f"[{scripts.CHINESE}]")
_WRITTEN_BY_CHARACTER = re.compile(rf"[\u0e00-\u0eff{scripts.CHINESE_OR_JAPANESE}\uac00-\ud7af]|\s|$")
_LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z]+)*:(?=.)")  # WikiANN writes en:Anna
_POSITION = re.compile(r"(?<=.)\d+$")  # the Weibo corpus writes each character's place in its word: 李0 华1
# Other ways to write B-PER: B_PER, b-PER, PER-B and a lone B.
_OTHER_TAGS = (
    re.compile(r"(?P<prefix>[BIMELSUbimelsu])[-_](?P<type>.+)"),
    re.compile(r"(?P<type>.+)[-_](?P<prefix>[BIMELSU])"),
    re.compile(r"(?P<prefix>[BIMELSU])(?P<type>)"),
)


def without_marks(sentences: list[Sentence]) -> list[Sentence]:
    """The sentences without a mark that every word of the file carries, and that is therefore no text."""
    words = [word for sentence in sentences for word in sentence.words]
    if len(words) > 1 and all(map(_LANGUAGE.match, words)):
        return [each._replace(words=[word.partition(":")[2] for word in each.words]) for each in sentences]
    if any(map(_CHINESE.match, words)) and all(map(_POSITION.search, words)):
        return [each._replace(words=[_POSITION.sub("", word) for word in each.words]) for each in sentences]
    return sentences


def with_usual_tags(sentences: list[Sentence], table: Table) -> list[Sentence]:
    """The sentences with tags like B-PER. Bare types, as in `PER PER O`, stand for I-PER. Refuses what is no tag."""
    used = {tag for sentence in sentences for tag in sentence.tags}
    spellings = _usual_spellings(used)
    for sentence in sentences:
        for tag, line in zip(sentence.tags, sentence.lines, strict=False):
            if not tags.is_well_formed(spellings.get(tag, tag)):
                advice = (
                    "Write the tags' names in place of their numbers."
                    if tag.isdecimal()
                    else "Use O, B-PER, I-PER and so on. If the tags are in another column, give it as --label_column."
                )
                raise UserError(f"{table.place(line)}: '{shorten(tag)}' is not a tag. {advice}")
    return [each._replace(tags=[spellings.get(tag, tag) for tag in each.tags]) for each in sentences]


def _usual_spellings(used: set[str]) -> dict[str, str]:
    """The usual spelling of each tag, if the whole file follows one other scheme. Every scheme has an O."""
    outside = {tags.OUTSIDE, "o"} & used
    others = used - outside
    if len(outside) != 1 or (tags.OUTSIDE in used and all(map(tags.is_well_formed, others))):
        return {}
    spellings = dict.fromkeys(outside, tags.OUTSIDE)
    for scheme in _OTHER_TAGS:
        found = [match for tag in others if (match := scheme.fullmatch(tag))]
        if len(found) == len(others):
            return spellings | {each[0]: f"{each['prefix'].upper()}-{each['type'] or UNTYPED}" for each in found}
    if any(map(tags.is_well_formed, others)):
        return {}
    return spellings | {tag: f"I-{tag}" for tag in others if re.fullmatch(r"[^\W\d_][\w./ -]*", tag)}


def joined(sentence: Sentence, literal: bool) -> tuple[str, tuple[Entity, ...]]:
    """The words joined by spaces, and the entities by character. Text with a row for each character gets no spaces.

    With `literal`, only Chinese goes without spaces.
    """
    by_character = _CHINESE if literal else _WRITTEN_BY_CHARACTER
    is_by_character = all(len(word) <= 1 for word in sentence.words) and any(map(by_character.match, sentence.words))
    words = [word or " " for word in sentence.words]
    gaps = ["" if is_by_character or (isinstance(word, Glued) and not literal) else " " for word in words]
    pieces: Sequence[str] = [word + gap for word, gap in zip(words, gaps, strict=True)]
    starts = list(itertools.accumulate(map(len, pieces), initial=0))
    entities = [
        Entity(starts[start], starts[end - 1] + len(words[end - 1]), label)
        for start, end, label in tags.entities_of(sentence.tags)
    ]
    return "".join([*pieces[:-1], *words[-1:]]), tuple(entities)
