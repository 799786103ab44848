"""The clean-up that text gets before it is split into words."""

import functools
from collections.abc import Callable, Sequence

import tensorflow as tf
import tensorflow_text

from bert_zoo.tokenization import strings
from bert_zoo.tokenization.character_map import JOINING, CharacterMap

Step = Callable[[tf.Tensor], tf.Tensor]

UNICODE_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
CHARACTER_MAP = "character_map"

_HANGUL_VOWELS_AND_FINALS = r"\x{1160}-\x{11FF}"


def _replacing(pattern: str, replacement: str) -> Step:
    return lambda texts: tf.strings.regex_replace(texts, pattern, replacement)


def _bert_clean_up(removed: str) -> Step:
    """Makes all white space plain, and deletes the `removed` characters."""

    def clean_up(texts: tf.Tensor) -> tf.Tensor:
        texts = tf.strings.regex_replace(texts, r"[\t\n\r\p{Z}]", " ")
        return tf.strings.regex_replace(texts, removed, "")

    return clean_up


def _lowercase_as_python(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(texts, encoding="utf-8")


def _lowercase_each_character(texts: tf.Tensor) -> tf.Tensor:
    """Unlike Python, this turns a word's last capital sigma into the ordinary small one."""
    return _lowercase_as_python(tf.strings.regex_replace(texts, "\u03a3", "\u03c3"))


def _lowercase(texts: tf.Tensor) -> tf.Tensor:
    """For text that has not had BERT's clean-up. It may hold a NUL, at which TensorFlow's op would cut it off."""
    parts = strings.split_around(texts, r"\x00+")
    is_nuls = strings.index_in_row(parts) % 2 == 1
    lowered = tf.where(is_nuls, parts.values, _lowercase_each_character(parts.values))
    return tf.strings.reduce_join(parts.with_values(lowered), axis=1)


def _strip_accents(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tensorflow_text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")


# These names are stored with models.
_STEPS: dict[str, Step] = {
    **{form: functools.partial(tensorflow_text.normalize_utf8, normalization_form=form) for form in UNICODE_FORMS},
    "google_clean_up": _bert_clean_up(r"[\p{Cc}\p{Cf}\x{FFFD}]"),
    "hugging_face_clean_up": _bert_clean_up(r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]"),
    "google_lowercase": _lowercase_as_python,
    "hugging_face_lowercase": _lowercase_each_character,
    "lowercase": _lowercase,
    "strip_accents": _strip_accents,
    "remove_marks": _replacing(r"\p{M}", ""),
    "strip_left": strings.strip_left,
    "strip_right": strings.strip_right,
    "collapse_spaces": _replacing(" {2,}", " "),
    "collapse_white_space": _replacing(rf"[{strings.SPACE}]{{2,}}|[\n\r\t]", " "),
    "collapse_spaces_to_mark": _replacing(" {2,}", "▁"),
}
STEP_NAMES = (*_STEPS, CHARACTER_MAP)


class Normalizer:
    """Applies named steps, in order, to valid UTF-8 strings [B].

    Args:
        steps: Some of `STEP_NAMES`.
        character_map: What the step of that name applies.

    Attributes:
        tables: The lookup tables that an export must hold.
        cluster_start: A pattern for the characters that no step joins to the character before them.
    """

    def __init__(self, steps: Sequence[str], character_map: CharacterMap | None = None) -> None:
        known = dict(_STEPS)
        self.tables = []
        if character_map is not None:
            known[CHARACTER_MAP] = character_map
            self.tables.append(character_map.table)
        self._steps = [known[name] for name in steps]
        if {"NFC", "NFKC", CHARACTER_MAP}.intersection(steps):
            self.cluster_start = f"[^{JOINING}{_HANGUL_VOWELS_AND_FINALS}]"
        else:
            self.cluster_start = r"\P{Mn}"

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        for step in self._steps:
            texts = step(texts)
        return texts
