"""Turns the user's template and label words into pieces and token ids.

A template is written with fields, as in `{text} It was {mask}.`, or in LM-BFF's star syntax, as in
`*cls**sent_0*_It_was*mask*.*sep+*`.
"""

import dataclasses
import difflib
import re
import string
from collections.abc import Sequence
from typing import Literal

from bert_zoo import scripts
from bert_zoo.errors import UserError, suggest
from bert_zoo.formatting.template import Edit, Piece, Template, slot_count
from bert_zoo.tokenization.tokenizer import Tokenizer

WordIds = tuple[tuple[int, ...], ...]  # the token ids of each class's label word
_Part = Piece | str  # a string is literal text that has yet to be tokenized

CHINESE_WORD = re.compile(f"[{scripts.CHINESE}]+")

_TEXT_FIELDS = {"text": 0, "text_pair": 1}
_FIELDS = (*_TEXT_FIELDS, "mask")
_SPECIAL_DIRECTIVES: dict[str, Literal["cls", "sep", "mask"]] = {
    "cls": "cls",
    "sep": "sep",
    "sep+": "sep",
    "mask": "mask",
}
_TEXT_DIRECTIVE = re.compile(r"(?P<space>\+?)sent(?P<case>[lu]?)(?P<shorten>-?)_(?P<index>\d+)")
_LABEL_DIRECTIVE = re.compile(r"label_(?P<index>\d+)")
_MISSPELT_DIRECTIVE = re.compile(r"\+?[a-z+-]+_\d+|\+?sent[lu]?[-_]*\d*")


def word_ids(tokenizer: Tokenizer, labels: Sequence[str], words: Sequence[str]) -> WordIds:
    """Tokenizes each class's label word. One that is empty, unknown to the model or shared is refused."""
    label_of_ids: dict[tuple[int, ...], str] = {}
    for label, word in zip(labels, words, strict=True):
        ids = _label_word_ids(tokenizer, word)
        subject = f"The label word '{word}' of the class '{label}'"
        if not word.strip() or not ids:
            raise UserError(f"{subject} is empty. Give one with --label_words.")
        if tokenizer.special_ids.intersection(ids):
            raise UserError(f"{subject} is unknown to the model's vocabulary. Give another with --label_words.")
        if ids in label_of_ids:
            raise UserError(f"{subject} is shared with the class '{label_of_ids[ids]}'. Each class needs its own.")
        label_of_ids[ids] = label
    return tuple(label_of_ids)


def parse(source: str, tokenizer: Tokenizer, text_count: int | None, words: WordIds = ()) -> Template:
    """Reads a template in either syntax.

    Args:
        source: The template as the user wrote it.
        tokenizer: Tokenizes its literal text.
        text_count: How many texts a row has, if that is known.
        words: The label words, for the star syntax's `label_0` and so on.

    Returns:
        The template's pieces, with a first [CLS] and a last [SEP] added where they are missing.
    """
    has_fields = re.search(r"\{(text|text_pair|mask)\}", source)
    parts = _parse_stars(source, words) if "*" in source and not has_fields else _parse_fields(source)
    pieces = _tokenize_literals(parts, tokenizer)
    if not slot_count(tuple(pieces)):
        raise _refusal(source, "has no mask. Put {mask} where the label word belongs, as in '{text} It was {mask}.'")
    _check_texts(source, pieces, text_count)
    if any(tokenizer.special.get("unk") in piece.ids for piece in pieces):
        raise _refusal(source, "holds a word that is unknown to the model's vocabulary.")
    if pieces[0].kind != "cls":
        pieces.insert(0, Piece("cls"))
    if pieces[-1].kind != "sep":
        pieces.append(Piece("sep"))
    return tuple(pieces)


def with_slots(template: Template, words: WordIds, uneven_words: str) -> Template:
    """Widens a single mask to one for each token of the longest label word.

    Words of unequal length keep the single mask, unless `uneven_words` is "own_slots".
    """
    lengths = {len(ids) for ids in words}
    longest, masks = max(lengths), slot_count(template)
    if masks == longest:
        return template
    if masks != 1:
        raise UserError(
            f"The template has {masks} masks, but the longest label word has {longest} token(s). "
            "Write one mask; it is widened where needed."
        )
    if len(lengths) > 1 and uneven_words != "own_slots":
        return template
    widened: list[Piece] = []
    for piece in template:
        widened += [piece] * longest if piece.kind == "mask" else [piece]
    return tuple(widened)


def with_limits(template: Template, first_limit: int | None, other_limit: int | None) -> Template:
    """Sets the most tokens that the first text, and any other, may keep."""
    limited = []
    for piece in template:
        if piece.kind == "text":
            piece = dataclasses.replace(piece, limit=first_limit if piece.index == 0 else other_limit)
        limited.append(piece)
    return tuple(limited)


