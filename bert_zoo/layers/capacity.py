"""How many rows the packed matrices have in a step that XLA compiles.

The code that traces such a step says so with `reserved`, once it knows that the batch fits. Anywhere else `tokens` and
`targets` give None, which a `Packing` takes to mean that it needs no fixed number.
"""

import contextlib
import contextvars
from collections.abc import Iterator

_TOKENS = contextvars.ContextVar[int | None]("tokens", default=None)
_TARGETS = contextvars.ContextVar[int | None]("targets", default=None)


@contextlib.contextmanager
def reserved(tokens: int, targets: int) -> Iterator[None]:
    """Promises that the batch traced in this block has at most so many real tokens and masked-LM targets."""
    earlier_tokens, earlier_targets = _TOKENS.set(tokens), _TARGETS.set(targets)
    try:
        yield
    finally:
        _TOKENS.reset(earlier_tokens)
        _TARGETS.reset(earlier_targets)


def tokens() -> int | None:
    """The most real tokens in the batch."""
    return _TOKENS.get()


def targets(plus: int | None = 0) -> int | None:
    """The most masked-LM targets in the batch, `plus` a number of other positions. It is None if either is unknown."""
    most = _TARGETS.get()
    return None if most is None or plus is None else most + plus
