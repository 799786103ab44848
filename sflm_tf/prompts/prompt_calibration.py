"""Estimates a prompt's accuracy and fits its temperature where there are no dev rows, by cross-validation."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bert_zoo import console, kinds
from bert_zoo.console import log
from bert_zoo.formatting import batching
from bert_zoo.inference.predictor import BATCH_SIZE, Predictor
from bert_zoo.inputs import duplicates
from bert_zoo.inputs.examples import Example
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training import run as training_run
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import cross_validation, defaults
from sflm_tf.cross_validation import LeftOut
from sflm_tf.data import Data
from sflm_tf.prompts import quick_prompt
from sflm_tf.prompts.start import with_prompt
from sflm_tf.settings import TrainSettings

_FOLDS = 2  # each trains a model, so they are few
_REFERENCE_ROWS = 200


class _Fold(NamedTuple):
    rows: np.ndarray  # the numbers of those that were left out
    logits: np.ndarray  # for those rows
    learned_logits: np.ndarray  # for the other rows


def calibrated(
    predictor: Predictor, settings: TrainSettings, data: Data, start: StartingPoint, partner: LeftOut | None = None
) -> ModelCard:
    """Logs the estimate of a trained prompt's accuracy, and gives its card with a temperature.

    A prompt that is trained for longer has larger logits, so the folds' own temperature would not suit it. It is made
    as sure, on average, as the calibrated folds are.

    Args:
        predictor: The trained prompt.
        settings: Its run's settings.
        data: Its run's rows.
        start: The untrained model.
        partner: The answers of a linear head that helped the prompt to label its pool.
    """
    assert data.train is not None
    classes = np.array(data.classes())
    groups = duplicates.token_groups(start.card.tokenizer, data.train.examples)
    folds = [_fold(settings, data, start, rows) for rows in cross_validation.folds(classes, groups, _FOLDS)]
    reference_rows = defaults.affordable(_REFERENCE_ROWS, settings.row_cost)
    unlabeled = data.pool_sample(reference_rows) or [Example(row.texts) for row in data.pseudo_labelled]
    logits = predictor.outputs((unlabeled or data.train.examples)[:reference_rows], None)["logits"]
    if not folds:
        cross_validation.log_estimate(None)
        return _with_factor(predictor, cross_validation.USUAL_MARGIN / cross_validation.median_margin(logits))

    rows = np.concatenate([fold.rows for fold in folds])
    fold_logits = np.concatenate([fold.logits for fold in folds])
    left_out = LeftOut(rows, fold_logits, classes[rows], groups[rows], learned_share=1 - 1 / _FOLDS)
    if partner:
        left_out = left_out.joined_with(partner)
    cross_validation.log_estimate(left_out, data.random_rows)
    if unlabeled:
        confidence = left_out.finished_confidence()
    else:  # the prompt has only answered rows that it learned from, so it is compared with the folds on theirs
        learned_logits = np.concatenate([fold.learned_logits for fold in folds])
        confidence = cross_validation.mean_confidence(learned_logits * left_out.calibrating_factor())
    return _with_factor(predictor, cross_validation.factor_for_confidence(logits, confidence))


def _fold(settings: TrainSettings, data: Data, start: StartingPoint, left_out: np.ndarray) -> _Fold:
    """Chooses and trains a prompt without the labelled rows `left_out`, so that not even its words rest on them."""
    assert data.train is not None
    examples: Sequence[Example] = data.train.examples
    learned = np.setdiff1d(np.arange(len(examples)), left_out)
    fold_data = dataclasses.replace(
        data, train=dataclasses.replace(data.train, examples=[examples[i] for i in learned])
    )
    quick_steps = quick_prompt.steps_for(data)
    steps = min(quick_steps, settings.steps or quick_steps)
    log.info("Cross-validating: a prompt learns without %d of the labelled rows.", len(left_out))
    chosen: dict[str, Any] = {name: None for name in ("template", "label_words") if settings.was_chosen(name)}
    with console.muted():  # a fold's template, words and warnings would be taken for those of the model that is kept
        _, start = with_prompt(dataclasses.replace(settings, **chosen), fold_data, start)
        answer = quick_prompt.train("A fold", settings, fold_data, start, max(1, steps // _FOLDS))
        formatter = kinds.of(start.card).formatter(start.card.max_length or 0)
        logits = answer(batching.encode(formatter, examples, None), BATCH_SIZE)
    del answer
    training_run.free_memory()
    return _Fold(left_out, logits[left_out], logits[learned])


def _with_factor(predictor: Predictor, factor: float) -> ModelCard:
    temperature = cross_validation.temperature_for(factor)
    log.info("A temperature of %.2f makes the confidence fit.", temperature)
    return dataclasses.replace(predictor.kind.card, temperature=temperature)