def _label_word_ids(tokenizer: Tokenizer, word: str) -> tuple[int, ...]:
    """As in LM-BFF, a word is tokenized after a space, unless it is a token that starts with one of `<[.,`."""
    if word.startswith(("<", "[", ".", ",")) and word in tokenizer.ids:
        return (tokenizer.ids[word],)
    # Chinese has no spaces. A byte-level vocabulary has no Chinese tokens, and gets the space all the same.
    if CHINESE_WORD.fullmatch(word) and word[0] in tokenizer.ids:
        return tuple(tokenizer.continuing_ids(word))
    return tuple(tokenizer.word_ids(word))


def _tokenize_literals(parts: Sequence[_Part], tokenizer: Tokenizer) -> list[Piece]:
    """Tokenizes each literal as it would be in the whole sentence, with the label word in place of the mask.

    SentencePiece assumes a space before whatever it is given. That is right at the start of a sentence, but would
    part the stop in `{mask}.` from its word.
    """
    pieces: list[Piece] = []
    for part in parts:
        if isinstance(part, Piece):
            pieces.append(part)
            continue
        starts_a_sentence = not pieces or pieces[-1].kind in ("cls", "sep")
        ids = tokenizer.lists([part])[0] if starts_a_sentence else tokenizer.continuing_ids(part)
        if ids:
            pieces.append(Piece("literal", ids=tuple(ids)))
    return pieces


def _check_texts(source: str, pieces: Sequence[Piece], text_count: int | None) -> None:
    """Each of a row's texts must be in the template exactly once."""
    indices = sorted(piece.index for piece in pieces if piece.kind == "text")
    if text_count == 1 and indices != [0]:
        raise _refusal(source, "must hold {text} once, and no second text, as the rows are single texts.")
    if text_count == 2 and indices != [0, 1]:
        raise _refusal(source, "must hold {text} once and {text_pair} once, as the rows are pairs.")
    if indices not in ([0], [0, 1]):
        raise _refusal(source, "must hold {text} once.")


def _parse_fields(source: str) -> list[_Part]:
    try:
        parsed = list(string.Formatter().parse(source))
    except ValueError:
        raise _refusal(source, "has a lone brace. Write {{ or }} for a brace that is text.") from None
    parts: list[_Part] = []
    literal = ""
    for text_before, field, _, _ in parsed:
        literal += text_before
        if field is None:  # a doubled brace, or the end
            continue
        if field not in _FIELDS:
            raise _refusal(source, f"has the unknown field {{{field}}}. {suggest(field, _FIELDS)}")
        # A token may include the space before it, so that space belongs to the label word or the text.
        if field == "mask":
            parts += [literal.rstrip(), Piece("mask")]
        else:
            edits: tuple[Edit, ...] = ("strip", "space") if literal.endswith(" ") else ("strip",)
            parts += [literal.removesuffix(" "), Piece("text", _TEXT_FIELDS[field], edits=edits)]
        literal = ""
    return [*parts, literal]


def _parse_stars(source: str, words: WordIds) -> list[_Part]:
    return [_parse_directive(part, source, words) for part in source.split("*") if part]


def _parse_directive(part: str, source: str, words: WordIds) -> _Part:
    """What stands between two stars: a directive, or else literal text with `_` for a space."""
    if part in _SPECIAL_DIRECTIVES:
        return Piece(_SPECIAL_DIRECTIVES[part])
    text = _TEXT_DIRECTIVE.fullmatch(part)
    if text:
        return Piece("text", int(text["index"]), edits=_text_edits(text))
    label = _LABEL_DIRECTIVE.fullmatch(part)
    if label and int(label["index"]) < len(words):
        return Piece("literal", ids=words[int(label["index"])])
    if _looks_like_a_directive(part):
        known = "cls, sep, sep+, mask, sent_0, label_0 and so on"
        raise _refusal(source, f"has the unknown directive '{part}'. Known: {known}.")
    return part.replace("_", " ")


def _text_edits(directive: re.Match[str]) -> tuple[Edit, ...]:
    edits: list[Edit] = ["strip"]
    if directive["case"] == "l":
        edits.append("lower_first")
    if directive["case"] == "u":
        edits.append("upper_first")
    if directive["shorten"]:
        edits.append("drop_last")
    if directive["space"]:
        edits.append("space")
    return tuple(edits)


def _looks_like_a_directive(part: str) -> bool:
    if _MISSPELT_DIRECTIVE.fullmatch(part):
        return True
    if part.startswith("_"):
        return False
    return bool(difflib.get_close_matches(part.lower(), _SPECIAL_DIRECTIVES, cutoff=0.75))


def _refusal(source: str, cause: str) -> UserError:
    return UserError(f"The template '{source}' {cause}")
