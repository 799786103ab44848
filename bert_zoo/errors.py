"""The one exception type for mistakes a user can fix."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Bad input. The message names the place, the cause and the fix; the command line exits with 2.

    Attributes:
        command_line_message: The message as it was written, with flags. In Python, `str(error)` has keywords instead.
    """

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.command_line_message = str(self)


class Diverged(UserError):
    """A run's loss or gradient is no longer finite, most often because its learning rate is too high."""


class OtherRun(UserError):
    """The output folder holds a run with other settings or data."""


class LostWorker(UserError):
    """Another worker of the run is gone. TensorFlow's shutdown would wait for it, so the command line skips that."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: its nearest known name, or else all of them."""
    names = sorted(known)
    close = difflib.get_close_matches(word[:200], names, n=1, cutoff=0.7)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {some(names, 40)}."


def shorten(value: object, limit: int = 200) -> str:
    """`value` as text, cut short if it would swamp a message."""
    text = str(value)
    return text if len(text) <= limit else f"{text[:limit]}..."


def some(items: Iterable[object], limit: int = 8) -> str:
    """A comma-separated list that stays short."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
