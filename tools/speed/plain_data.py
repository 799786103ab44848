"""Google's data script in plain Python: `create_pretraining_data`, with a tokenizer that goes character by character.

It takes that command's flags, and writes the same records.
"""

import sys
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

from bert_zoo import tf_startup
from bert_zoo.cli import commands

_IDEOGRAPHS = [(0x4E00, 0x9FFF), (0x3400, 0x4DBF), (0xF900, 0xFAFF)]
_IDEOGRAPHS += [(0x20000, 0x2A6DF), (0x2A700, 0x2CEAF), (0x2F800, 0x2FA1F)]
_SYMBOLS = frozenset("$+<=>^`|~")  # ASCII that BERT counts as punctuation and Unicode does not
_LONGEST_WORD = 200


def _cleaned(character: str) -> str:
    """White space becomes a space, a control character goes, and an ideograph is set between spaces."""
    category = unicodedata.category(character)
    if character in "\t\n\r" or category == "Zs":
        return " "
    if character == "\ufffd" or category in ("Cc", "Cf"):
        return ""
    code = ord(character)
    if code >= 0x3400 and any(first <= code <= last for first, last in _IDEOGRAPHS):
        return f" {character} "
    return character


def _words(text: str, lower_case: bool) -> Iterator[str]:
    for word in "".join(map(_cleaned, text)).split():
        if lower_case:
            decomposed = unicodedata.normalize("NFD", word.lower())
            word = "".join(character for character in decomposed if unicodedata.category(character) != "Mn")
        yield from "".join(map(_spaced_if_punctuation, word)).split()


def _spaced_if_punctuation(character: str) -> str:
    is_punctuation = character in _SYMBOLS or unicodedata.category(character).startswith("P")
    return f" {character} " if is_punctuation else character


def _pieces(word: str, ids: dict[str, int]) -> list[int]:
    """WordPiece: takes the longest known piece again and again. A word that this cannot cover is unknown."""
    if len(word) > _LONGEST_WORD:
        return [ids["[UNK]"]]
    pieces = []
    start = 0
    while start < len(word):
        prefix = "##" if start else ""
        end = len(word)
        while end > start and prefix + word[start:end] not in ids:
            end -= 1
        if end == start:
            return [ids["[UNK]"]]
        pieces.append(ids[prefix + word[start:end]])
        start = end
    return pieces


def lists(tokenizer: Any, texts: Sequence[str]) -> list[list[int]]:
    ids, lower_case = tokenizer.ids, tokenizer.lower_case
    return [[token for word in _words(text, lower_case) for token in _pieces(word, ids)] for text in texts]


def main(arguments: Sequence[str]) -> int:
    with tf_startup.starting():
        from bert_zoo.tokenization.wordpiece import WordPiece
    with mock.patch.object(WordPiece, "lists", lists):
        return commands.main(["create_pretraining_data", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
