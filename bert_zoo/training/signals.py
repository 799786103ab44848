"""Lets a run finish its step and save when it is asked to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, NoReturn


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Within the block, SIGTERM and Ctrl-C are only added to the list that is yielded. A second Ctrl-C acts at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    earlier_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other thread may set a handler
        earlier_handlers = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def leave(received: list[int]) -> NoReturn:
    """Ends as the signal would have. A worker that leaves because another one got a signal ends as for SIGTERM."""
    if signal.SIGINT in received:
        raise KeyboardInterrupt
    raise SystemExit(128 + signal.SIGTERM)
