"""Logs one row of a file as it was understood, so that a misread is seen before any training."""

from collections.abc import Sequence

from bert_zoo.console import log
from bert_zoo.errors import shorten


def log_row(place: str, texts: Sequence[str], labels: str = "") -> None:
    """Logs a row's texts, and what it has beside them, as in "the label 'spam'"."""
    shown = " and ".join(map(quoted, texts))
    log.info("%s is read as %s%s.", place, shown, labels and f", with {labels}")


def quoted(text: object) -> str:
    """A text on one line, in quotes, and cut if it is long."""
    return repr(shorten(text, 120))
