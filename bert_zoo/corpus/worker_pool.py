"""Shares the chunks of a corpus between this process and a pool of others. It loads no TensorFlow."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from bert_zoo import tf_startup
from bert_zoo.fileio import files
from bert_zoo.settings.commands import DataSettings

Item = TypeVar("Item")
Result = TypeVar("Result")

_BYTES_FOR_A_PROCESS = 4_000_000  # less text would not repay the time that a process takes to start
_IDLE_SECONDS = 20  # after which a pool's process ends, even if its parent was killed
_QUEUED_FOR_A_PROCESS = 2


def start_early(settings: DataSettings) -> None:
    """Lets the pool import TensorFlow while this process does. A bucket cannot be listed until then."""
    if settings.runner or "://" in settings.input:
        return
    size = _pool_size(settings)
    if size:
        _pool(size).submit(_do_nothing)


def shared_out(work: Callable[[Item], Result], items: Iterable[Item], settings: DataSettings) -> Iterator[Result]:
    """Yields `work(item)` for each item, in no fixed order.

    This process takes an item itself whenever the pool's queue is full. Unless the user gave a number of workers, it
    also does so while the pool is still starting.
    """
    size = _pool_size(settings)
    if not size:
        yield from map(work, items)
        return
    pool = _pool(size)
    try:
        started = pool.submit(_do_nothing)
        pending = collections.deque[Future[Result]]()
        for item in items:
            while pending and pending[0].done():
                yield pending.popleft().result()
            has_room = len(pending) < _QUEUED_FOR_A_PROCESS * size
            if has_room and (settings.workers or started.done()):
                pending.append(pool.submit(work, item))
            else:
                yield work(item)
        for future in pending:
            yield future.result()
    finally:
        pool.shutdown(kill_workers=True)


def _pool_size(settings: DataSettings) -> int:
    """The number of processes besides this one."""
    import loky

    if settings.workers:
        return settings.workers - 1
    corpus_bytes = sum(path.stat().st_size for path in files.expand(settings.input))
    processes = min(loky.cpu_count(), corpus_bytes // _BYTES_FOR_A_PROCESS)
    return max(0, processes - 1)


def _pool(size: int) -> Any:
    import loky

    return loky.get_reusable_executor(size, timeout=_IDLE_SECONDS, initializer=tf_startup.start_helper)


def _do_nothing() -> None:
    """A task whose only effect is that the pool starts."""
