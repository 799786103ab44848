"""Scores the answers of span and choice models, as the scripts of SQuAD and CLUE do."""

import collections
import difflib
import re
import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bert_zoo.inputs.questions import Question

_DELETE_PUNCTUATION = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_CHINESE_CHARACTER = "([\u4e00-\u9fa5])"
_DELETE_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)


class SpanScores(NamedTuple):
    exact_match: float
    f1: float


def mean_span_scores(given: Sequence[str], questions: Sequence[Question]) -> dict[str, float]:
    """`exact_match` and `f1` over all questions: by CMRC's rules for those in Chinese, and otherwise by SQuAD's."""
    return _means([_span_scores(answer, question) for answer, question in zip(given, questions, strict=True)])


def squad_2_scores(given: Sequence[str], questions: Sequence[Question]) -> dict[str, float]:
    """The scores of SQuAD 2.0's script, where an empty string stands for "no answer".

    Beside `exact_match` and `f1`, it gives both for the questions that have an answer, and `no_answer_accuracy` for
    the others.
    """
    answerable, impossible = [], []
    for answer, question in zip(given, questions, strict=True):
        if question.is_impossible:
            impossible.append(squad_scores(answer, [""]))
        else:  # a right answer of only punctuation or articles would equal "no answer", so it gives way to any other
            with_words = tuple(filter(_squad_words, question.answers)) or question.answers
            answerable.append(_span_scores(answer, question._replace(answers=with_words)))
    scores = _means(answerable + impossible)
    if answerable:
        scores |= {f"has_answer_{name}": value for name, value in _means(answerable).items()}
    if impossible:
        scores["no_answer_accuracy"] = _means(impossible)["exact_match"]
    return scores


def _span_scores(given: str, question: Question) -> SpanScores:
    rules = cmrc_scores if any(map(_is_chinese, question.texts)) else squad_scores
    return rules(given, question.answers)


def _means(scores: Sequence[SpanScores]) -> dict[str, float]:
    return SpanScores(*np.mean(scores, axis=0).tolist())._asdict()


def _is_chinese(text: str) -> bool:
    """Whether most of the text's words, as CMRC counts them, are Chinese characters. English may quote a few."""
    others, character_count = re.subn(_CHINESE_CHARACTER, " ", text)
    return character_count > len(re.findall(r"[^\W\d]+", others))


def squad_scores(given: str, right_answers: Sequence[str]) -> SpanScores:
    """SQuAD's exact match and F1, each against the answer that suits it best. F1 counts the words in common."""
    given_words = _squad_words(given)
    right_word_lists = [_squad_words(answer) for answer in right_answers]
    if given_words in right_word_lists:
        return SpanScores(exact_match=1.0, f1=1.0)
    best_f1 = 0.0
    for right_words in right_word_lists:
        common = (collections.Counter(given_words) & collections.Counter(right_words)).total()
        best_f1 = max(best_f1, 2 * common / (len(given_words) + len(right_words)))
    return SpanScores(exact_match=0.0, f1=best_f1)


def _squad_words(text: str) -> list[str]:
    """The words in lower case, without punctuation and articles."""
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_DELETE_ASCII_PUNCTUATION)).split()


def cmrc_scores(given: str, right_answers: Sequence[str]) -> SpanScores:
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
