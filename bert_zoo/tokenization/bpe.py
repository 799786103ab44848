"""The byte-level BPE of RoBERTa and ModernBERT, with the ids of Hugging Face's tokenizer.

KerasHub's tokenizer is not used: it splits some whitespace wrongly, loses the text after a NUL, and would put
a cache without a size limit into every export. This one is stateless, and its merging needs no custom op.
"""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.tokenization import strings
from bert_zoo.tokenization.normalizer import Normalizer
from bert_zoo.tokenization.strings import CUT, SPACE, Tokens
from bert_zoo.tokenization.tokenizer import NO_EXTRAS, Extras, Tokenizer

VOCABULARY_FILE = "vocab.json"
MERGES_FILE = "merges.txt"

# Merging takes a round for each rule that a word uses, and a round takes time in proportion to the text. So only a
# word's first bytes are merged as one, and what follows them is merged in short chunks.
EXACT_WORD_BYTES = 1024
_CHUNK_BYTES = 16
_AMPLE_BYTES_PER_TOKEN = 8

_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+| ?[^{SPACE}\p{{L}}\p{{N}}]+|[{SPACE}]+"


def byte_symbols() -> list[str]:
    """The printable character that stands for each byte in the vocabulary."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


_BYTE_OF_SYMBOL = {symbol: byte for byte, symbol in enumerate(byte_symbols())}


def parse_merges(lines: Iterable[str]) -> list[list[str]]:
    """The pairs in the lines of a merges.txt."""
    stripped = (line.rstrip("\r\n") for line in lines)
    return [line.split(" ") for line in stripped if line and not line.startswith("#version")]


def _split_words(texts: tf.Tensor) -> tf.RaggedTensor:
    """GPT-2's split, in which a word takes the one space before it."""
    # RE2 has no look-ahead, so first cut before the last whitespace of a run that a word follows.
    texts = tf.strings.regex_replace(texts, f"[{SPACE}][^{SPACE}]", CUT + rb"\0")
    return strings.split_at_cuts(tf.strings.regex_replace(texts, _WORD, rb"\0" + CUT))


def _of_previous(flags: tf.Tensor) -> tf.Tensor:
    """Moves flags [T] one place on. `tf.roll` would wake the thread pool, which costs more than a round of merging."""
    return tf.concat([[False], flags[:-1]], 0)


