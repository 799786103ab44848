"""Scores the answers of span and choice models, as CLUE's own scripts do."""

import collections
import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bert_zoo.inputs.questions import Question

_DELETE_PUNCTUATION = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_CHINESE_CHARACTER = "([\u4e00-\u9fa5])"


class SpanScores(NamedTuple):
    exact_match: float
    f1: float


def mean_span_scores(given: Sequence[str], questions: Sequence[Question]) -> dict[str, float]:
    """`exact_match` and `f1` over all questions."""
    scores = [span_scores(answer, question.answers) for answer, question in zip(given, questions, strict=True)]
    return SpanScores(*np.mean(scores, axis=0).tolist())._asdict()


def span_scores(given: str, right_answers: Sequence[str]) -> SpanScores:
    """CMRC's exact match and F1, each against the answer that suits it best. F1 counts the longest common run."""
    given = _cleaned(given)
    right_answers = [_cleaned(answer) for answer in right_answers]
    given_words, best_f1 = _words(given), 0.0
    for answer in right_answers:
        right_words = _words(answer)
        common = difflib.SequenceMatcher(None, given_words, right_words, autojunk=False).find_longest_match().size
        if common:
            best_f1 = max(best_f1, 2 * common / (len(given_words) + len(right_words)))
    return SpanScores(exact_match=float(given in right_answers), f1=best_f1)


def _cleaned(text: str) -> str:
    return text.lower().strip().translate(_DELETE_PUNCTUATION)


def _words(text: str) -> list[str]:
    """Each Chinese character, and between them NLTK's words. Its sentence splitter would need a download."""
    from nltk.tokenize import NLTKWordTokenizer  # slow to import

    tokenizer = NLTKWordTokenizer()
    return [word for run in re.split(_CHINESE_CHARACTER, text) if run for word in tokenizer.tokenize(run)]


def choice_scores(logits: np.ndarray, questions: Sequence[Question]) -> dict[str, float]:
    """`accuracy` and `loss` of the choices' logits [B, K]."""
    targets = np.array([question.target for question in questions])
    right_logits = logits[np.arange(len(targets)), targets]
    losses = np.logaddexp.reduce(logits.astype(np.float64), axis=1) - right_logits
    return {"accuracy": float(np.mean(choose(logits, questions) == targets)), "loss": float(losses.mean())}


def choose(logits: np.ndarray, questions: Sequence[Question]) -> np.ndarray:
    """Each question's choice [B], from logits [B, K].

    Blanks in one group share their choices and use none twice, so among them the highest logit chooses first.
    """
    chosen = logits.argmax(axis=1)
    groups = collections.defaultdict(list)
    for index, question in enumerate(questions):
        if question.group:
            groups[question.group].append(index)
    for members in groups.values():
        choice_count = len(questions[members[0]].choices)
        remaining = logits[members, :choice_count].astype(np.float64)
        for _ in range(min(len(members), choice_count)):
            blank, choice = np.unravel_index(remaining.argmax(), remaining.shape)
            chosen[members[blank]] = choice
            remaining[blank, :] = -np.inf
            remaining[:, choice] = -np.inf
    return chosen
