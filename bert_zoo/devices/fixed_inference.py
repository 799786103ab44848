"""Scores a model on a TPU's cores while it trains. Elsewhere, TensorFlow already puts that work on the first device."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from bert_zoo.corpus.batches import WorkerSlice
from bert_zoo.devices import feeding
from bert_zoo.devices import strategy as strategies
from bert_zoo.devices.feeding import View
from bert_zoo.formatting.batching import stacked_parts


class FixedInference:
    """Runs a function of any number of rows on all replicas, at one shape, so that it is compiled only once.

    Args:
        strategy: The strategy under which the model was built.
        rows: How many rows the replicas take at a time, all together.
        length: The most tokens in a row.
        predictions: The most masked-LM targets in a row.
    """

    def __init__(self, strategy: tf.distribute.Strategy, rows: int, length: int, predictions: int = 0) -> None:
        self._strategy = strategy
        self._replicas = strategy.num_replicas_in_sync
        self._replica_rows = max(1, rows // self._replicas)
        self._length = length
        self._predictions = predictions

    def by_row(self, compute: Callable[[View], tf.Tensor], view: View) -> tf.Tensor:
        """`compute(view)`, which is float32 [B, ...]. A result for each position has the width `length`."""
        results = self._by_part(compute, view)
        return tf.reshape(results, [-1, *results.shape[2:]])[: tf.shape(view["token_ids"])[0]]

    def summed(self, compute: Callable[[View], dict[str, tf.Tensor]], view: View) -> dict[str, tf.Tensor]:
        """`compute(view)`, whose figures are sums over the rows. It must leave out the rows whose `real` is 0."""
        return {name: tf.reduce_sum(parts, axis=0) for name, parts in self._by_part(compute, view).items()}

    def _by_part(self, compute: Callable[[View], Any], view: View) -> Any:
        """Cuts the view into a part for each replica and turn, and gives their results as [parts, ...]."""
        turn_rows = self._replicas * self._replica_rows
        filled = feeding.worker_rows(view, WorkerSlice(multiple=turn_rows))
        padded = feeding.padded_to(self._length, self._predictions, filled)
        turns = {key: tf.reshape(values, [-1, turn_rows, *values.shape[1:]]) for key, values in padded.items()}

        @tf.function(autograph=False)
        def take_turn(rows: View) -> Any:
            parts = stacked_parts(rows, self._replicas)
            by_replica = self._strategy.experimental_distribute_values_from_function(
                lambda context: {key: values[context.replica_id_in_sync_group] for key, values in parts.items()}
            )
            results = self._strategy.experimental_local_results(self._strategy.run(compute, (by_replica,)))
            return tf.nest.map_structure(lambda *each: tf.stack(each), *results)

        with strategies.on_first_host(self._strategy):
            traced = take_turn.get_concrete_function({key: values[0] for key, values in turns.items()})
            signature = tf.nest.map_structure(tf.TensorSpec.from_tensor, traced.structured_outputs)
            results = tf.map_fn(take_turn, turns, fn_output_signature=signature, parallel_iterations=1)
        return tf.nest.map_structure(lambda values: tf.reshape(values, [-1, *values.shape[2:]]), results)
