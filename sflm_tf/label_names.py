"""What the labels' names say about their classes."""

import re
import unicodedata
from collections.abc import Sequence

_NUMBER_OR_CODE = re.compile(r"[\d ]*|[A-Za-z]\d*")
_SHORT_FORMS = {"pos": "positive", "neg": "negative", "neu": "neutral"}


def as_words(labels: Sequence[str]) -> tuple[str, ...]:
    """The labels as a person would say them, without any first words that they all share."""
    split_labels = [_split_into_words(label) for label in labels]
    while _share_a_first_word(split_labels):
        split_labels = [words[1:] for words in split_labels]
    return tuple(" ".join(_SHORT_FORMS.get(word.lower(), word) for word in words) for words in split_labels)


def is_code(name: str) -> bool:
    """Whether a name from `as_words` is a number or a code, such as "3" or "A1", and so means nothing to a model."""
    return bool(_NUMBER_OR_CODE.fullmatch(name))


def _split_into_words(label: str) -> list[str]:
    """Splits at underscores, punctuation and inner capitals, as in `card_arrival`, `LOST-CARD` and `cardArrival`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    if spaced.isupper():
        spaced = spaced.lower()
    # Letters, digits and marks. `\w` would part a Hindi word at each vowel sign.
    return "".join(each if unicodedata.category(each)[0] in "LNM" else " " for each in spaced).split()


def _share_a_first_word(split_labels: Sequence[list[str]]) -> bool:
    if any(len(words) < 2 for words in split_labels):
        return False
    return len({words[0] for words in split_labels}) == 1
