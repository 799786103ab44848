"""BERT's WordPiece, with the ids of Google's `tokenization.py` or of Hugging Face's tokenizer."""

import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import tensorflow as tf
import tensorflow_text

from bert_zoo.fileio.text_file import TextFile
from bert_zoo.tokenization import strings
from bert_zoo.tokenization.normalizer import Normalizer
from bert_zoo.tokenization.strings import Tokens
from bert_zoo.tokenization.tokenizer import NO_EXTRAS, Extras, Tokenizer

VOCABULARY_FILE = "vocab.txt"
DIALECT_FILE = "wordpiece.json"

_REMEMBERED_CHARACTERS = 2_000_000
_PUNCTUATION = r"!-/:-@\[-`{-~\p{P}"
_HUGGING_FACE_CJK = (
    "\u4e00-\u9fff\u3400-\u4dbf\U00020000-\U0002a6df\U0002a700-\U0002b73f"
    "\U0002b740-\U0002b81f\U0002b920-\U0002ceaf\uf900-\ufaff\U0002f800-\U0002fa1f"
)
_GOOGLE_CJK = _HUGGING_FACE_CJK + "\U0002b820-\U0002b91f"
_RUN = re.compile(f"[{_HUGGING_FACE_CJK}]|[^ {_HUGGING_FACE_CJK}]+")

# Characters that are always a word by themselves.
SOLITARY = f"[{_PUNCTUATION}{_GOOGLE_CJK}]"


@dataclasses.dataclass(frozen=True)
class Dialect:
    """The corners in which Hugging Face's WordPiece differs from Google's.

    Hugging Face's deletes private-use characters, has no final sigma, does not count U+2B820 to U+2B91F as Chinese,
    and usually allows 100 characters in a word. This is kept out of `settings()`, so that data made with a model's
    vocab.txt suits that model in either library's format.
    """

    hugging_face: bool = False
    max_word_characters: int = 200  # a longer word is unknown


GOOGLE = Dialect()


def split_words(texts: tf.Tensor, lower_case: bool, strip_accents: bool) -> tf.RaggedTensor:
    """Strings [B] to words [B, (words)], by Google's rules.

    The stock BERT tokenizers are not used, since they fold compatibility forms (ß to ss, a full-width comma
    to ASCII) and split at control characters that BERT deletes.
    """
    normalizer = Normalizer(_bert_steps(GOOGLE, True, lower_case, strip_accents))
    return _split(normalizer(strings.valid_utf8(texts)), SOLITARY)


def _split(normalized: tf.Tensor, solitary: str) -> tf.RaggedTensor:
    return tf.strings.split(tf.strings.regex_replace(normalized, solitary, r" \0 "))


def _bert_steps(dialect: Dialect, clean_text: bool, lower_case: bool, strip_accents: bool) -> list[str]:
    origin = "hugging_face" if dialect.hugging_face else "google"
    steps = []
    if clean_text:
        steps.append(f"{origin}_clean_up")
    if lower_case:
        steps.append(f"{origin}_lowercase" if clean_text else "lowercase")
    if strip_accents:
        steps.append("strip_accents")
    return steps


