"""Ways to label a pool: those of `sflm train`, and some that it lacks."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from typing import Any
from unittest import mock

import numpy as np

import sflm_tf
from bert_zoo import kinds
from bert_zoo.formatting import batching
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inputs.examples import Example
from bert_zoo.training import loop
from sflm_tf.data import Data
from sflm_tf.linear_head import discriminant, tuning_trial, vectors
from sflm_tf.methods import combined, embedding, joint_labels
from sflm_tf.prompts import quick_prompt, search
from sflm_tf.prompts.start import with_prompt
from tools import stopping
from tools.studies.two_files.cases import Case, records

_PROMPTS_TO_AVERAGE = 3
_MORE_POOL_ROWS = 1500


class _Prompt:
    """A first prompt of `combined`, with its model."""

    def __init__(self, settings: Any, data: Data, start: Any) -> None:
        with mock.patch.object(loop, "train_in_memory", wraps=loop.train_in_memory) as training:
            steps = joint_labels.first_prompt_steps(settings, data)
            self._answer = quick_prompt.train("A prompt", settings, data, start, steps)
        self.model = training.call_args.args[0]
        self._formatter = kinds.of(start.card).formatter(start.card.max_length)

    def logits(self, rows: Sequence[Example]) -> np.ndarray:
        return self._answer(batching.encode(self._formatter, rows, None), BATCH_SIZE)


class Ways:
    """Each public method gives a class to each row of the pool, [rows]."""

    def __init__(self, case: Case) -> None:
        self._spare = [Example((row.text,)) for row in case.spare[:_MORE_POOL_ROWS]]
        labelled, pool = records(case.train), records(case.pool, with_labels=False)
        with tempfile.TemporaryDirectory() as output:
            train = functools.partial(sflm_tf.train, train=labelled, unlabeled=pool, method="combined", output=output)
            self._settings, self.data, self._start, _ = stopping.arguments_at(combined.Combined, "train", train)
        self.pool = self.data.pool_sample(len(case.pool))

    def head(self) -> np.ndarray:
        return discriminant.fit(self._problem).head.logits(self._problem.pool).argmax(axis=1)

    def prompt(self) -> np.ndarray:
        return self._prompt_logits.argmax(axis=1)

    def joint(self) -> np.ndarray:
        return discriminant.joint_pool_classes(self._problem, self._prompt_logits)

    def tried_head(self) -> np.ndarray:
        """As `head`, where the encoder is tuned if left-out rows gain from that."""
        return self._tried.fitted.head.logits(self._tried.problem.pool).argmax(axis=1)

    def tried_joint(self) -> np.ndarray:
        """As `joint`, with that encoder."""
        return joint_labels.classes(self._tried, self._prompt_logits)

    def averaged_prompts(self) -> np.ndarray:
        """As `joint`, with the mean logits of prompts that have different templates."""
        others = [prompt.logits(self.pool) for prompt in self._other_prompts]
        return discriminant.joint_pool_classes(self._problem, np.mean([self._prompt_logits, *others], axis=0))

    def averaged_weights(self) -> np.ndarray:
        """As `joint`, with the mean weights of those prompts in the first one's template."""
        first, own = self._prompt, self._prompt.model.get_weights()
        others = [prompt.model.get_weights() for prompt in self._other_prompts]
        first.model.set_weights([np.mean(values, axis=0) for values in zip(own, *others, strict=True)])
        logits = first.logits(self.pool)
        first.model.set_weights(own)
        return discriminant.joint_pool_classes(self._problem, logits)

    def large_pool(self) -> np.ndarray:
        """As `joint`, where more rows follow the pool's."""
        pool = np.concatenate([self._problem.pool, self._encoder()(self._spare)])
        logits = np.concatenate([self._prompt_logits, self._prompt.logits(self._spare)])
        classes = discriminant.joint_pool_classes(dataclasses.replace(self._problem, pool=pool), logits)
        return classes[: len(self.pool)]

    def _encoder(self) -> vectors.Encoder:
        start = combined.open_sentence_encoder(self._settings, self.data)
        model, formatter = embedding.build(start, self._settings)
        return vectors.Encoder(model.backbone, formatter)

    @functools.cached_property
    def _problem(self) -> discriminant.Problem:
        return vectors.of_sentences(self._encoder(), self.data, self.pool)

    @functools.cached_property
    def _tried(self) -> tuning_trial.Learned:
        return tuning_trial.learn(self._encoder(), self._settings, self.data, self.pool, priors=None)

    @functools.cached_property
    def _prompt(self) -> _Prompt:
        return _Prompt(self._settings, self.data, self._start)

    @functools.cached_property
    def _prompt_logits(self) -> np.ndarray:
        return self._prompt.logits(self.pool)

    @functools.cached_property
    def _other_prompts(self) -> list[_Prompt]:
        templates = [each for each in search.templates_for(self.data.train) if each != self._settings.template]
        changed = (dataclasses.replace(self._settings, template=each) for each in templates[: _PROMPTS_TO_AVERAGE - 1])
        return [_Prompt(each, self.data, with_prompt(each, self.data, self._start)[1]) for each in changed]
