"""A text of any length as a tagger reads it: in windows, and word by word. All in the graph.

T counts the tokens of all texts in a batch, one text after another.
"""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from bert_zoo.formatting.template import Formatter, Rows, window_starts
from bert_zoo.tokenization import strings

# A window answers for no token that lies within this fraction of its size from an edge, unless the text ends there.
_MARGIN_DIVISOR = 8

# No word goes on across one of these. They are BERT's punctuation, emoji, and scripts that put no space between words.
_BREAK = (
    rf"[{strings.SPACE}\p{{P}}!-/:-@\[-`{{-~\x{{1F000}}-\x{{1FAFF}}"
    r"\p{Han}\p{Hiragana}\p{Katakana}\x{30FC}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
)
# What a tokenizer drops, or joins to the character before it.
_UNSEEN = r"[\p{M}\p{Cc}\p{Cf}\x{FFFD}]"


class Words(NamedTuple):
    """The words of a batch of texts, in order. Each field is [words]."""

    owner: tf.Tensor  # the number of its text
    first_token: tf.Tensor  # among the T tokens
    start: tf.Tensor  # the byte of its text at which it starts
    end: tf.Tensor


class TaggingFormatter(Formatter):
    """Gives one row for each text, from which `windows` then makes the model's inputs."""

    def __call__(self, texts: Sequence[tf.Tensor]) -> Rows:
        """Strings [B] to all their `token_ids`, and the bytes of `text` at which each token `starts` and `ends`."""
        text = strings.valid_utf8(texts[0])
        ids, starts, ends = self.tokenizer.spans(text)
        return {
            "token_ids": ids,
            "starts": starts,
            "ends": ends,
            "text": text,
            "truncated": tf.zeros_like(text, tf.bool),
        }

    def windows(self, rows: Rows) -> Rows:
        """One row for each of W windows, which overlap so that every token is read with some context on both sides.

        Returns:
            What `assemble` gives; `owner` [W], the number of each window's text; `tokens` [W, (tokens)], which of the
            T tokens stand between its special ones; and `places` [T, 2], the window and the position in it that answer
            for each token.
        """
        ids = rows["token_ids"]
        size = self.max_length - 2  # [CLS] and [SEP]
        margin = size // _MARGIN_DIVISOR
        stride = size - 2 * margin
        firsts = window_starts(ids.row_lengths(), size, stride)
        owner = strings.row_ids(firsts)
        flat_firsts = firsts.values + tf.gather(ids.row_starts(), owner)
        tokens = tf.ragged.range(flat_firsts, tf.minimum(flat_firsts + size, tf.gather(ids.row_limits(), owner)))

        index, text = strings.index_in_row(ids), strings.row_ids(ids)
        number = tf.clip_by_value((index - margin) // stride, 0, tf.gather(firsts.row_lengths(), text) - 1)
        places = tf.stack([tf.gather(firsts.row_starts(), text) + number, 1 + index - number * stride], axis=1)
        windows = self.assemble([tokens.with_values(tf.gather(ids.values, tokens.values))])
        return windows | {"owner": owner, "tokens": tokens, "places": places}


def words(rows: Rows, prefixes: str = "") -> Words:
    """Groups a `TaggingFormatter`'s tokens into words, by the text alone, so that all tokenizers agree.

    A word runs up to a space, a punctuation mark or a Chinese character, as it does for BERT's own tokenizer. Each
    character of `prefixes`, such as @, makes one word with the letters that follow it.
    """
    texts, all_owners = rows["text"], strings.row_ids(rows["token_ids"])
    all_starts, all_ends = rows["starts"].values, rows["ends"].values
    # A token of BPE holds the space before it, and may hold nothing else.
    covered = stretches(texts, all_owners, all_starts, all_ends)
    unspaced = strings.strip_left(covered)
    trimmed = strings.strip_right(unspaced)
    kept = tf.where(trimmed != "")[:, 0]
    owner, piece = tf.gather(all_owners, kept), tf.gather(trimmed, kept)
    start = tf.gather(all_ends - tf.strings.length(unspaced), kept)
    end = start + tf.strings.length(piece)

    def of_previous(values: tf.Tensor, first: int) -> tf.Tensor:
        return tf.pad(values, [[1, 0]], constant_values=first)[:-1]

    begins_text = owner != of_previous(owner, -1)
    since_previous = stretches(texts, owner, tf.where(begins_text, start, of_previous(start, 0)), start)
    follows_break = tf.strings.regex_full_match(since_previous, rf"(?s).*{_BREAK}{_UNSEEN}*")
    follows_prefix = tf.reduce_any(since_previous[:, None] == tf.constant(list(prefixes), tf.string), axis=1)
    follows_break &= ~follows_prefix
    is_break = tf.strings.regex_full_match(piece, rf"(?s){_UNSEEN}*{_BREAK}.*")
    shares_character = start < of_previous(end, 0)  # as the bytes of one character do
    begins_word = begins_text | ((follows_break | is_break) & ~shares_character)

    first = tf.where(begins_word)[:, 0]
    word_number = tf.cumsum(tf.cast(begins_word, tf.int32)) - 1
    word_ends = tf.math.unsorted_segment_max(end, word_number, tf.size(first))
    return Words(tf.gather(owner, first), tf.gather(kept, first), tf.gather(start, first), word_ends)


def stretches(texts: tf.Tensor, owner: tf.Tensor, start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
    """The bytes from `start` [N] to `end` [N] of the texts [B] that `owner` [N] numbers. No text is copied N times."""
    offset = tf.gather(tf.cumsum(tf.strings.length(texts), exclusive=True), owner)
    return tf.strings.substr(tf.strings.reduce_join(texts), offset + start, tf.maximum(end - start, 0))


def in_characters(texts: tf.Tensor, owner: tf.Tensor, byte_offsets: tf.Tensor) -> tf.Tensor:
    """Offsets [N] in bytes, into the texts [B] that `owner` [N] numbers, as Python counts them: in code points."""
    all_bytes = tf.io.decode_raw(tf.strings.reduce_join(texts), tf.uint8)
    begins_character = tf.bitwise.bitwise_and(all_bytes, 0xC0) != 0x80
    characters_before = tf.pad(tf.cumsum(tf.cast(begins_character, tf.int32)), [[1, 0]])
    text_start = tf.gather(tf.cumsum(tf.strings.length(texts), exclusive=True), owner)
    return tf.gather(characters_before, text_start + byte_offsets) - tf.gather(characters_before, text_start)
