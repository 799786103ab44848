"""The traced function that takes one training step, or several, on every replica."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from bert_zoo.devices import hardware
from bert_zoo.devices import strategy as strategies
from bert_zoo.devices.feeding import View, each_view
from bert_zoo.settings.commands import TrainingSettings

# Takes the number of steps, and whether this worker has been asked to stop. Returns the figures by name.
TakeSteps = Callable[[int, bool], dict[str, float]]

_STEPS_PER_CALL_ON_AN_ACCELERATOR = 100
_SUMMED_OVER_STEPS = ("tokens", "steps")


def trace(model: keras.Model, strategy: tf.distribute.Strategy, batches: Any, settings: TrainingSettings) -> TakeSteps:
    """Traces the training step.

    Args:
        model: A compiled `HeadedModel`.
        strategy: The strategy under which it was built.
        batches: An iterator over the batches, from `feeding.distribute`.
        settings: Say how many micro-batches and steps a call has, and whether XLA compiles them.

    Returns:
        A function that takes so many steps. It returns the last step's figures, the `steps` and `tokens` of the whole
        call, and `leaving`, which is above 0 if any worker was asked to stop. If a step has a figure that is not
        finite, all these are as they were after that step, and the weights are of no more use.
    """
    # A TPU compiles whatever `strategy.run` is given, without being asked.
    compile_whole_step = bool(settings.xla) and _xla_can_sum_over_replicas(strategy)
    model.micro_batches = settings.accumulation
    model.compile_micro_batches = bool(settings.xla) and not compile_whole_step and settings.strategy != "tpu"
    names: list[str] = []  # of the figures, which travel as one vector; tracing fills it in

    def on_replica(batch: Any, leaving: tf.Tensor) -> tf.Tensor:
        tokens = tf.add_n(tf.nest.flatten(each_view(_count_tokens, batch)))
        figures = {"tokens": tokens, "leaving": leaving, "steps": 1 / strategy.num_replicas_in_sync}
        figures |= model.train_step(batch)
        names[:] = figures
        return tf.stack(list(figures.values()))

    replica_step = tf.function(on_replica, jit_compile=True, autograph=False) if compile_whole_step else on_replica

    @tf.function(autograph=False)
    def one_step(batches: Any, leaving: tf.Tensor) -> tf.Tensor:
        per_replica = strategy.run(replica_step, (next(batches), leaving))
        return strategy.reduce("SUM", per_replica, axis=None)

    @tf.function(autograph=False)
    def several_steps(batches: Any, leaving: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        def add_step(taken: tf.Tensor, figures: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            totals = tf.where([name in _SUMMED_OVER_STEPS for name in names], figures, 0.0)
            newest = tf.ensure_shape(totals + one_step(batches, leaving), [len(names)])
            return taken + 1, tf.where(tf.reduce_all(tf.math.is_finite(figures)), newest, figures)

        # The loop's condition reads no figure, so the host can queue a step before the device has finished the last.
        start = (0, tf.zeros([len(names)]))
        _, figures = tf.while_loop(lambda taken, _: taken < count, add_step, start, parallel_iterations=1)
        return figures

    as_tensor = {False: tf.constant(0.0), True: tf.constant(1.0)}

    def placed() -> contextlib.AbstractContextManager[None]:
        return strategies.on_first_host(strategy) if settings.strategy == "tpu" else contextlib.nullcontext()

    with placed():
        traced_step = one_step.get_concrete_function(batches, as_tensor[False])

    def take_steps(count: int, leaving: bool) -> dict[str, float]:
        with placed():
            if per_call(settings, strategy) == 1:
                figures = traced_step(batches, as_tensor[leaving])
            else:
                figures = several_steps(batches, as_tensor[leaving], tf.constant(count))
        return dict(zip(names, figures.numpy().tolist(), strict=True))

    return take_steps


def per_call(settings: TrainingSettings, strategy: tf.distribute.Strategy) -> int:
    """The most steps that are taken without coming back to Python."""
    if settings.steps_per_call:
        return settings.steps_per_call
    is_accelerator = settings.strategy == "tpu" or hardware.device_type(strategy) == "GPU"
    return _STEPS_PER_CALL_ON_AN_ACCELERATOR if is_accelerator else 1


def _xla_can_sum_over_replicas(strategy: tf.distribute.Strategy) -> bool:
    """True for a lone replica, and for the GPUs of one machine."""
    if strategy is tf.distribute.get_strategy():
        return True
    return isinstance(strategy, tf.distribute.MirroredStrategy) and hardware.device_type(strategy) == "GPU"


def _count_tokens(view: View) -> tf.Tensor:
    """The tokens of a view, without padding and filler rows."""
    is_token = tf.cast(view["padding_mask"], tf.float32)
    tokens_by_row = tf.reduce_sum(is_token, axis=list(range(1, is_token.shape.rank)))
    return tf.reduce_sum(tokens_by_row * view.get("real", 1.0))
