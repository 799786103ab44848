"""Finds the pieces of several letters that a WordPiece vocabulary should hold."""

import collections
import math
from collections.abc import Callable, Mapping, Sequence

import tokenizers
from tensorflow_text.tools.wordpiece_vocab import wordpiece_tokenizer_learner_lib as google_learner

# Takes each word's count, the letters in both their forms (`a` and `##a`), and the most pieces to add to those.
Learner = Callable[[Mapping[str, int], Sequence[str], int], list[str]]

_CANDIDATES_FOR_A_PLACE = 1.5
_FEWEST_USES = 2


def by_merging(word_counts: Mapping[str, int], letters: Sequence[str], room: int) -> list[str]:
    """Merges common pairs into more pieces than there is room for, and keeps those that the words use most.

    Many a merge is only a step towards a longer piece. Leaving those out saves 1 to 2% of a corpus's tokens.
    """
    candidates = _merged(word_counts, letters, math.ceil(_CANDIDATES_FOR_A_PLACE * room))
    model = tokenizers.models.WordPiece({token: index for index, token in enumerate([*letters, *candidates])})
    uses = collections.Counter[str]()
    for word, count in word_counts.items():
        for piece in model.tokenize(word):
            uses[piece.value] += count
    return sorted(candidates, key=uses.__getitem__, reverse=True)[:room]


def by_googles_search(word_counts: Mapping[str, int], letters: Sequence[str], room: int) -> list[str]:
    """The learner of tensorflow-text, which takes minutes. Only `runs/upgrade.py` needs it."""
    size = room + len(letters)
    pieces = google_learner.learn(
        list(word_counts.items()), size, [], lower_thresh=_FEWEST_USES, max_unique_chars=len(letters) // 2
    )
    return [piece for piece in pieces if piece not in letters]


def _merged(word_counts: Mapping[str, int], letters: Sequence[str], most: int) -> list[str]:
    """At most `most` pieces, in the order in which the `tokenizers` library's trainer merges them."""
    # The trainer breaks ties by id, and numbers the letters anew at every run unless they are special tokens.
    trainer = tokenizers.trainers.WordPieceTrainer(
        vocab_size=len(letters) + most, min_frequency=_FEWEST_USES, special_tokens=list(letters), show_progress=False
    )
    # It counts the words itself. The root of each count gives pieces as good, and keeps a large corpus quick.
    repeated_words = ([word] * math.ceil(math.sqrt(count)) for word, count in word_counts.items())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece())
    tokenizer.train_from_iterator(repeated_words, trainer)
    ids = tokenizer.get_vocab()
    return sorted(ids.keys() - set(letters), key=ids.__getitem__)
