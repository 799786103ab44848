"""Turns the user's template and label words into pieces and token ids."""

import dataclasses
import difflib
import re
import string
from collections.abc import Callable, Sequence
from typing import Any

from bert_zoo.errors import UserError, suggest
from bert_zoo.text.template import Edit, Piece, Template, slot_count
from bert_zoo.text.tokenizer import Tokenizer

WordIds = tuple[tuple[int, ...], ...]

_FIELDS = {"text": 0, "text_pair": 1}
_SENTENCE = re.compile(r"(\+?)sent([lu]?)(-?)_(\d+)")
_SPECIAL: dict[str, Any] = {"cls": "cls", "sep": "sep", "sep+": "sep", "mask": "mask"}


def word_ids(tokenizer: Tokenizer, labels: Sequence[str], words: Sequence[str]) -> WordIds:
    """A word is tokenized after a space, unless it is a token that starts with one of `<[.,`."""
    owners: dict[tuple[int, ...], str] = {}
    for label, word in zip(labels, words, strict=True):
        whole = word.startswith(tuple("<[.,")) and word in tokenizer.ids
        ids = (tokenizer.ids[word],) if whole else _ids(tokenizer, " " + word)
        about = f"The label word '{word}' of the class '{label}'"
        if not word.strip() or not ids:
            raise UserError(f"{about} is empty. Give one with --label_words.")
        if set(ids) & set(tokenizer.special.values()):
            raise UserError(f"{about} is unknown to the model's vocabulary. Give another with --label_words.")
        if ids in owners:
            raise UserError(f"{about} is shared with the class '{owners[ids]}'. Each class needs its own.")
        owners[ids] = label
    return tuple(owners)


def parse(source: str, tokenizer: Tokenizer, texts: int | None, words: WordIds = ()) -> Template:
    """`texts` is how many a row has, if that is known. [CLS] and a last [SEP] are added where they are missing."""

    def refuse(cause: str) -> UserError:
        return UserError(f"The template '{source}' {cause}")

    starred = "*" in source and not re.search(r"\{(text|text_pair|mask)\}", source)
    parts = _stars(source, words, refuse) if starred else _braces(source, refuse)
    pieces = [Piece("literal", ids=_ids(tokenizer, part)) if isinstance(part, str) else part for part in parts]
    pieces = [piece for piece in pieces if piece.kind != "literal" or piece.ids]
    if not slot_count(tuple(pieces)):
        raise refuse("has no mask. Put {mask} where the label word belongs, as in '{text} It was {mask}.'")
    indices = sorted(piece.index for piece in pieces if piece.kind == "text")
    if indices != list(range(texts or min(2, len(indices)) or 1)):
        needed = "{text} once and {text_pair} once" if texts == 2 else "{text} once"
        rows = {1: ", and no second text, as the rows are single texts", 2: ", as the rows are pairs", None: ""}
        raise refuse(f"must hold {needed}{rows[texts]}.")
    if any(tokenizer.special["unk"] in piece.ids for piece in pieces):
        raise refuse("holds a word that is unknown to the model's vocabulary.")
    first = [] if pieces[0].kind == "cls" else [Piece("cls")]
    return (*first, *pieces, *([] if pieces[-1].kind == "sep" else [Piece("sep")]))


def with_slots(template: Template, words: WordIds, uneven: str) -> Template:
    """Widens a single mask to the longest label word."""
    lengths, slots = {len(ids) for ids in words}, slot_count(template)
    if slots not in (1, max(lengths)):
        raise UserError(
            f"The template has {slots} masks, but the longest label word has {max(lengths)} token(s). "
            "Write one mask; it is widened where needed."
        )
    copies = max(lengths) if slots == 1 and (len(lengths) == 1 or uneven == "own_slots") else 1
    return tuple(piece for piece in template for _ in range(copies if piece.kind == "mask" else 1))


def with_limits(template: Template, first: int | None, other: int | None) -> Template:
    return tuple(
        dataclasses.replace(piece, limit=other if piece.index else first) if piece.kind == "text" else piece
        for piece in template
    )


def _ids(tokenizer: Tokenizer, text: str) -> tuple[int, ...]:
    return tuple(tokenizer([text]).to_list()[0])


def _braces(source: str, refuse: Callable[[str], UserError]) -> list[Piece | str]:
    try:
        fields = list(string.Formatter().parse(source))
    except ValueError:
        raise refuse("has a lone brace. Write {{ or }} for a brace that is text.") from None
    parts: list[Piece | str] = []
    literal = ""
    for text, name, _, _ in fields:
        literal += text
        if name is None:
            continue
        if name not in (*_FIELDS, "mask"):
            raise refuse(f"has the unknown field {{{name}}}. {suggest(name, (*_FIELDS, 'mask'))}")
        # A BPE token includes the space before it, so that space belongs to the label word or the text.
        edits: tuple[Edit, ...] = ("strip", "space") if literal.endswith(" ") else ("strip",)
        if name == "mask":
            parts += [literal.rstrip(), Piece("mask")]
        else:
            parts += [literal.removesuffix(" "), Piece("text", _FIELDS[name], edits=edits)]
        literal = ""
    return [*parts, literal]


def _stars(source: str, words: WordIds, refuse: Callable[[str], UserError]) -> list[Piece | str]:
    parts: list[Piece | str] = []
    for part in filter(None, source.split("*")):
        if part in _SPECIAL:
            parts.append(Piece(_SPECIAL[part]))
        elif found := _SENTENCE.fullmatch(part):
            space, case, shorten, index = found.groups()
            asked: dict[Edit, Any] = {"strip": True, "lower_first": case == "l", "upper_first": case == "u"}
            asked |= {"drop_last": shorten, "space": space}
            parts.append(Piece("text", int(index), edits=tuple(edit for edit, on in asked.items() if on)))
        elif re.fullmatch(r"label_\d+", part) and int(part[6:]) < len(words):
            parts.append(Piece("literal", ids=words[int(part[6:])]))
        elif _looks_like_a_directive(part):
            raise refuse(f"has the unknown directive '{part}'. Known: cls, sep, sep+, mask, sent_0, label_0 and so on.")
        else:
            parts.append(part.replace("_", " "))
    return parts


def _looks_like_a_directive(part: str) -> bool:
    if re.fullmatch(r"\+?[a-z+-]+_\d+|\+?sent[lu]?[-_]*\d*", part):
        return True
    return not part.startswith("_") and bool(difflib.get_close_matches(part.lower(), _SPECIAL, cutoff=0.75))
