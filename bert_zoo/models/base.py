"""The training step that all models share.

`add_loss_weights` divides each target's weight by the total over all replicas. The loss is then a plain sum over
rows, so a global batch gives the same update on any number of replicas and in any number of micro-batches.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting.batching import stacked_parts
from bert_zoo.layers import compat
from bert_zoo.layers.base import TRAINING_STATE, assign_here

Logs = dict[str, tf.Tensor]
Gradients = dict[int, tf.Tensor]  # keyed by the weight's index in `trainable_variables`

_MAX_GRADIENT_NORM = 1.0
_FIRST_SCALE = 2.0**15
_STEPS_TO_DOUBLE = 2000


def replica_sum(value: Any) -> Any:
    """Sums a tensor, or a structure of tensors, over all replicas. No gradient is meant to flow through it."""
    if tf.distribute.get_replica_context().num_replicas_in_sync == 1:
        return value
    return compat.sum_over_replicas(value)


def real_weights(view: Batch, weights: tf.Tensor | None = None) -> tf.Tensor:
    """Gives a weight of 0 to the filler rows that were added to make a batch divide evenly.

    Args:
        view: The backbone's inputs. Its `real` [B], if it has one, is 0 for a filler row.
        weights: The targets' weights, [B, ...]. The default is 1 for each row.
    """
    is_real = view["real"] if "real" in view else tf.ones(tf.shape(view["token_ids"])[:1])
    if weights is None:
        return is_real
    trailing_axes = [1] * (weights.shape.rank - 1)
    return weights * tf.reshape(is_real, [-1, *trailing_axes])


def loss_weights(view: Batch, weights: tf.Tensor | None = None, slack: float = 0) -> tf.Tensor:
    """The loss weights: `real_weights` divided by their sum over all replicas, with `slack` added to that sum."""
    weights = real_weights(view, weights)
    global_total = replica_sum(tf.reduce_sum(weights))
    return tf.math.divide_no_nan(weights, global_total + slack)


def cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The float32 loss [...] of class numbers [...] under logits [..., C]."""
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, tf.cast(logits, tf.float32))


class LossScale(keras.layers.Layer):
    """The factor by which the loss is multiplied in float16, so that small gradients do not round to zero.

    It is halved when the gradients overflow, and doubled after `_STEPS_TO_DOUBLE` steps in which they do not.
    """

    def __init__(self) -> None:
        super().__init__(name=f"{TRAINING_STATE}_loss_scale", dtype="float32")
        self.scale = self.add_weight((), keras.initializers.Constant(_FIRST_SCALE), trainable=False, name="scale")
        self.steps_without_overflow = self.add_weight((), "zeros", trainable=False, name="calm")
        self.built = True

    def update(self, gradient_norm: tf.Tensor) -> tf.Tensor:
        """Adapts the scale, and returns whether this step overflowed and must be skipped.

        At a scale of 1 the scale cannot be the cause, so nothing is skipped and the run stops on the norm.
        """
        overflowed = ~tf.math.is_finite(gradient_norm) & (self.scale > 1)
        good_steps = tf.where(overflowed, 0.0, self.steps_without_overflow + 1)
        growth = tf.where(good_steps == _STEPS_TO_DOUBLE, 2.0, 1.0)
        assign_here(self.scale.value, self.scale * tf.where(overflowed, 0.5, growth))
        assign_here(self.steps_without_overflow.value, good_steps % _STEPS_TO_DOUBLE)
        return overflowed


