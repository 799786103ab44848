"""The table of character replacements that a SentencePiece model carries, applied in the graph."""

import collections
import re

import numpy as np
import tensorflow as tf

from bert_zoo.tokenization import strings

# What joins the character before it in one grapheme: marks, joiners, Thai and Lao AM, and half-width voicing signs.
JOINING = r"\p{M}\x{200C}\x{200D}\x{E33}\x{EB3}\x{FF9E}\x{FF9F}"

_GRAPHEME = rf"\r\n|[\x{{200C}}\x{{200D}}][{JOINING}]+|[^\p{{Cc}}\p{{Cf}}\p{{Zl}}\p{{Zp}}][{JOINING}]+"
_SHORT_GRAPHEME_BYTES = 5
_SHORT_GRAPHEME_CHARACTERS = 3  # as a joining character takes at least two bytes
_MAX_TRIE_NODES = 1_000_000
_UNCHANGED = strings.CUT

# A compiled map with no rules, in the layout that `_short_rules` describes: a root whose base is 256, and no children.
EMPTY_MAP = np.array([4 * 512, 256 << 10, *[1 << 31] * 511], "<u4").tobytes() + b"\0"


class CharacterMap:
    """Replaces characters as Hugging Face's `Precompiled` normalizer does.

    That normalizer goes grapheme by grapheme. One of up to five bytes is replaced, as a whole, by the rule for its
    shortest prefix that has a rule. In any other, each character is replaced by itself. SentencePiece's own
    normalizer takes the longest match instead, which gives other ids for some combining marks, so it is not used.

    Args:
        compiled: A model's `precompiled_charsmap`.
    """

    def __init__(self, compiled: bytes) -> None:
        rules = _short_rules(compiled)
        self.table = strings.lookup_table(list(rules), list(rules.values()), _UNCHANGED)
        characters = "".join(sorted(key for key in rules if len(key) == 1))
        self._pattern = f"{_GRAPHEME}|[{re.escape(characters)}]"

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        parts = strings.split_around(texts, self._pattern)
        matches = tf.where(strings.index_in_row(parts) % 2 == 1)
        replaced = self._replace(tf.gather_nd(parts.values, matches))
        values = tf.tensor_scatter_nd_update(parts.values, matches, replaced)
        return tf.strings.reduce_join(parts.with_values(values), axis=1)

    def _replace(self, graphemes: tf.Tensor) -> tf.Tensor:
        characters = tf.strings.unicode_split(graphemes, "UTF-8")
        found = self.table.lookup(characters.values)
        characters = characters.with_values(tf.where(found == _UNCHANGED, characters.values, found))
        result = tf.strings.reduce_join(characters, axis=1)

        is_short = tf.strings.length(graphemes) <= _SHORT_GRAPHEME_BYTES
        for length in range(_SHORT_GRAPHEME_CHARACTERS, 0, -1):  # the shortest prefix comes last, and so wins
            found = self.table.lookup(tf.strings.substr(graphemes, 0, length, unit="UTF8_CHAR"))
            result = tf.where(is_short & (found != _UNCHANGED), found, result)
        return result


def _short_rules(compiled: bytes) -> dict[str, str]:
    """The rules for strings of up to five bytes. Raises ValueError or IndexError if the map is damaged.

    A compiled map holds the size of a trie, the trie, and the replacements, each ended by a NUL. The trie is a
    darts-clone double array: the child of a node for a byte stands at `base ^ byte`, and the node's value at `base`.
    """
    trie_bytes = int.from_bytes(compiled[:4], "little")
    units = np.frombuffer(compiled, "<u4", count=trie_bytes // 4, offset=4).tolist()
    replacements = compiled[4 + trie_bytes :]

    children_by_base = collections.defaultdict(list)
    for node, unit in enumerate(units):
        byte = unit & 0x800000FF  # a unit that holds a value has the top bit set
        if 0 < byte < 256:
            children_by_base[node ^ byte].append((node, byte))

    rules: dict[str, str] = {}
    waiting = [(0, b"")]
    for _ in range(_MAX_TRIE_NODES):
        if not waiting:
            return rules
        node, key = waiting.pop()
        unit = units[node]
        base = node ^ ((unit >> 10) << ((unit & 0x200) >> 6))
        if unit & 0x100:
            start = units[base] & 0x7FFFFFFF
            rules[key.decode()] = replacements[start : replacements.index(b"\0", start)].decode()
        if len(key) < _SHORT_GRAPHEME_BYTES:
            waiting += [(child, key + bytes([byte])) for child, byte in children_by_base[base]]
    raise ValueError("the character map is too large")
