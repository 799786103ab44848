"""What every tokenizer offers. Training and serving run the same graph."""

import abc
import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.tokenization import strings
from bert_zoo.tokenization.added_tokens import MAX_ADDED_BYTES, AddedToken, AddedTokenFinder
from bert_zoo.tokenization.normalizer import Normalizer
from bert_zoo.tokenization.strings import CUT, Tokens

MAX_SIZE = 10_000_000


@dataclasses.dataclass(frozen=True)
class Extras:
    """What a Hugging Face tokenizer may have beyond the usual form of its type."""

    special_tokens: Mapping[str, str] | None = None  # by role, if they are not the type's usual ones
    added_tokens: tuple[AddedToken, ...] = ()
    normalizer: tuple[str, ...] = ()  # steps that come before the type's usual clean-up

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Extras":
        added_tokens = tuple(AddedToken(**fields) for fields in settings.get("added_tokens", ()))
        return cls(settings.get("special_tokens"), added_tokens, tuple(settings.get("normalizer", ())))


NO_EXTRAS = Extras()


class Spans(NamedTuple):
    """Token ids, and the bytes of its text at which each token starts and ends. Each is [B, (tokens)]."""

    ids: tf.RaggedTensor
    starts: tf.RaggedTensor
    ends: tf.RaggedTensor


