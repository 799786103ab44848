"""Keeps the worker processes of one run in step with each other."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from bert_zoo.errors import LostWorker

_LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError, tf.errors.DeadlineExceededError)


class Cluster:
    """The processes that train under one strategy. With a single process, no method waits for anything.

    Attributes:
        has_several_workers: Whether other processes take part.
        is_chief: Whether this is the one process that writes to the output folder.
    """

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self._strategy = strategy
        self.has_several_workers = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        self.is_chief = not self.has_several_workers or strategy.extended.should_checkpoint

    def gather(self, value: int) -> Sequence[int]:
        """Returns every replica's `value`, once all workers have made this call."""
        if not self.has_several_workers:
            return [value]
        with self.reporting_lost_workers():
            local_values = self._strategy.experimental_distribute_values_from_function(
                lambda _: tf.constant([value], tf.int64)
            )
            return self._strategy.gather(local_values, axis=0).numpy().tolist()

    def wait_for_all(self) -> None:
        self.gather(0)

    def on_chief(self, write: Callable[[], object]) -> None:
        """Has the chief call `write` while the other workers wait, so that none reads a folder as it changes."""
        self.wait_for_all()
        if self.is_chief:
            write()
        self.wait_for_all()

    def is_about_a_collective(self, error: tf.errors.OpError) -> bool:
        """Whether the error comes from an op that all workers take part in."""
        return self.has_several_workers and "collective" in error.message.lower()

    @contextlib.contextmanager
    def reporting_lost_workers(self) -> Iterator[None]:
        """Turns TensorFlow's errors about a worker that is gone into one message."""
        try:
            yield
        except tf.errors.OpError as error:
            is_about_a_worker = isinstance(error, _LOST) or self.is_about_a_collective(error)
            if not (self.has_several_workers and is_about_a_worker):
                raise
            raise LostWorker(
                "Another worker has stopped or cannot be reached; its own log has the cause. The checkpoints are "
                "whole: start all workers again with the same command."
            ) from None