class BytePair(Tokenizer):
    """Splits text into words, each word into bytes, and then merges neighbours by a ranked list of rules.

    Args:
        vocabulary: The id of each token, whose bytes are spelled in `byte_symbols`.
        merges: The pairs of tokens to merge, best first.
        source: Names the vocabulary in messages.
        add_prefix_space: Whether a text that does not start with a space is given one.
        extras: Other special tokens, added tokens and clean-up.
    """

    TYPE = "bpe"
    SPECIAL = {"pad": "<pad>", "unk": "<unk>", "cls": "<s>", "sep": "</s>", "mask": "<mask>"}
    FILE_NAMES = (VOCABULARY_FILE, MERGES_FILE)
    word_start = "Ġ"
    serving_ops = frozenset({"NormalizeUTF8"})

    def __init__(
        self,
        vocabulary: Mapping[str, int],
        merges: Sequence[Sequence[str]],
        source: str,
        *,
        add_prefix_space: bool = False,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        super().__init__(vocabulary, source, extras, Normalizer(extras.normalizer))
        self.merges = merges
        self.add_prefix_space = add_prefix_space
        self._byte_ids = [vocabulary.get(symbol, self.special["unk"]) for symbol in byte_symbols()]
        self._widths = np.zeros(self.size, np.int32)
        self._widths[list(vocabulary.values())] = list(map(len, vocabulary))
        self._widths[self.special["unk"]] = 1

        # A pair of ids is looked up as left * size + right. The rule found is rank * size + merged id, so that the
        # smallest rule is the best.
        rules: dict[int, int] = {}
        for rank, merge in enumerate(merges):
            if len(merge) != 2 or any(token not in vocabulary for token in (*merge, "".join(merge))):
                raise UserError(f"{source}: merge {rank + 1} ({' '.join(merge)}) does not fit the vocabulary.")
            left, right = merge
            rules[vocabulary[left] * self.size + vocabulary[right]] = rank * self.size + vocabulary[left + right]
        self._no_rule = len(merges) * self.size
        self._rules = strings.lookup_table(list(rules), list(rules.values()), self._no_rule)
        self.tables.append(self._rules)

    @classmethod
    def from_files(cls, settings: Mapping[str, Any], contents: Mapping[str, bytes], source: str) -> Self:
        return cls(
            json.loads(contents[VOCABULARY_FILE]),
            parse_merges(contents[MERGES_FILE].decode("utf-8-sig").split("\n")),
            source,
            add_prefix_space=settings.get("add_prefix_space", False),
            extras=Extras.from_settings(settings),
        )

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        if self.add_prefix_space:
            settings["add_prefix_space"] = True
        return settings

    def files(self) -> dict[str, bytes]:
        merges = "".join(f"{left} {right}\n" for left, right in self.merges)
        return {
            VOCABULARY_FILE: json.dumps(self.vocabulary, ensure_ascii=False).encode(),
            MERGES_FILE: f"#version: 0.2\n{merges}".encode(),
        }

    def leading_ids(self, texts: tf.Tensor, count: int) -> tf.RaggedTensor:
        """Tokenizes a prefix of each text, and doubles its size for as long as it gives too few tokens."""
        # Cutting a text changes only the tokens of its last word or added token, so this many must follow the count.
        longest_added = max((len(token.content.encode()) for token in self.added_tokens), default=0)
        needed = count + EXACT_WORD_BYTES + longest_added

        def attempt(texts: tf.Tensor, size: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, ...]:
            prefixes = tf.strings.substr(texts, 0, size)
            ids = self(prefixes)
            is_enough = (tf.strings.length(texts) <= size) | (ids.row_lengths() >= needed)
            return tf.where(is_enough, prefixes, texts), 2 * size, ids.values, ids.row_splits, tf.reduce_all(is_enough)

        first_size = tf.constant(_AMPLE_BYTES_PER_TOKEN * needed)
        no_values, no_splits = tf.zeros([0], tf.int32), tf.zeros([1], tf.int64)
        vector, scalar = tf.TensorShape([None]), tf.TensorShape([])
        _, _, values, row_splits, _ = tf.while_loop(
            lambda texts, size, values, row_splits, done: ~done,
            attempt,
            (tf.ensure_shape(texts, vector), first_size, no_values, no_splits, tf.constant(False)),
            shape_invariants=(vector, scalar, vector, vector, scalar),
        )
        return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)

    def continuing_ids(self, text: str) -> list[int]:
        if not self.add_prefix_space:
            return super().continuing_ids(text)
        return self._pieces(_split_words(self._normalizer(tf.constant([text])))).values.numpy().tolist()

    @functools.cached_property
    def continuations(self) -> frozenset[int]:
        """The tokens that start with a letter or a digit, where a word's first piece starts with a space."""
        found = set()
        for token, token_id in self.vocabulary.items():
            first_byte = _BYTE_OF_SYMBOL.get(token[:1], 0)
            if first_byte >= 0x80 or chr(first_byte).isalnum():
                found.add(token_id)
        return frozenset(found)

    def _encode(self, normalized: tf.Tensor) -> Tokens:
        spaced = tf.strings.regex_replace(normalized, r"\A[^ ]", r" \0") if self.add_prefix_space else normalized
        ids = self._pieces(_split_words(spaced))
        widths = tf.gather(self._widths, ids.values)
        if self.add_prefix_space:  # the space is not part of the text
            extra_bytes = tf.gather(tf.strings.length(spaced) - tf.strings.length(normalized), strings.row_ids(ids))
            widths -= tf.where(strings.index_in_row(ids) == 0, extra_bytes, 0)
        return Tokens(ids, widths)

    def _pieces(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        """Words [B, (words)] to ids [B, (tokens)]. Each distinct word is merged once."""
        distinct, uses = tf.unique(words.values)
        lengths = tf.strings.length(distinct)
        heads = tf.strings.substr(distinct, 0, EXACT_WORD_BYTES)
        tails = tf.strings.substr(distinct, tf.strings.length(heads), lengths)
        tail_lengths = tf.strings.length(tails)
        chunk_starts = tf.ragged.range(0, tail_lengths, _CHUNK_BYTES)  # [words, (chunks)]
        chunk_sizes = tf.minimum(
            tf.gather(tail_lengths, strings.row_ids(chunk_starts)) - chunk_starts.values, _CHUNK_BYTES
        )

        head_ids = self._merge(heads, lengths - tail_lengths)
        tail_ids = chunk_starts.with_values(self._merge(tails, chunk_sizes)).merge_dims(1, 2)
        word_ids = tf.concat([head_ids, tail_ids], axis=1)
        return words.with_values(tf.gather(word_ids, uses)).merge_dims(1, 2)

    def _merge(self, texts: tf.Tensor, sizes: tf.Tensor) -> tf.RaggedTensor:
        """Joins the `texts`, cuts them into words of `sizes` [N] bytes, and gives those words' ids [N, (pieces)]."""
        text_bytes = tf.io.decode_raw(tf.strings.reduce_join(texts), tf.uint8)
        symbols = tf.gather(tf.constant(self._byte_ids, tf.int64), tf.cast(text_bytes, tf.int32))
        word_index = tf.cast(strings.row_ids(sizes), tf.int32)
        symbols, word_index, _ = tf.while_loop(
            lambda symbols, word_index, changed: changed,
            lambda symbols, word_index, changed: self._merge_once(symbols, word_index),
            (symbols, word_index, tf.size(symbols) > 0),
            shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([])),
        )
        return tf.RaggedTensor.from_value_rowids(
            tf.cast(symbols, tf.int32), tf.cast(word_index, tf.int64), tf.size(sizes, tf.int64), validate=False
        )

    def _merge_once(self, symbols: tf.Tensor, word_index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Applies each word's best rule wherever it fits.

        Args:
            symbols: The ids [T] of all words, one word after another.
            word_index: Which word each symbol is in, [T].

        Returns:
            The same two after the merges, and whether there were any.
        """
        # Pair i is symbol i and the next. The last symbol has no next one, and so no rule.
        rules = self._rules.lookup(symbols[:-1] * self.size + symbols[1:])
        rules = tf.where(word_index[:-1] == word_index[1:], rules, self._no_rule)
        rules = tf.concat([rules, [self._no_rule]], 0)
        best_rules = tf.gather(tf.math.segment_min(rules, word_index), word_index)
        fits = (rules < self._no_rule) & (rules == best_rules)

        # In a run such as "aaaa" the pairs overlap, and every other one merges.
        starts_run = ~_of_previous(fits)
        run_index = tf.cumsum(tf.cast(starts_run, tf.int32)) - 1
        index_in_run = tf.range(tf.size(symbols, tf.int64)) - tf.gather(tf.where(starts_run)[:, 0], run_index)
        merges = fits & (index_in_run % 2 == 0)

        symbols = tf.where(merges, rules % self.size, symbols)
        kept = tf.where(~_of_previous(merges))[:, 0]
        return tf.gather(symbols, kept), tf.gather(word_index, kept), tf.reduce_any(merges)

    def _measure(self, normalized: tf.Tensor) -> tf.Tensor:
        return tf.strings.length(normalized)

    def _spell(self, token: str) -> str:
        if not all(symbol in _BYTE_OF_SYMBOL for symbol in token):  # an added token that the vocabulary lists too
            return token
        token_bytes = bytes(_BYTE_OF_SYMBOL[symbol] for symbol in token.removeprefix(self.word_start))
        return token_bytes.decode(errors="replace")
