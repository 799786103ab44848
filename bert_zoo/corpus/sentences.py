"""Splits paragraphs into sentences, with the library sentencex. Its English rules know Chinese punctuation too."""

import re
from collections.abc import Iterator, Sequence

import sentencex

_SAMPLE_LINES = 200
# Of text with a sentence on each line, about 1% lies in lines that the library would split. Of paragraphs, over 90%.
_SHARE_IN_PARAGRAPHS = 0.25
# Characters that the library sees at once. Its time grows with the square of the number of quotations in them.
_WINDOW = 2000
_OTHER_SPACE = re.compile(r"[^\S ]")


def split(paragraph: str) -> list[str]:
    """The sentences of a paragraph. Nothing is lost but the spaces between them."""
    found = []
    start = 0
    for end in (*_breaks(paragraph), len(paragraph)):
        sentence = paragraph[start:end].strip()
        if sentence:
            found.append(sentence)
        start = end
    return found


def are_paragraphs(lines: Sequence[str]) -> bool:
    """Whether these lines are paragraphs rather than single sentences, going by an even sample of them."""
    stride = max(1, len(lines) // _SAMPLE_LINES)
    sample = [line[:_WINDOW] for line in lines[::stride]]
    in_paragraphs = sum(len(line) for line in sample if len(split(line)) > 1)
    return in_paragraphs > _SHARE_IN_PARAGRAPHS * sum(len(line) for line in sample)


def _breaks(paragraph: str) -> Iterator[int]:
    """The offsets at which the second and later sentences start."""
    # The library crashes on a space of several bytes, such as a no-break space, after an initial.
    text = _OTHER_SPACE.sub(" ", paragraph)
    start = 0
    while start < len(text):
        window_end = start + _WINDOW
        # The last piece may go on beyond the window, so the next window begins with it.
        whole_sentences = sentencex.segment("en", text[start:window_end])[:-1]
        for sentence in whole_sentences:
            start += len(sentence)
            yield start
        if not whole_sentences or window_end >= len(text):
            start = window_end
