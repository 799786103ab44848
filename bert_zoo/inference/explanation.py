"""`predict --explain`: how much each word of a row speaks for its answer.

A word's weight is how far the evidence for the answer falls when the word is removed. That is called occlusion. It only
asks the model for answers, so it works for every head and every tokenizer.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bert_zoo import scripts
from bert_zoo.errors import UserError
from bert_zoo.inputs.examples import Example
from bert_zoo.kinds.base import Kind
from bert_zoo.kinds.table import TableKind
from bert_zoo.tables.column_names import TEXT_NAMES

# Takes changed rows, and for each the number of the row that it was made from. Gives the evidence, [rows], for the
# answers of those original rows.
Evidence = Callable[[list[Example], np.ndarray], np.ndarray]

# A long row is cut into runs of words, and its strongest runs are cut again. So no row costs over 18 more passes.
_FIRST_RUNS = 9
_RUNS_CUT_AGAIN = 3
_PARTS_OF_A_RUN = 3
_MOST_PASSES = _FIRST_RUNS + _RUNS_CUT_AGAIN * _PARTS_OF_A_RUN
_CHINESE = re.compile(f"[{scripts.CHINESE}]")


class Word(NamedTuple):
    text_index: int  # 1 for the second text of a pair
    start: int  # in characters
    end: int


def check(kind: Kind, explain: bool) -> None:
    if explain and not isinstance(kind, TableKind):
        raise UserError(f"--explain needs a classifier or a regression, but this model gives {kind.gives}.")


def words_of(example: Example) -> list[Word]:
    """The words of a row, without the punctuation around them."""
    found = []
    for text_index, text in enumerate(example.texts):
        for start, end in _between_spaces(text):
            inside = [at for at in range(start, end) if not unicodedata.category(text[at]).startswith("P")]
            if inside:
                found.append(Word(text_index, inside[0], inside[-1] + 1))
    return found


def _between_spaces(text: str) -> Iterator[tuple[int, int]]:
    """Chinese has no spaces, so its words are those that jieba finds."""
    for match in re.finditer(r"\S+", text):
        if not _CHINESE.search(match[0]):
            yield match.span()
            continue
        import rjieba  # here, as it loads a dictionary

        yield from itertools.pairwise(itertools.accumulate(map(len, rjieba.cut(match[0])), initial=match.start()))


def without(example: Example, words: Sequence[Word]) -> Example:
    """The row with these words removed, each with one space beside it. They must be in the row's order."""
    texts = list(example.texts)
    for text_index, start, end in reversed(words):
        before, after = texts[text_index][:start], texts[text_index][end:]
        texts[text_index] = before[:-1] + after if before.endswith(" ") else before + after.removeprefix(" ")
    return example._replace(texts=tuple(texts))


def explain(examples: Sequence[Example], evidence: Evidence, whole: np.ndarray, most_words: int) -> list[list[Any]]:
    """For each row, the `start`, `end`, `text` and `weight` of each of its words.

    Args:
        examples: The rows.
        evidence: Runs the model.
        whole: The evidence for each row as it stands, [rows].
        most_words: The model cannot read more words of a text, so any later ones weigh nothing.
    """
    words = [words_of(example) for example in examples]
    weights = [np.zeros(len(each)) for each in words]

    def weigh(runs: list[tuple[int, np.ndarray]]) -> None:
        """Each run is a row's number and the numbers of some of its words. They share what their removal costs."""
        if not runs:
            return
        rows = np.array([row for row, _ in runs])
        changed = [without(examples[row], [words[row][number] for number in run]) for row, run in runs]
        for (row, run), fall in zip(runs, whole[rows] - evidence(changed, rows), strict=True):
            weights[row][run] = fall / len(run)

    first_runs = [_first_runs(each, most_words) for each in words]
    weigh([(row, run) for row, runs in enumerate(first_runs) for run in runs])
    weigh([(row, part) for row, runs in enumerate(first_runs) for part in _parts_of_strongest(runs, weights[row])])
    return [_described(*row) for row in zip(examples, words, weights, strict=True)]


def _first_runs(words: Sequence[Word], most_words: int) -> list[np.ndarray]:
    """The numbers of the words that are removed together. In a short row, each word is removed alone."""
    texts = np.array([word.text_index for word in words])
    readable = np.concatenate([np.flatnonzero(texts == text_index)[:most_words] for text_index in (0, 1)])
    count = len(readable) if len(readable) <= _MOST_PASSES else _FIRST_RUNS
    return np.array_split(readable, count) if count else []


def _parts_of_strongest(runs: Sequence[np.ndarray], weights: np.ndarray) -> list[np.ndarray]:
    strongest = sorted((run for run in runs if len(run) > 1), key=lambda run: -abs(weights[run].sum()))
    return [part for run in strongest[:_RUNS_CUT_AGAIN] for part in np.array_split(run, min(len(run), _PARTS_OF_A_RUN))]


def _described(example: Example, words: Sequence[Word], weights: np.ndarray) -> list[dict[str, Any]]:
    described = []
    for (text_index, start, end), weight in zip(words, weights.tolist(), strict=True):
        entry = {"start": start, "end": end, "text": example.texts[text_index][start:end], "weight": round(weight, 6)}
        described.append(entry | {"in": TEXT_NAMES[text_index]} if len(example.texts) > 1 else entry)
    return described
