"""Tokenizes documents and cuts them into pre-training examples, as pure functions."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from bert_zoo.corpus import reading

# The token ids of each sentence. Where words are marked, ~id stands for a token that continues a word.
Document = list[list[int]]

_CHARACTERS_IN_A_CALL = 1_000_000  # of the tokenizer
_TRIES_FOR_ANOTHER_DOCUMENT = 10


class Pair(NamedTuple):
    """One example, without its special tokens.

    Attributes:
        first: The ids of the first text.
        second: The ids of the second text; empty if the example is a single text.
        is_random: Whether the second text was drawn at random, and so does not follow the first.
    """

    first: list[int]
    second: list[int]
    is_random: bool

    @property
    def document_tokens(self) -> int:
        """How many of its tokens were cut from its document in order. A random second text only repeats others."""
        return len(self.first) if self.is_random else len(self.first) + len(self.second)


def tokenize(documents: Iterable[list[str]], to_ids: Callable[[list[str]], Document]) -> Iterator[Document]:
    """Tokenizes many documents in each call. Sentences with no tokens are left out, and so are documents with none."""
    for group in reading.in_groups(documents, _CHARACTERS_IN_A_CALL):
        all_ids = iter(to_ids([sentence for sentences in group for sentence in sentences]))
        for sentences in group:
            document = [ids for ids in itertools.islice(all_ids, len(sentences)) if ids]
            if document:
                yield document


def pairs(
    documents: Sequence[Document], index: int, max_length: int, short_seq_prob: float, rng: random.Random
) -> Iterator[Pair]:
    """Cuts one document into next-sentence pairs, drawing from `rng` exactly as Google's script does.

    Args:
        documents: The documents that random second texts are drawn from.
        index: Which of them to cut.
        max_length: The most tokens in an example, with its three special tokens.
        short_seq_prob: The chance that this document is cut to a shorter, random length.
        rng: The source of every random choice.
    """
    document = documents[index]
    room = max_length - 3
    target = _target_length(room, short_seq_prob, rng)
    start = 0
    while start < len(document):
        sentences = _collect(document, start, target)
        in_first = rng.randint(1, len(sentences) - 1) if len(sentences) > 1 else 1
        first = _joined(sentences[:in_first])
        is_random = len(sentences) == 1 or rng.random() < 0.5
        if is_random:
            other = _other_document(documents, index, rng)
            other_start = rng.randint(0, len(other) - 1)
            second = _joined(_collect(other, other_start, target - len(first)))
            start += in_first  # the sentences that the random text displaced are read again
        else:
            second = _joined(sentences[in_first:])
            start += len(sentences)
        yield Pair(*_truncate(first, second, room, rng), is_random)


def single_texts(document: Document, max_length: int, short_seq_prob: float, rng: random.Random) -> Iterator[Pair]:
    """Cuts a document into texts of as many whole sentences as fit. A longer sentence is cut up; no token is lost."""
    room = max_length - 2
    target = _target_length(room, short_seq_prob, rng)
    text: list[int] = []
    for sentence in document:
        for start in range(0, len(sentence), room):
            piece = sentence[start : start + room]
            if text and len(text) + len(piece) > target:
                yield Pair(text, [], False)
                text = []
            text += piece
    yield Pair(text, [], False)


def _target_length(room: int, short_seq_prob: float, rng: random.Random) -> int:
    return rng.randint(2, room) if rng.random() < short_seq_prob else room


def _collect(document: Document, start: int, target: int) -> Document:
    """The sentence at `start`, and those after it until together they hold `target` tokens."""
    end = start + 1
    tokens = len(document[start])
    while tokens < target and end < len(document):
        tokens += len(document[end])
        end += 1
    return document[start:end]


def _joined(sentences: Document) -> list[int]:
    ids: list[int] = []
    for sentence in sentences:
        ids += sentence
    return ids


def _other_document(documents: Sequence[Document], index: int, rng: random.Random) -> Document:
    """A random document, which is the one at `index` only if there are hardly any others."""
    for _ in range(_TRIES_FOR_ANOTHER_DOCUMENT):
        other_index = rng.randint(0, len(documents) - 1)
        if other_index != index:
            break
    return documents[other_index]


def _truncate(first: list[int], second: list[int], room: int, rng: random.Random) -> tuple[list[int], list[int]]:
    """Drops one token at a time, from a random end of whichever text is longer, until both fit."""
    first_start, first_length = 0, len(first)
    second_start, second_length = 0, len(second)
    for _ in range(first_length + second_length - room):
        from_the_front = int(rng.random() < 0.5)
        if first_length > second_length:
            first_start += from_the_front
            first_length -= 1
        else:
            second_start += from_the_front
            second_length -= 1
    return first[first_start : first_start + first_length], second[second_start : second_start + second_length]
