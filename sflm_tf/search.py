"""Chooses a template, label words or both, by asking the untrained model about the labelled rows."""

import re
from collections.abc import Sequence

import numpy as np
import scipy.special
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.inputs import batching
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.pretrainer import MaskedWordHead
from bert_zoo.text import cloze
from bert_zoo.text.template import Formatter, Rows, Template, slot_count
from bert_zoo.text.tokenizer import Tokenizer
from bert_zoo.workflows.scoring import Runner
from sflm_tf import syntax
from sflm_tf.data import Data

# By whether the texts are Chinese, and by how many a row has.
TEMPLATES = {
    (False, 1): ("{text} It was {mask}.", "{text} This is {mask}.", "{mask}: {text}", "{text} This is about {mask}."),
    (False, 2): ("{text}? {mask}, {text_pair}", "{text} {mask}, {text_pair}"),
    (True, 1): ("{mask}：{text}", "下面是关于{mask}的内容：{text}", "{text}总之很{mask}。"),
    (True, 2): ("{text}？{mask}，{text_pair}", "{text}和{text_pair}的关系是{mask}。"),
}
_ROWS = 96  # about as many rows are asked about
_LIKELY_WORDS = 100
_SHORT_FORMS = {"pos": "positive", "neg": "negative", "neu": "neutral"}


def from_names(labels: Sequence[str]) -> tuple[str, ...] | None:
    """The labels as words, less any first words that they all share. None if one is a number or a code."""
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label) for label in labels)
    parts = [re.findall(r"[^\W_]+", label.lower() if label.isupper() else label) for label in spaced]
    while min(map(len, parts)) > 1 and len({own[0] for own in parts}) == 1:
        parts = [own[1:] for own in parts]
    words = tuple(" ".join(_SHORT_FORMS.get(part.lower(), part) for part in own) for own in parts)
    return None if any(re.fullmatch(r"[\d ]*|[A-Za-z]\d*", word) for word in words) else words


def templates_for(data: Data) -> tuple[str, ...]:
    assert data.train is not None
    text = "".join(text for row in data.train.examples for text in row.texts)
    return TEMPLATES[len(re.findall("[\u4e00-\u9fff]", text)) > len(text) / 4, data.train.texts]


class MaskFiller(HeadedModel):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.masked_lm = MaskedWordHead(backbone.config)

    def log_probabilities(self, rows: Rows) -> tf.Tensor:
        """[B, slots, V]."""
        states = self.backbone.read(batching.pad(rows), rows["slots"], self.backbone.dropout(False))
        logits = self.masked_lm(tf.reshape(states, [-1, states.shape[-1]]), self.backbone.embeddings.words)
        return tf.reshape(tf.nn.log_softmax(logits), [-1, rows["slots"].shape[1], logits.shape[-1]])


class Search:
    def __init__(self, model: MaskFiller, tokenizer: Tokenizer, data: Data, max_length: int) -> None:
        assert data.train is not None
        self._model, self._tokenizer, self._max_length = model, tokenizer, max_length
        self._count, classes = len(data.class_names), np.array(data.classes())
        each = max(2, _ROWS // self._count)
        asked = np.concatenate([np.flatnonzero(classes == label)[:each] for label in range(self._count)])
        self._texts = batching.text_columns([data.train.examples[index] for index in asked])
        self._classes = classes[asked]
        self._runners: dict[int, Runner] = {}

    def fit(self, template: Template, words: syntax.WordIds | None) -> tuple[float, syntax.WordIds]:
        """How well the prompt tells the classes apart, and its words, which are searched for if None."""
        rows = Formatter(self._tokenizer, template, self._max_length)(self._texts)
        runner = self._runners.setdefault(slot_count(template), Runner(self._model.log_probabilities))
        likelihoods = runner(rows, 32)
        words = words or self._telling_words(likelihoods[:, 0])
        rule = cloze.word_scores(words, slot_count(template))
        logits = (likelihoods[:, rule.slots, rule.tokens] * rule.weights).sum(axis=2)
        # Training soon removes a word's head start and fixes the scale, so neither counts against a prompt.
        logits -= logits.mean(axis=0)
        scaled = (scipy.special.log_softmax(logits * scale, axis=1) for scale in (0.125, 0.25, 0.5, 1, 2))
        return max(float(each[np.arange(len(each)), self._classes].mean()) for each in scaled), words

    def _telling_words(self, likelihoods: np.ndarray) -> syntax.WordIds:
        """For each class, the likely whole word whose log-probability best sets its rows apart from the others."""
        whole = "Ġ[A-Za-z]{2,}" if self._tokenizer.settings()["type"] == "bpe" else r"[^\W\d_]{2,}|[\u4e00-\u9fff]"
        free = np.array(sorted(index for token, index in self._tokenizer.ids.items() if re.fullmatch(whole, token)))
        if len(free) < self._count:
            raise UserError("The model's vocabulary has too few words to search in. Give --label_words.")
        chosen = []
        for label in range(self._count):
            inside, outside = likelihoods[self._classes == label], likelihoods[self._classes != label]
            likely = free[np.argsort(-inside[:, free].mean(axis=0), kind="stable")[:_LIKELY_WORDS]]
            inside, outside = inside[:, likely], outside[:, likely]
            spread = np.sqrt(inside.var(axis=0) + outside.var(axis=0)) + 1e-6
            chosen.append(int(likely[np.argmax((inside.mean(axis=0) - outside.mean(axis=0)) / spread)]))
            free = free[free != chosen[-1]]
        return tuple((index,) for index in chosen)
