"""Learns a WordPiece vocabulary."""

import collections
import itertools
from collections.abc import Iterable

import tensorflow as tf
from tensorflow_text.tools.wordpiece_vocab import wordpiece_tokenizer_learner_lib as learner

from bert_zoo.text.wordpiece import SOLITARY, WordPiece, split_words


def count_words(texts: Iterable[str], lower_case: bool) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    remaining = iter(texts)
    while batch := list(itertools.islice(remaining, 10_000)):
        words, _, uses = tf.unique_with_counts(split_words(tf.constant(batch), lower_case, lower_case).values)
        counts.update(dict(zip(map(bytes.decode, words.numpy()), uses.numpy().tolist(), strict=True)))
    return counts


def learn(counts: collections.Counter[str], size: int) -> list[str]:
    """At most `size` tokens: the special ones, the commonest characters, then longer pieces.

    This calls the learner behind KerasHub's `compute_word_piece_vocabulary`, because that function keeps only
    1,000 characters, and spends an entry on the `##` form of each Chinese one, which never occurs.
    """
    tokens = list(WordPiece.SPECIAL.values())
    characters: collections.Counter[str] = collections.Counter()
    for word, count in counts.items():
        for character in word:
            characters[character] += count
    alphabet = [character for character, _ in characters.most_common()]
    alone = tf.strings.regex_full_match(tf.constant(alphabet, tf.string), SOLITARY).numpy()
    letters: set[str] = set()
    for character, solitary in zip(alphabet, alone, strict=True):
        forms = [character] if solitary else [character, f"##{character}"]
        if len(tokens) + len(forms) > size:
            return tokens
        tokens += forms
        letters.update(() if solitary else character)
    words = [(word, count) for word, count in counts.most_common() if word[0] in letters and len(word) <= 50]
    if words:
        room = size - len(tokens) + 2 * len(letters)  # the learner counts the letters again
        tokens += learner.learn(words, room, [], lower_thresh=2, max_unique_chars=len(letters))
    return list(dict.fromkeys(tokens))[:size]
