"""From global batches to each replica's rows, at fixed shapes where XLA or a TPU needs them.

A view is a dict of the backbone's inputs, with their targets, for some rows. A batch is one view, or a dict of views:
SFLM's batch has one of labelled rows and others of unlabelled rows. A head declares that a target has a value for
each token by a key that starts with `token_`.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from bert_zoo.corpus.batches import WorkerSlice
from bert_zoo.devices import hardware
from bert_zoo.formatting.batching import stacked_parts

# Takes the number of finished steps and a worker's slice. Gives that worker's rows of all the batches that follow.
Batches = Callable[[int, WorkerSlice], tf.data.Dataset]

View = dict[str, tf.Tensor]


def each_view(change: Callable[..., Any], batch: Any, *others: Any) -> Any:
    """Applies `change` to each view of a batch, together with the same view of each of the `others`."""
    if "token_ids" in batch:
        return change(batch, *others)
    return {name: change(view, *(other[name] for other in others)) for name, view in batch.items()}


def shared(global_batches: Callable[[int], tf.data.Dataset]) -> Batches:
    """Shares out batches that every worker can make whole, because it holds all the rows in memory.

    Where the rows do not divide evenly, the first is repeated as filler, and `real` [B] is 0 for the filler.

    Args:
        global_batches: Takes the number of finished steps, and gives the batches that follow.
    """

    def worker_batches(first_step: int, worker_slice: WorkerSlice) -> tf.data.Dataset:
        batches = global_batches(first_step)
        if worker_slice == WorkerSlice():
            return batches
        return batches.map(lambda batch: each_view(lambda view: worker_rows(view, worker_slice), batch))

    return worker_batches


def worker_rows(view: View, worker_slice: WorkerSlice) -> View:
    """One worker's rows of a view, with filler rows so that their number is a multiple of `worker_slice.multiple`."""
    global_rows = tf.shape(view["token_ids"])[0]
    unit = worker_slice.workers * worker_slice.multiple
    row_count = (global_rows + unit - 1) // unit * worker_slice.multiple
    row_numbers = worker_slice.worker * row_count + tf.range(row_count)
    is_real = row_numbers < global_rows
    taken = {key: tf.gather(values, tf.where(is_real, row_numbers, 0)) for key, values in view.items()}
    return taken | {"real": tf.cast(is_real, tf.float32)}


def with_fixed_shapes(batches: tf.data.Dataset, length: int, predictions: int) -> tf.data.Dataset:
    """Pads every row to `length` tokens and `predictions` masked-LM targets. The first batch gives all other sizes."""

    def fix_view(view: View, first_view: View) -> View:
        shapes = {key: values.shape for key, values in padded_to(length, predictions, first_view).items()}
        return {key: tf.ensure_shape(each, shapes[key]) for key, each in padded_to(length, predictions, view).items()}

    first_batch = next(iter(batches))
    return batches.map(lambda batch: each_view(fix_view, batch, first_batch))


def padded_to(length: int, predictions: int, view: View) -> View:
    """The view with `length` positions and `predictions` masked-LM targets in each row."""
    padded = dict(view)
    for key, values in view.items():
        if _has_a_value_a_token(key):
            padded[key] = _with_width(values, length)
        elif key.startswith("masked_"):
            padded[key] = _with_width(values, predictions)
    return padded


def cut_to(length: int, view: View) -> View:
    """The view with only the first `length` positions of each row."""
    return {key: values[..., :length] if _has_a_value_a_token(key) else values for key, values in view.items()}


def call_without_spare_padding(function: Callable[[Any], Any], micro_batch: Any) -> Any:
    """Calls `function` on a micro-batch that is padded only to its own longest row. Attention pays for padding."""

    def cut(view: View) -> View:
        return cut_to(tf.reduce_max(tf.math.count_nonzero(view["padding_mask"], axis=-1, dtype=tf.int32)), view)

    return function(each_view(cut, micro_batch))


def _has_a_value_a_token(key: str) -> bool:
    return key.startswith("token_") or key in ("segment_ids", "padding_mask", "in_text")


def _with_width(values: tf.Tensor, width: int) -> tf.Tensor:
    """Cuts or zero-pads the last axis."""
    leading_axes = values.shape[:-1]
    values = values[..., :width]
    missing = width - tf.shape(values)[-1]
    padded = tf.pad(values, [[0, 0]] * len(leading_axes) + [[0, missing]])
    return tf.ensure_shape(padded, [*leading_axes, width])


def distribute(
    strategy: tf.distribute.Strategy, worker_batches: Callable[[WorkerSlice], tf.data.Dataset], micro_batches: int
) -> tf.data.Dataset:
    """Gives each replica an equal, contiguous run of its worker's rows, which divides into `micro_batches`."""
    if strategy is tf.distribute.get_strategy():
        return prefetched(worker_batches(WorkerSlice(multiple=micro_batches)), 2, strategy)

    @tf.autograph.experimental.do_not_convert
    def on_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local_replicas = context.num_replicas_in_sync // context.num_input_pipelines
        worker_slice = WorkerSlice(
            context.input_pipeline_id, context.num_input_pipelines, local_replicas * micro_batches
        )
        by_replica = worker_batches(worker_slice).map(lambda batch: stacked_parts(batch, local_replicas))
        return prefetched(by_replica.unbatch(), 2 * local_replicas, strategy)

    # Batches never run out, so replicas need not ask each other at every step whether they have.
    strategy.extended.experimental_enable_get_next_as_optional = False
    return strategy.distribute_datasets_from_function(on_worker)


def prefetched(batches: tf.data.Dataset, count: int, strategy: tf.distribute.Strategy) -> tf.data.Dataset:
    """Keeps `count` batches ready. Only for an accelerator does `tf.data` tune how many threads prepare them.

    On a CPU those threads would take their cores from the step. And where cores are busy, the tuner's own thread can
    miss the call to stop, so that the end of training waits up to a minute for it to wake.
    """
    options = tf.data.Options()
    options.autotune.enabled = hardware.device_type(strategy) != "CPU"
    return batches.prefetch(count).with_options(options)
