"""Keeps the weights that scored best on the dev rows, and says when more steps are of no use."""

import dataclasses
import math
from collections.abc import Mapping

import keras
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.layers.parts import named_weights

LOWER_IS_BETTER = ("loss", "mean_absolute_error")


@dataclasses.dataclass(frozen=True)
class Selection:
    """A tie goes to the lower loss. With `first_best` it goes to the earlier step, so a score of 1 ends the run."""

    metric: str
    first_best: bool = False
    patience_steps: int | None = None


class Best:
    def __init__(self, model: keras.Model, selection: Selection) -> None:
        self._selection = selection
        self._sign = -1 if selection.metric in LOWER_IS_BETTER else 1
        self._weights = {name: weight for name, weight in named_weights(model).items() if weight.trainable}
        with tf.device("CPU:0"):
            self._copies = {name: tf.Variable(tf.zeros(weight.shape)) for name, weight in self._weights.items()}
            self._score, self._step = tf.Variable(-math.inf, dtype=tf.float64), tf.Variable(0)
            self._loss, self._gained = tf.Variable(math.inf, dtype=tf.float64), tf.Variable(0)

    def state(self) -> dict[str, tf.Variable]:
        """What a checkpoint must hold."""
        named = self._copies | {"score": self._score, "step": self._step}
        if not self._selection.first_best:
            named |= {"loss": self._loss, "gained": self._gained}
        return {f"best/{name}": variable for name, variable in named.items()}

    def reason_to_stop(self, step: int) -> str | None:
        own = self._selection
        if own.first_best and float(self._score) >= 1:
            return "it scored perfectly on dev"
        if own.patience_steps and (gained := int(self._gained)) and step - gained >= own.patience_steps:
            return f"{own.metric} on dev has not improved since step {gained}"
        return None

    def offer(self, step: int, scores: Mapping[str, float]) -> None:
        score, best = self._sign * scores[self._selection.metric], float(self._score)
        loss = math.inf if self._selection.first_best else scores.get("loss", math.inf)
        if score > best:
            self._gained.assign(step)
        if (score, -loss) > (best, -float(self._loss)):
            self._score.assign(score)
            self._loss.assign(loss)
            self._step.assign(step)
            for name, weight in self._weights.items():
                self._copies[name].assign(weight.value)

    def restore(self) -> None:
        if step := int(self._step):
            score = self._sign * float(self._score)
            log.info("Keeping step %d, the best on dev: %s %.4f.", step, self._selection.metric, score)
            for name, weight in self._weights.items():
                weight.assign(self._copies[name])
