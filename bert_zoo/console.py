"""Logs and progress bars, all on standard error."""

import contextlib
import datetime
import io
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("bert_zoo")

_SECONDS_BETWEEN_LINES = 20


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up on each call, because a live progress bar swaps the stream.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


log.addHandler(_Handler())
log.setLevel(logging.INFO)
log.propagate = False


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Logs nothing in this block."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def scores_line(scores: Mapping[str, float]) -> str:
    """Scores as one line of the log."""
    return "  ".join(f"{name} {value:.4f}" for name, value in scores.items())


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns of plain text; the first row is the header."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    (first_name, *other_names), *body = rows
    columns = [Column(Text(first_name)), *(Column(Text(name), justify="right") for name in other_names)]
    grid = Table(*columns, box=None, pad_edge=False)
    for row in body:
        grid.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=1000, color_system=None).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


@contextlib.contextmanager
def progress(
    title: str, total: int, done: int = 0, work: Callable[[int], float] = float
) -> Iterator[Callable[[int, str], None]]:
    """Shows progress: a terminal gets a bar, and a log file gets a line now and then.

    Args:
        title: What is being counted.
        total: The count at the end.
        done: The count at the start, for a run that resumes.
        work: Takes a count, and says how much work it takes to get there. By default each item is the same work.

    Yields:
        A function to call with the count so far, and with a short note to show beside it.
    """
    time_left = _time_left(total, done, work)
    if not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield _line_reporter(title, total, time_left)
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn(title, markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TextColumn("{task.description}", markup=False),
    )
    with rich.Progress(*columns, console=Console(file=sys.stderr), redirect_stdout=False) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda count, note: bar.update(task, completed=count, description=f"{note}  {time_left(count)}")


def counting(title: str, items: Iterable[T], total: int) -> Iterator[T]:
    """The items, with their progress shown."""
    with progress(title, total) as show:
        for done, item in enumerate(items, 1):
            yield item
            show(done, "")


def _time_left(total: int, first: int, work: Callable[[int], float]) -> Callable[[int], str]:
    """Starts a clock. The function that it returns takes the count so far, and gives words like "0:02:10 left"."""
    started = time.monotonic()

    def describe(done: int) -> str:
        if not first < done < total:
            return ""
        seconds = (time.monotonic() - started) * (work(total) - work(done)) / (work(done) - work(first))
        return f"{datetime.timedelta(seconds=round(seconds))} left"

    return describe


def _line_reporter(title: str, total: int, time_left: Callable[[int], str]) -> Callable[[int, str], None]:
    reported = time.monotonic()

    def update(done: int, note: str) -> None:
        nonlocal reported
        now = time.monotonic()
        if done == total or now - reported >= _SECONDS_BETWEEN_LINES:
            reported = now
            parts = [f"{title} {done}/{total}", note, time_left(done)]
            log.info("%s", "  ".join(part for part in parts if part))

    return update