class WordPiece(Tokenizer):
    """Splits text at spaces and punctuation, and each word greedily into the longest pieces of the vocabulary.

    Args:
        tokens: The lines of a vocab.txt. As in Google's code they are stripped, and a repeated one takes its last id.
        source: Names the vocabulary in messages.
        lower_case: With None, a vocabulary that holds no capital letter is taken to be lower-cased.
        strip_accents: Whether combining marks are removed. With None it follows `lower_case`.
        clean_text: Whether control characters are deleted.
        split_chinese: Whether each Chinese character is a word by itself.
        dialect: Whose rules hold in the corners where Google and Hugging Face differ.
        extras: Other special tokens, added tokens and further clean-up.
    """

    TYPE = "wordpiece"
    SPECIAL = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
    FILE_NAMES = (VOCABULARY_FILE, DIALECT_FILE)
    word_start = ""
    serving_ops = frozenset({"NormalizeUTF8", "WordpieceTokenizeWithOffsets"})

    def __init__(
        self,
        tokens: Sequence[str],
        source: str,
        lower_case: bool | None,
        strip_accents: bool | None = None,
        *,
        clean_text: bool = True,
        split_chinese: bool = True,
        dialect: Dialect = GOOGLE,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        self.tokens = list(tokens)
        self.vocabulary = {token.strip(): token_id for token_id, token in enumerate(tokens)}
        if lower_case is None:
            lower_case = not self.has_capitals
        self.strip_accents = lower_case if strip_accents is None else strip_accents
        self.clean_text = clean_text
        self.split_chinese = split_chinese
        self.dialect = dialect
        lowered_already = "lowercase" in extras.normalizer
        steps = _bert_steps(dialect, clean_text, lower_case and not lowered_already, self.strip_accents)
        super().__init__(self.vocabulary, source, extras, Normalizer([*extras.normalizer, *steps]))
        self.lower_case = lower_case or lowered_already

        chinese = _HUGGING_FACE_CJK if dialect.hugging_face else _GOOGLE_CJK
        self._solitary = f"[{_PUNCTUATION}{chinese if split_chinese else ''}]"
        pieces = {**self.vocabulary, self.special_tokens["unk"]: self.special["unk"]}
        table = strings.lookup_table(list(pieces), list(pieces.values()), -1)
        self.tables.append(table)
        self._pieces = tensorflow_text.WordpieceTokenizer(
            table,
            max_bytes_per_word=4 * dialect.max_word_characters,
            max_chars_per_token=max(map(len, pieces)),
            unknown_token=self.special_tokens["unk"],
        )
        self._ids_of_run: dict[str, tuple[int, ...]] = {}
        self._remembered_characters = 0

    @classmethod
    def read(cls, path: Path, lower_case: bool | None, strip_accents: bool | None = None) -> "WordPiece":
        """The tokenizer of a vocab.txt."""
        return cls(read_tokens(path), str(path), lower_case, strip_accents)

    @classmethod
    def from_files(cls, settings: Mapping[str, Any], contents: Mapping[str, bytes], source: str) -> Self:
        lines = contents[VOCABULARY_FILE].decode("utf-8-sig").removesuffix("\n").split("\n")
        return cls(
            [line.removesuffix("\r") for line in lines],
            source,
            settings["lower_case"],
            settings["strip_accents"],
            clean_text=settings.get("clean_text", True),
            split_chinese=settings.get("split_chinese", True),
            dialect=Dialect(**json.loads(contents.get(DIALECT_FILE, b"{}"))),
            extras=Extras.from_settings(settings),
        )

    def settings(self) -> dict[str, Any]:
        settings = super().settings() | {"lower_case": self.lower_case, "strip_accents": self.strip_accents}
        if not self.clean_text:
            settings["clean_text"] = False
        if not self.split_chinese:
            settings["split_chinese"] = False
        return settings

    def files(self) -> dict[str, bytes]:
        contents = {VOCABULARY_FILE: vocabulary_text(self.tokens).encode()}
        if self.dialect != GOOGLE:
            contents[DIALECT_FILE] = json.dumps(dataclasses.asdict(self.dialect)).encode()
        return contents

    def with_tokens(self, tokens: Sequence[str]) -> "WordPiece":
        """A tokenizer with this one's rules and another vocabulary."""
        contents = self.files() | {VOCABULARY_FILE: vocabulary_text(tokens).encode()}
        return self.from_files(self.settings(), contents, self.source)

    def extended_by(self, other: Tokenizer) -> "WordPiece | None":
        """This one's rules with the other's tokens, if those are this one's followed by more."""
        if not isinstance(other, WordPiece) or other.size <= self.size or other.tokens[: self.size] != self.tokens:
            return None
        return self.with_tokens(other.tokens)

    def words(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Strings [B] to the normalized words [B, (words)] that are then split into pieces."""
        return self._split_words(self._normalizer(strings.valid_utf8(texts)))

    def lists(self, texts: Sequence[str]) -> list[list[int]]:
        """Text repeats its words, so only those that have not been met lately go through the graph."""
        if self.added_tokens or self.extras.normalizer or not self.split_chinese:
            return super().lists(texts)  # what stands beside a word may then change its ids
        if self._remembered_characters > _REMEMBERED_CHARACTERS:
            self._ids_of_run = {}
            self._remembered_characters = 0
        runs_of_texts = [self._runs(text) for text in texts]
        new_runs = list(set(itertools.chain.from_iterable(runs_of_texts)).difference(self._ids_of_run))
        self._ids_of_run.update(zip(new_runs, map(tuple, super().lists(new_runs)), strict=True))
        self._remembered_characters += sum(map(len, new_runs))
        ids_of_run = self._ids_of_run.__getitem__
        return [functools.reduce(list.__iadd__, map(ids_of_run, runs), []) for runs in runs_of_texts]

    @functools.cached_property
    def continuations(self) -> frozenset[int]:
        return frozenset(token_id for token, token_id in self.vocabulary.items() if token.startswith("##"))

    def _runs(self, text: str) -> list[str]:
        """Stretches whose ids do not depend on what stands beside them. The plainer they are, the more they repeat."""
        if not text.isascii():
            return _RUN.findall(text)
        if self.lower_case:
            text = text.lower()
        return text.replace(",", " ,").replace(".", " .").split(" ")

    def _split_words(self, normalized: tf.Tensor) -> tf.RaggedTensor:
        if not self.clean_text:  # which would have made all white space plain
            normalized = tf.strings.regex_replace(normalized, f"[{strings.SPACE}]", " ")
        return _split(normalized, self._solitary)

    def _encode(self, normalized: tf.Tensor) -> Tokens:
        words = self._split_words(normalized)
        too_long = tf.strings.length(words.values, unit="UTF8_CHAR") > self.dialect.max_word_characters
        shortened = tf.where(too_long, self.special_tokens["unk"], words.values)
        ids, starts, ends = self._pieces.tokenize_with_offsets(shortened)  # each [words, (pieces)]
        # An unknown word is one piece, whose offsets do not give its size.
        word_index = strings.row_ids(ids)
        is_whole_word = tf.gather(ids.row_lengths() == 1, word_index)
        word_widths = tf.gather(tf.strings.length(words.values), word_index)
        widths = tf.where(is_whole_word, word_widths, tf.cast(ends.values - starts.values, tf.int32))
        return Tokens(tf.cast(words.with_values(ids).merge_dims(1, 2), tf.int32), widths)

    def _measure(self, normalized: tf.Tensor) -> tf.Tensor:
        return tf.strings.length(tf.strings.regex_replace(normalized, f"[{strings.SPACE}]", ""))

    def _spell(self, token: str) -> str:
        return token.removeprefix("##")

    def _casing_settings(self, lower_case: bool) -> dict[str, Any]:
        steps = [step for step in self.extras.normalizer if step != "lowercase"]
        return {"normalizer": steps, "lower_case": lower_case, "strip_accents": lower_case}


def read_tokens(path: Path) -> list[str]:
    """The lines of a vocab.txt. Only a newline ends one, so that a token's id is its line number."""
    return [line.removesuffix("\n") for line in TextFile(path).lines()]


def vocabulary_text(tokens: Sequence[str]) -> str:
    return "".join(f"{token}\n" for token in tokens)
