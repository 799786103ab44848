"""What models that need no labels make of a pool: an inference model, and a language model that fills a prompt."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special

from bert_zoo import console
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Rows
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.settings import defaults as shared_defaults
from bert_zoo.training import run as training_run
from sflm_tf.data import Data
from sflm_tf.linear_head import vector_cache, vectors
from sflm_tf.methods.prompt import LmBff
from sflm_tf.prompts import search
from sflm_tf.prompts.start import untrained
from sflm_tf.settings import TrainSettings

# These suit a judgement, such as "negative". On topics the prompt is poor, and `voting` then gives it little say.
_HYPOTHESIS = "This example is {}."
_TEMPLATE = "{text} It was all {mask}."


def of_pool(data: Data, pool: Sequence[Example]) -> list[np.ndarray]:
    """Each voter's logits [U, C]. A voter favours some names whatever the text, so each class's mean is removed."""
    votes = [_by_inference(data, pool)]
    training_run.free_memory()
    if words := search.from_names(data.labels):  # codes are no words for a prompt
        votes.append(_by_prompt(data, pool, dict(zip(data.labels, words, strict=True))))
        training_run.free_memory()
    return [logits - logits.mean(axis=0) for logits in votes]


def _by_inference(data: Data, pool: Sequence[Example]) -> np.ndarray:
    """The log-probability that each text entails each class."""
    loaded = LoadedModel(shared_defaults.ENGLISH.pairs[0], "float32", shared_defaults.USUAL_LENGTH)
    predictor = loaded.predictor_for(2, None)
    hypotheses = [_HYPOTHESIS.format(description.rstrip(".")) for description in data.descriptions]
    pairs = [Example((row.texts[0], hypothesis)) for row in pool for hypothesis in hypotheses]
    rows = predictor.formatter(batching.text_columns(pairs))
    logits = _cached("An inference model votes", predictor.model, None, rows)
    entailment = scipy.special.log_softmax(logits, axis=1)[:, loaded.card.labels.index("entailment")]
    return entailment.reshape(len(pool), len(hypotheses))


def _by_prompt(data: Data, pool: Sequence[Example], words: dict[str, str]) -> np.ndarray:
    settings = TrainSettings(
        output="",
        model=shared_defaults.ENGLISH.prompt,
        template=_TEMPLATE,
        label_words=words,
        precision="float32",
    )
    with console.muted():  # its template and length would be taken for those of the model that is kept
        settings, start = LmBff().start(settings, dataclasses.replace(data, train=None))
    model, formatter = untrained(settings, start)
    return _cached("A prompt votes", model, list(words.values()), formatter(batching.text_columns(pool)))


def _cached(title: str, model: Any, about: object, rows: Rows) -> np.ndarray:
    return vector_cache.fetch(model, [title, about], rows, lambda: vectors.in_order(title, Runner(model.logits), rows))
