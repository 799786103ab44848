"""Learns a WordPiece vocabulary, or extends one."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable

import tensorflow as tf

from bert_zoo.tokenization import piece_learning, strings
from bert_zoo.tokenization.normalizer import Normalizer
from bert_zoo.tokenization.wordpiece import SOLITARY, WordPiece, split_words

Counts = collections.Counter[str]

_BATCH_SIZE = 10_000
_MAX_WORD_CHARACTERS = 50  # longer words are not learned from
# Marks that tell words apart, unlike most accents: those that belong to one script, such as the vowels and tones
# of Thai and Hindi, then Japanese voicing marks, then Vietnamese's hook, horn and dot below.
_ESSENTIAL_MARK = r"[^\P{Mn}\p{Inherited}]|[\x{3099}\x{309A}\x{309}\x{31B}\x{323}]"
# Accents are kept once this share of the words has such a mark.
_ESSENTIAL_SHARE = 0.001


def count_words(texts: Iterable[str], lower_case: bool, strip_accents: bool) -> Counts:
    """How often each word occurs, by Google's rules."""
    return count_with(texts, functools.partial(split_words, lower_case=lower_case, strip_accents=strip_accents))


def count_with(texts: Iterable[str], split: Callable[[tf.Tensor], tf.RaggedTensor]) -> Counts:
    """How often each word occurs, where `split` turns strings [B] into words [B, (words)]."""
    counts: Counts = collections.Counter()
    remaining = iter(texts)
    while batch := list(itertools.islice(remaining, _BATCH_SIZE)):
        words, _, uses = tf.unique_with_counts(split(tf.constant(batch)).values)
        counts.update(dict(zip(map(bytes.decode, words.numpy()), uses.numpy().tolist(), strict=True)))
    return counts


def count_and_choose_accents(texts: Iterable[str], lower_case: bool) -> tuple[Counts, bool]:
    """Counts words, and decides whether accents are stripped from them.

    As in BERT, lower-cased text loses its accents. But in Thai, Hindi and other languages that would remove vowels
    and tones, so a corpus with such text keeps all its marks.

    Returns:
        The counts, and whether accents were stripped.
    """
    counts = count_words(texts, lower_case, strip_accents=False)
    if not lower_case or not counts:
        return counts, False
    words = tf.constant(list(counts))
    has_essential_mark = tf.strings.regex_full_match(Normalizer(["NFD"])(words), f".*(?:{_ESSENTIAL_MARK}).*")
    if sum(itertools.compress(counts.values(), has_essential_mark.numpy())) >= _ESSENTIAL_SHARE * counts.total():
        return counts, False
    stripped_counts: Counts = collections.Counter()
    for count, stripped_words in zip(counts.values(), split_words(words, True, True).to_list(), strict=True):
        for word in stripped_words:
            stripped_counts[word.decode()] += count
    return stripped_counts, True


def learn_tokenizer(
    texts: Iterable[str],
    size: int,
    lower_case: bool,
    source: str,
    strip_accents: bool | None = None,
    learner: piece_learning.Learner = piece_learning.by_merging,
) -> WordPiece:
    """A tokenizer of at most `size` tokens. With `strip_accents` None, the texts decide whether marks are kept."""
    if strip_accents is None:
        counts, strip_accents = count_and_choose_accents(texts, lower_case)
    else:
        counts = count_words(texts, lower_case, strip_accents)
    return WordPiece(learn(counts, size, learner), source, lower_case, strip_accents)


def learn(counts: Counts, size: int, learner: piece_learning.Learner = piece_learning.by_merging) -> list[str]:
    """At most `size` tokens: the special ones, the commonest characters, then longer pieces.

    A character that is always a word by itself, as a Chinese one is, gets no `##` form, since that would never occur.
    """
    character_counts: Counts = collections.Counter()
    for word, count in counts.items():
        for character in word:
            character_counts[character] += count
    alphabet = [character for character, _ in character_counts.most_common()]
    are_solitary = tf.strings.regex_full_match(tf.constant(alphabet, tf.string), SOLITARY).numpy()

    tokens = list(WordPiece.SPECIAL.values())
    letters = []  # both forms of the characters of which longer words are made
    for character, is_solitary in zip(alphabet, are_solitary, strict=True):
        forms = [character] if is_solitary else [character, f"##{character}"]
        if len(tokens) + len(forms) > size:
            return tokens
        tokens += forms
        if not is_solitary:
            letters += forms

    solitary = set(itertools.compress(alphabet, are_solitary))
    word_counts = {
        word: count
        for word, count in counts.most_common()
        if word[0] not in solitary and len(word) <= _MAX_WORD_CHARACTERS
    }
    if word_counts:
        tokens += learner(word_counts, letters, size - len(tokens))
    return tokens[:size]


def extend(base: WordPiece, counts: Counts, size: int) -> list[str]:
    """The base's tokens, then the characters that it lacks, then the whole words that save the most pieces."""
    words = [word for word in counts if len(word) <= _MAX_WORD_CHARACTERS]
    character_counts: Counts = collections.Counter()
    pieces_saved: Counts = collections.Counter()
    for word, ids in zip(words, strings.as_lists(base(words)), strict=True):
        piece_count = len(ids)
        if base.special["unk"] in ids:
            characters = [word[0], *(f"##{character}" for character in word[1:])]
            character_counts.update(dict.fromkeys(characters, counts[word]))
            piece_count = len(characters)
        if counts[word] > 1 and ids != [base.ids.get(word)]:
            pieces_saved[word] = counts[word] * (piece_count - 1)
    candidates = dict.fromkeys(token for token, _ in character_counts.most_common() + pieces_saved.most_common())
    new_tokens = [token for token in candidates if token not in base.ids]
    return [*base.tokens, *new_tokens][:size]