class Tokenizer(abc.ABC):
    """Turns strings into token ids, with TensorFlow ops only.

    A text is normalized, split into words, and each word into pieces. Added tokens are picked out first. Text never
    yields one of the five special tokens by spelling it: a literal `[MASK]` or `<mask>` is ordinary text.

    Args:
        vocabulary: The id of each piece that words are made of.
        source: Names the vocabulary in messages.
        extras: Other special tokens, added tokens and further clean-up.
        normalizer: The whole clean-up, the steps of `extras` included.

    Attributes:
        ids: The id of every token, added ones included.
        size: One more than the highest id.
        special_tokens: The spelling of the tokens that have the roles pad, unk, cls, sep and mask.
        special: Their ids, by role. A vocabulary may lack pad.
        lower_case: Whether texts are lower-cased.
        tables: The lookup tables and other resources that an export must hold.
    """

    TYPE: ClassVar[str]  # its name in stored files
    SPECIAL: ClassVar[dict[str, str]]  # the type's usual special tokens
    FILE_NAMES: ClassVar[tuple[str, ...]]  # of all files that `files` may give
    word_start: ClassVar[str]  # the mark on a token that follows a space
    serving_ops: ClassVar[frozenset[str]]  # the ops of tensorflow-text that it may use

    def __init__(self, vocabulary: Mapping[str, int], source: str, extras: Extras, normalizer: Normalizer) -> None:
        self.vocabulary = vocabulary
        self.source = source
        self.special_tokens = dict(extras.special_tokens or self.SPECIAL)
        roles = set(self.special_tokens.values())
        self.added_tokens = tuple(
            token for token in extras.added_tokens if token.content not in roles or token.content not in vocabulary
        )
        self.extras = dataclasses.replace(extras, added_tokens=self.added_tokens)
        self.ids = {**vocabulary, **{token.content: token.id for token in self.added_tokens}}
        self._check_tokens()
        self.size = max(self.ids.values()) + 1
        self.special = {role: self.ids[token] for role, token in self.special_tokens.items() if token in self.ids}
        self.lower_case = "lowercase" in extras.normalizer
        self.tables: list[Any] = list(normalizer.tables)
        self._normalizer = normalizer
        self._tokens = self._with_added_tokens([token for token in self.added_tokens if token.content not in roles])
        # TensorFlow counts the traces of a method over all instances, and would warn of retracing after five.
        token_ids = functools.partial(self._token_ids)
        self._graph = tf.function(token_ids, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)

    def __call__(self, texts: tf.Tensor | Sequence[str]) -> tf.RaggedTensor:
        """Strings [B] to int32 ids [B, (tokens)], with no special tokens added."""
        return self._graph(tf.convert_to_tensor(texts, tf.string))

    def leading_ids(self, texts: tf.Tensor, count: int) -> tf.RaggedTensor:
        """The ids of strings [B], for a caller that needs only the first `count` of each row.

        A row that has more may be cut anywhere after those, which spares the work on the rest of a huge text.
        """
        return self(texts)

    def lists(self, texts: Sequence[str]) -> list[list[int]]:
        """The same ids as Python lists, for cutting up a corpus."""
        return strings.as_lists(self(texts))

    def word_ids(self, word: str) -> list[int]:
        """The ids of a word as it stands after a space, in the middle of a sentence."""
        return self(tf.constant([" " + word])).values.numpy().tolist()

    def continuing_ids(self, text: str) -> list[int]:
        """The ids of a text that goes straight on from another, so that no space is assumed before it."""
        return self(tf.constant([text])).values.numpy().tolist()

    def spans(self, texts: tf.Tensor) -> Spans:
        """The ids of valid UTF-8 strings [B], and where in its text each token stands.

        Normalizing changes lengths. So the text is cut into clusters, each a character with its combining marks,
        and both clusters and tokens are measured in bytes of normalized text, which they cover in the same order.
        """
        ids, widths = self._tokens(texts)
        text_index = strings.row_ids(ids)
        marked = tf.strings.regex_replace(texts, self._normalizer.cluster_start, CUT + rb"\0")
        clusters = tf.strings.split(marked, CUT)  # each text has at least one
        cluster_widths = self._measure_raw(clusters.values)
        cluster_ends = tf.cumsum(cluster_widths)
        first_of_text = tf.gather(clusters.row_starts(), text_index)
        last_of_text = tf.gather(clusters.row_limits(), text_index) - 1

        token_starts = tf.cumsum(widths, exclusive=True)
        token_starts -= tf.gather(token_starts, tf.gather(ids.row_starts(), text_index))
        token_starts += tf.gather(cluster_ends - cluster_widths, first_of_text)
        first = tf.searchsorted(cluster_ends, token_starts, side="right", out_type=tf.int64)
        last = tf.searchsorted(cluster_ends, token_starts + widths, side="left", out_type=tf.int64)
        # A token that is only a word-start mark covers nothing, and takes the place of the cluster after it.
        first = tf.minimum(first, last_of_text)
        last = tf.minimum(tf.maximum(last, first), last_of_text)

        raw_sizes = tf.strings.length(clusters.values)
        raw_starts = tf.cumsum(raw_sizes, exclusive=True)
        text_starts = tf.gather(raw_starts, first_of_text)
        starts = tf.gather(raw_starts, first) - text_starts
        ends = tf.gather(raw_starts + raw_sizes, last) - text_starts
        return Spans(ids, ids.with_values(starts), ids.with_values(ends))

    def spelling(self, token_id: int) -> str:
        """A token as a user would write it, with no mark of a word's start or continuation."""
        token = self._token_by_id.get(token_id, "")
        return self._spell(token) if token in self.vocabulary else token

    @functools.cached_property
    def special_ids(self) -> frozenset[int]:
        """The ids of the five special tokens, and of added tokens that are marked as special."""
        return frozenset(self.special.values()) | {token.id for token in self.added_tokens if token.special}

    @functools.cached_property
    def word_starts(self) -> dict[int, str]:
        """The spelling, by id, of each ordinary token that can begin a word after a space."""
        excluded = self.special_ids | self.continuations
        return {
            token_id: self._spell(token)
            for token, token_id in self.vocabulary.items()
            if token.startswith(self.word_start) and token_id not in excluded
        }

    @functools.cached_property
    def has_capitals(self) -> bool:
        """Whether any piece starts with a capital. If none does, the model was trained on lower-cased text."""
        initials = (self._spell(token)[:1] for token in self.vocabulary)
        return any(initial != initial.lower() for initial in initials)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of which token has which id."""
        return hashlib.sha256(json.dumps(sorted(self.ids.items())).encode()).hexdigest()

    def with_casing(self, lower_case: bool) -> Self:
        """The same tokenizer, but lower-casing or not. As in BERT, WordPiece strips accents when it lower-cases."""
        if lower_case == self.lower_case:
            return self
        return self.from_files(self.settings() | self._casing_settings(lower_case), self.files(), self.source)

    def settings(self) -> dict[str, Any]:
        """Its `type`, and whatever else its files do not say, as JSON. What has its usual value is left out."""
        settings: dict[str, Any] = {"type": self.TYPE}
        if self.special_tokens != self.SPECIAL:
            settings["special_tokens"] = self.special_tokens
        if self.extras.normalizer:
            settings["normalizer"] = list(self.extras.normalizer)
        if self.added_tokens:
            settings["added_tokens"] = [
                {name: value for name, value in dataclasses.asdict(token).items() if value is not False}
                for token in self.added_tokens
            ]
        return settings

    @abc.abstractmethod
    def files(self) -> dict[str, bytes]:
        """The contents of each of its files, by name."""

    @classmethod
    @abc.abstractmethod
    def from_files(cls, settings: Mapping[str, Any], contents: Mapping[str, bytes], source: str) -> Self:
        """The tokenizer that gave these `settings()` and `files()`."""

    @property
    @abc.abstractmethod
    def continuations(self) -> frozenset[int]:
        """The ids of the pieces that go on with a word."""

    @abc.abstractmethod
    def _encode(self, normalized: tf.Tensor) -> Tokens:
        """Splits normalized strings [N], which hold no added tokens, into words and then pieces."""

    @abc.abstractmethod
    def _measure(self, normalized: tf.Tensor) -> tf.Tensor:
        """How many bytes of each normalized string [N] end up in tokens."""

    @abc.abstractmethod
    def _spell(self, token: str) -> str:
        """The text that a piece of the vocabulary stands for."""

    def _casing_settings(self, lower_case: bool) -> dict[str, Any]:
        steps = [step for step in self.extras.normalizer if step != "lowercase"]
        return {"normalizer": [*steps, "lowercase"] if lower_case else steps}

    def _token_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._tokens(strings.valid_utf8(texts)).ids

    def _measure_raw(self, texts: tf.Tensor) -> tf.Tensor:
        return self._measure(self._normalizer(texts))

    @functools.cached_property
    def _token_by_id(self) -> dict[int, str]:
        return {token_id: token for token, token_id in self.ids.items()}

    def _with_added_tokens(self, tokens: Sequence[AddedToken]) -> Callable[[tf.Tensor], Tokens]:
        """The whole way from raw text to tokens. Some added tokens are found before normalizing, and some after."""
        encode_normalized: Callable[[tf.Tensor], Tokens] = self._encode
        normalized_tokens = [token for token in tokens if token.normalized]
        if normalized_tokens:
            with tf.init_scope():
                forms = self._normalizer(tf.constant([token.content for token in normalized_tokens])).numpy()
            by_form: dict[str, AddedToken] = {}
            for form, token in zip(forms, normalized_tokens, strict=True):
                by_form.setdefault(form.decode(), token)
            encode_normalized = self._finding(by_form, self._encode, self._measure)

        def encode_raw(texts: tf.Tensor) -> Tokens:
            return encode_normalized(self._normalizer(texts))

        raw_tokens = {token.content: token for token in tokens if not token.normalized}
        return self._finding(raw_tokens, encode_raw, self._measure_raw)

    def _finding(
        self,
        tokens: Mapping[str, AddedToken],
        encode: Callable[[tf.Tensor], Tokens],
        measure: Callable[[tf.Tensor], tf.Tensor],
    ) -> Callable[[tf.Tensor], Tokens]:
        """`encode`, with these tokens picked out first."""
        tokens = {form: token for form, token in tokens.items() if form}
        if not tokens:
            return encode
        finder = AddedTokenFinder(tokens, encode, measure)
        self.tables.append(finder.table)
        return finder

    def _check_tokens(self) -> None:
        missing = [token for role, token in self.special_tokens.items() if token not in self.ids and role != "pad"]
        if missing:
            raise UserError(f"{self.source}: not a usable vocabulary, as it lacks {', '.join(missing)}.")
        for token, token_id in self.ids.items():
            if not isinstance(token_id, int) or not 0 <= token_id < MAX_SIZE:
                raise UserError(
                    f"{self.source}: the token {token[:50]!r} has the id {token_id!r}, "
                    f"but ids must be whole numbers below {MAX_SIZE:,}."
                )
        added_bytes = sum(len(token.content.encode()) for token in self.added_tokens)
        if added_bytes > MAX_ADDED_BYTES:
            raise UserError(
                f"{self.source}: its added tokens take {added_bytes:,} bytes, and the limit is {MAX_ADDED_BYTES:,}."
            )
