"""Moves a model's temperature into its weights, for a library that knows of none."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from bert_zoo.formatting import cloze
from bert_zoo.formatting.template import slot_count
from bert_zoo.store.stored_model import ModelCard, StoredModel

# Dividing all the tensors of one of these groups divides that head's logits.
_CLASSIFIER = ("classifier/kernel", "classifier/bias")
_MASKED_LM = ("masked_lm/norm/gamma", "masked_lm/norm/beta", "masked_lm/bias")  # its output matrix is the encoder's


def in_weights(stored: StoredModel) -> StoredModel:
    """The model with the same probabilities and no temperature; or as it is, if no weights give those."""
    card = stored.card
    if card.temperature is None or _scores_log_probabilities(card):
        return stored
    names = _MASKED_LM if card.prompt else _CLASSIFIER
    tensors = {
        name: functools.partial(_divided, read, card.temperature) if name in names else read
        for name, read in stored.tensors.items()
    }
    return dataclasses.replace(stored, card=dataclasses.replace(card, temperature=None), tensors=tensors)


def _scores_log_probabilities(card: ModelCard) -> bool:
    """Whether a prompt's logits come after a softmax over the vocabulary, through which no factor passes."""
    if card.prompt is None or card.template is None:
        return False
    return cloze.word_scores(card.prompt.word_ids, slot_count(card.template)).normalised


def _divided(read: Callable[[], np.ndarray], temperature: float) -> np.ndarray:
    return read() / temperature
