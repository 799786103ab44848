"""Keeps the weights that scored best on the dev rows."""

import math
from collections.abc import Mapping

import keras
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.layers.parts import named_weights


class Best:
    """Only a strictly better score replaces the best, so a tie keeps the earlier step. A score of 1 is perfect."""

    def __init__(self, model: keras.Model, metric: str) -> None:
        self._metric = metric
        self._weights = {name: weight for name, weight in named_weights(model).items() if weight.trainable}
        with tf.device("CPU:0"):
            self._copies = {name: tf.Variable(tf.zeros(weight.shape)) for name, weight in self._weights.items()}
            self._score, self._step = tf.Variable(-math.inf, dtype=tf.float64), tf.Variable(0)

    def state(self) -> dict[str, tf.Variable]:
        """What a checkpoint must hold."""
        named = self._copies | {"score": self._score, "step": self._step}
        return {f"best/{name}": variable for name, variable in named.items()}

    @property
    def unbeatable(self) -> bool:
        return float(self._score) >= 1

    def offer(self, step: int, scores: Mapping[str, float]) -> None:
        if scores[self._metric] > float(self._score):
            self._score.assign(scores[self._metric])
            self._step.assign(step)
            for name, weight in self._weights.items():
                self._copies[name].assign(weight.value)

    def restore(self) -> None:
        if step := int(self._step):
            log.info("Keeping step %d, the best on dev: %s %.4f.", step, self._metric, float(self._score))
            for name, weight in self._weights.items():
                weight.assign(self._copies[name])