class HeadedModel(keras.Model):
    """A backbone with heads, and the step that trains them.

    A subclass defines `add_loss_weights` and `objective`. Compile it with `BertAdam`.

    Attributes:
        backbone: The encoder.
        loss_scale: A `LossScale` when computing in float16, and otherwise None.
        micro_batches: Into how many micro-batches a replica splits its rows.
        compile_micro_batches: Whether XLA compiles each micro-batch. That is for replicas over which XLA cannot
            sum, so that the whole step cannot be compiled.
        call_on_micro_batch: Takes a function and a micro-batch, and gives the function's result. For a compiled step,
            the loop sets one that first fits the shapes to the micro-batch.
        call_in_inference: The same for `infer`. On a TPU, the loop sets one that spreads the rows over the cores.
    """

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(name="model")
        self.backbone = backbone
        self.loss_scale = LossScale() if self.compute_dtype == "float16" else None
        self.micro_batches = 1
        self.compile_micro_batches = False
        self.call_on_micro_batch: Callable[[Callable[[Any], Any], Any], Any] = operator.call
        self.call_in_inference: Callable[[Callable[[Any], Any], Any], Any] = operator.call
        self.built = True

    def compile(self, *arguments: Any, **keywords: Any) -> None:
        """Turns Keras's loss scaling and XLA off: `train_step` scales the loss, and the loop decides about XLA."""
        super().compile(*arguments, **{"jit_compile": False, "auto_scale_loss": False} | keywords)

    def add_loss_weights(self, batch: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns the batch with a loss weight for each target, normalised over the global batch (see `loss_weights`).

        It is called once a step, on all of a replica's rows. It is the only method that may sum over replicas.
        """
        raise NotImplementedError

    def objective(self, batch: Mapping[str, Any]) -> Logs:
        """Returns the `loss` of a micro-batch that has its loss weights, and any other figures to log.

        Each figure is a weighted sum over the rows, since it is added up over micro-batches and replicas.
        """
        raise NotImplementedError

    def infer(self, batch: Batch) -> tf.Tensor:
        """The model's float32 outputs [B, ...] for a padded batch, without dropout."""
        return self.call_in_inference(self, batch)

    def finish(self) -> None:
        """Called once, after the last step and before the weights are stored."""

    def train_step(self, batch: Mapping[str, Any]) -> Logs:
        """Updates the weights from one replica's rows. Returns figures whose sums over the replicas are logged."""
        logs, local_gradients = self._summed_over_micro_batches(self.add_loss_weights(batch))
        weights = [self.trainable_variables[index] for index in local_gradients]
        # Clipping comes after the sum. Keras's `global_clipnorm` would clip each replica's part before it.
        gradients = replica_sum(list(local_gradients.values()))
        scale = tf.identity(self.loss_scale.scale) if self.loss_scale else 1.0
        norm = tf.linalg.global_norm(gradients) / scale
        factor = _MAX_GRADIENT_NORM / (tf.maximum(norm, _MAX_GRADIENT_NORM) * scale)  # clips, and undoes the scale

        skip = tf.constant(False)
        if self.loss_scale:
            skip = self.loss_scale.update(norm)
            gradients = [tf.where(skip, 0.0, gradient) for gradient in gradients]
            norm = tf.where(skip, 0.0, norm)
            factor = tf.where(skip, 0.0, factor)

        if hasattr(self.optimizer, "apply_summed"):
            self.optimizer.build(self.trainable_variables)
            self.optimizer.apply_summed(gradients, weights, skip, factor)
        else:  # a user's own optimizer, under Keras's `fit`
            self.optimizer.apply([gradient * factor for gradient in gradients], weights)

        # These are the same on every replica, so each reports only its fraction.
        replicas = tf.distribute.get_replica_context().num_replicas_in_sync
        logs = logs | {"gradient_norm": norm / replicas}
        if self.loss_scale:
            logs["loss_scale"] = scale / replicas
        return logs

    def in_micro_batches(self, compute: Callable[[Batch], tf.Tensor], view: Batch) -> tf.Tensor:
        """Gives `compute(view)`, float32 [B, ...], a micro-batch at a time. It is for passes that need no gradient."""
        compute = self._compiled(compute)
        if self.micro_batches == 1:
            return compute(view)
        stacked = stacked_parts(view, self.micro_batches)
        results = tf.map_fn(compute, stacked, fn_output_signature=tf.float32, parallel_iterations=1)
        return tf.reshape(results, [-1, *results.shape[2:]])

    def gradients(self, batch: Mapping[str, Any]) -> tuple[Logs, Gradients]:
        """The figures of one micro-batch, and the dense gradients of the weights that its loss depends on."""
        with tf.GradientTape() as tape:
            logs = self.objective(batch)
            loss = logs["loss"]
            if self.loss_scale:
                loss = loss * self.loss_scale.scale
        gradients = tape.gradient(loss, [weight.value for weight in self.trainable_variables])
        # Sparse gradients give a wrong norm and a wrong Adam step when an id repeats.
        dense_gradients = {
            index: tf.convert_to_tensor(gradient) for index, gradient in enumerate(gradients) if gradient is not None
        }
        return logs, dense_gradients

    def _summed_over_micro_batches(self, batch: Mapping[str, Any]) -> tuple[Logs, Gradients]:
        if self.micro_batches == 1:
            return self._compiled(self.gradients)(batch)
        stacked = stacked_parts(batch, self.micro_batches)
        gradients_of = tf.function(self._compiled(self.gradients), autograph=False)

        def micro_batch(index: tf.Tensor | int) -> Any:
            return tf.nest.map_structure(lambda values: values[index], stacked)

        def add(total: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(total + value, total.shape)

        def accumulate(index: tf.Tensor, totals: Any) -> tuple[tf.Tensor, Any]:
            return index + 1, tf.nest.map_structure(add, totals, gradients_of(micro_batch(index)))

        # Tracing tells which figures there are, and which weights get a gradient.
        figure_names, weight_indices = gradients_of.get_concrete_function(micro_batch(0)).structured_outputs
        zero_logs = dict.fromkeys(figure_names, tf.zeros([]))
        zero_gradients = {index: tf.zeros(self.trainable_variables[index].shape) for index in weight_indices}
        _, totals = tf.while_loop(
            cond=lambda index, _: index < self.micro_batches,
            body=accumulate,
            loop_vars=(0, (zero_logs, zero_gradients)),
            parallel_iterations=1,  # or several micro-batches would be in memory at once
        )
        return totals

    def _compiled(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def on_micro_batch(batch: Any) -> Any:
            return self.call_on_micro_batch(function, batch)

        if self.compile_micro_batches:
            return tf.function(on_micro_batch, jit_compile=True, autograph=False)
        return on_micro_batch
