"""The names that people give to columns, in lower case. Within a tuple, earlier names are preferred."""

import itertools
import re
from typing import Any

TEXTS = (
    *("text", "sentence", "review", "content", "comment", "message", "tweet", "body", "question", "query"),
    *("utterance", "headline", "title", "文本", "句子", "内容", "评论", "标题"),
)
TEXT_NAMES = ("text", "text_pair")  # what we call a row's texts, in files, answers and exports
PAIRS = (
    TEXT_NAMES,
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
CLASS_WORDS = {*CERTAIN_LABELS, *LIKELY_LABELS, "emotion", "tag"}
LABEL_WORDS = {*CLASS_WORDS, "rating", "stars", "score", "polarity", "y"}
IDS = ("", "id", "idx", "index", "row", "unnamed: 0", "__index_level_0__")

# For taggers: lists of words and of their tags, or a text and its spans.
WORD_LISTS = ("tokens", "words")
TAG_LISTS = ("tags", "ner_tags", "labels", "ner", "label")
SPAN_TEXTS = ("text", "data")
SPAN_LISTS = ("entities", "spans", "ents", "label", "labels")

# For search: a query, a passage or a list of them, and how relevant that is.
QUERIES = ("query", "question", "anchor", "sentence1", "text_a", "问题")
PASSAGES = (
    *("passage", "positive", "positives", "pos", "document", "context", "answer", "sentence", "text_pair"),
    *("sentence2", "text_b", "答案"),
)
RELEVANCES = ("label", "labels", "relevance", "relevant", "rel", "grade", "score")
NEGATIVE = re.compile(r"(hard[_ ]?)?neg(ative)?s?([_ ]?(passages?|\d+))?")

KNOWN = {*TEXTS, *CERTAIN_LABELS, *LIKELY_LABELS, *itertools.chain(*PAIRS), *IDS} - {""}

_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")


def plain(name: Any) -> str:
    """A name in the form in which names are compared."""
    return str(name).strip().lower()


def words(name: str) -> set[str]:
    """The words of a name such as `review_text`, `Review Text` or `reviewText`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.split(r"[\W_]+", spaced.lower()))


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None
