"""Chooses a template, label words or both, by asking the untrained model about the labelled rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

from bert_zoo.errors import UserError
from bert_zoo.formatting import batching, cloze
from bert_zoo.formatting.template import Formatter, Template, slot_count
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.models.mask_filler import MaskFiller
from bert_zoo.tokenization.tokenizer import Tokenizer
from sflm_tf import defaults, label_names
from sflm_tf.data import Data
from sflm_tf.prompts.syntax import CHINESE_WORD, WordIds

# The templates to try, by the number of texts in a row.
_ENGLISH_TEMPLATES = {
    1: ("{text} It was {mask}.", "{text} This is {mask}.", "{mask}: {text}", "{text} This is about {mask}."),
    2: ("{text}? {mask}, {text_pair}", "{text} {mask}, {text_pair}"),
}
_CHINESE_TEMPLATES = {
    1: ("{mask}：{text}", "下面是关于{mask}的内容：{text}", "{text}总之很{mask}。"),
    2: ("{text}？{mask}，{text_pair}", "{text}和{text_pair}的关系是{mask}。"),
}
_LETTERS = re.compile(r"[^\W\d_]{2,}")

_ROWS_ASKED = 96  # about so many, shared evenly among the classes
_BATCH_SIZE = 32
_LIKELY_WORDS = 100  # a class's label word is one of so many that are likeliest in its rows
_LOGIT_SCALES = (0.125, 0.25, 0.5, 1, 2)


def from_names(labels: Sequence[str]) -> tuple[str, ...] | None:
    """The labels as label words. None if one is a number or a code."""
    names = label_names.as_words(labels)
    return None if any(map(label_names.is_code, names)) else names


def templates_for(train: Labelled) -> tuple[str, ...]:
    """The templates worth trying on these rows: Chinese ones if over a quarter of the characters are Chinese."""
    all_text = "".join(text for example in train.examples for text in example.texts)
    chinese_characters = sum(map(len, CHINESE_WORD.findall(all_text)))
    templates = _CHINESE_TEMPLATES if chinese_characters > len(all_text) / 4 else _ENGLISH_TEMPLATES
    return templates[train.texts]


class Rating(NamedTuple):
    """How well a template does with its label words."""

    log_likelihood: float  # of the true classes, averaged over the rows; higher is better
    word_ids: WordIds


class Search:
    """Rates prompts on a class-balanced sample of the labelled rows.

    Args:
        model: The untrained model.
        tokenizer: Its tokenizer.
        data: The run's rows, which must include labelled ones.
        max_length: The most tokens in a filled template.
        row_cost: As how many rows of the usual length one of these counts.
    """

    def __init__(
        self, model: MaskFiller, tokenizer: Tokenizer, data: Data, max_length: int, row_cost: float | None
    ) -> None:
        assert data.train is not None
        self._model = model
        self._tokenizer = tokenizer
        self._max_length = max_length
        self._class_count = len(data.class_names)
        classes = np.array(data.classes())
        rows_per_class = max(2, defaults.affordable(_ROWS_ASKED, row_cost) // self._class_count)
        asked = np.concatenate(
            [np.flatnonzero(classes == label)[:rows_per_class] for label in range(self._class_count)]
        )
        self._texts = batching.text_columns([data.train.examples[row] for row in asked])
        self._classes = classes[asked]
        self._runners: dict[int, Runner] = {}  # by the number of slots, which a traced graph fixes

    def rate(self, template: Template, word_ids: WordIds | None) -> Rating:
        """How well a prompt tells the classes apart. With no `word_ids`, it first finds the best for the template."""
        slots = slot_count(template)
        rows = Formatter(self._tokenizer, template, self._max_length)(self._texts)
        runner = self._runners.setdefault(slots, Runner(self._model.log_probabilities))
        log_probabilities = runner(rows, _BATCH_SIZE)
        if word_ids is None:
            word_ids = self._telling_words(log_probabilities[:, 0])
        scoring = cloze.word_scores(word_ids, slots)
        logits = (log_probabilities[:, scoring.slots, scoring.tokens] * scoring.weights).sum(axis=2)
        # Training soon removes a word's head start and fixes the scale, so neither counts against a prompt.
        logits -= logits.mean(axis=0)
        return Rating(max(self._log_likelihood(logits * scale) for scale in _LOGIT_SCALES), word_ids)

    def _log_likelihood(self, logits: np.ndarray) -> float:
        log_probabilities = scipy.special.log_softmax(logits, axis=1)
        return float(log_probabilities[np.arange(len(logits)), self._classes].mean())

    def _telling_words(self, log_probabilities: np.ndarray) -> WordIds:
        """For each class, the likely word that best sets its rows apart from the others.

        Args:
            log_probabilities: Each token's log-probability at the mask, [rows, vocabulary].
        """
        candidates = _whole_word_ids(self._tokenizer)
        if len(candidates) < self._class_count:
            raise UserError("The model's vocabulary has too few words to search in. Give --label_words.")
        chosen = []
        for label in range(self._class_count):
            in_class = log_probabilities[self._classes == label]
            elsewhere = log_probabilities[self._classes != label]
            likeliest_first = np.argsort(-in_class[:, candidates].mean(axis=0), kind="stable")
            likely = candidates[likeliest_first[:_LIKELY_WORDS]]
            word = int(likely[np.argmax(_separation(in_class[:, likely], elsewhere[:, likely]))])
            chosen.append((word,))
            candidates = candidates[candidates != word]
        return tuple(chosen)


def _separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, by how many standard deviations its mean is higher in the first rows than in the second."""
    spread = np.sqrt(first.var(axis=0) + second.var(axis=0)) + 1e-6
    return (first.mean(axis=0) - second.mean(axis=0)) / spread


def _whole_word_ids(tokenizer: Tokenizer) -> np.ndarray:
    """The sorted ids of the tokens that can stand alone as a label word."""
    found = []
    for token, token_id in tokenizer.ids.items():
        word = token.removeprefix(tokenizer.word_start)
        if CHINESE_WORD.fullmatch(word):
            is_whole = token == word  # Chinese has no spaces, so its words bear no mark of one
        else:
            # A byte-level token is its own spelling only in ASCII. Others may end in half a letter, and stay out.
            is_whole = tokenizer.word_starts.get(token_id) == word and bool(_LETTERS.fullmatch(word))
        if is_whole:
            found.append(token_id)
    return np.array(sorted(found))
