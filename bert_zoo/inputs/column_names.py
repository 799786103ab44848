"""The names that people give to columns, in lower case. Within a tuple, earlier names are preferred."""

import itertools
import re
from typing import Any

TEXTS = (
    *("text", "sentence", "review", "content", "comment", "message", "tweet", "body", "question", "query"),
    *("utterance", "headline", "title", "文本", "句子", "内容", "评论", "标题"),
)
PAIRS = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("text_a", "text_b"),
    ("text1", "text2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
)
CERTAIN_LABELS = ("label", "labels", "gold_label")
LIKELY_LABELS = ("class", "category", "sentiment", "intent", "topic", "target", "标签", "类别", "分类")
# A column with one of these words in its name is not chosen for that, but it casts doubt on a likely label.
LABEL_WORDS = {*CERTAIN_LABELS, *LIKELY_LABELS, "rating", "stars", "score", "polarity", "emotion", "tag", "y"}
IDS = ("", "id", "idx", "index", "row", "unnamed: 0", "__index_level_0__")

KNOWN = {*TEXTS, *CERTAIN_LABELS, *LIKELY_LABELS, *itertools.chain(*PAIRS), *IDS} - {""}

_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")


def plain(name: Any) -> str:
    """A name in the form in which names are compared."""
    return str(name).strip().lower()


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None
