"""The language of some texts, by which default models are chosen."""

import random
import re
from collections.abc import Sequence

import py3langid

_SAMPLED_TEXTS = 1000
_CHARACTERS_OF_A_TEXT = 200
_WRITTEN_AS_CHINESE = ("wuu", "yue")  # Wu and Cantonese


def of(texts: Sequence[str]) -> str:
    """The ISO 639 code of the language that most of the texts are in, such as "en" or "zh"."""
    sample = random.Random(0).sample(texts, min(len(texts), _SAMPLED_TEXTS))
    joined = "\n".join(text[:_CHARACTERS_OF_A_TEXT] for text in sample)
    # The identifier knows little of text in capitals, and takes many different numbers for no language at all.
    code, _ = py3langid.classify(re.sub(r"\d", "", joined).lower())
    return "zh" if code in _WRITTEN_AS_CHINESE else code
