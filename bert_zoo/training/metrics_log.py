"""A run's figures, in metrics.jsonl and as TensorBoard curves."""

import contextlib
import json
import math
import statistics
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.fileio import faults, files
from bert_zoo.fileio.paths import is_remote

METRICS = "metrics.jsonl"
CURVES = "tensorboard"

_CURVE_POINTS = 20
_SECONDS_BETWEEN_UPLOADS = 300
_MOST_QUEUED_EVENTS = 1_000_000  # TensorBoard's writer would otherwise upload its file after every ten


def summary(folder: Path) -> dict[str, Any] | None:
    """Sums up the metrics.jsonl of a finished run.

    Returns:
        The run's `seconds`, its last `eval_` scores, and a short loss curve: `losses` are the means over stretches
        of the run, which end at `steps`. None if nothing was logged.
    """
    path = folder / METRICS
    lines = path.read_text().splitlines() if path.is_file() else []
    if not lines:
        return None
    logged = [json.loads(line) for line in lines]
    last = logged[-1]
    stretch_size = math.ceil(len(logged) / _CURVE_POINTS)
    stretches = [logged[start : start + stretch_size] for start in range(0, len(logged), stretch_size)]
    return {
        "seconds": round(last["seconds"], 1),
        **{name: round(value, 4) for name, value in last.items() if name.startswith("eval_")},
        "steps": [stretch[-1]["step"] for stretch in stretches],
        "losses": [round(statistics.fmean(line["loss"] for line in stretch), 4) for stretch in stretches],
    }


def _step_of(line: bytes) -> float:
    """Infinite for a line that a kill or a power cut has spoilt, so that it is dropped."""
    try:
        return json.loads(line.decode())["step"]
    except ValueError:
        return math.inf


class MetricsLog:
    """Adds figures to metrics.jsonl and to TensorBoard's event file.

    A file in a bucket can only be uploaded whole, so there the figures are held back for a while.

    Args:
        folder: The output folder. With None nothing is written, as on every worker but the chief.
        step: The step that the run starts from. Lines after it are dropped, since those steps will be taken again.
        check_owner: Is called before each write, and raises if the folder is another job's by now.
    """

    def __init__(self, folder: Path | None, step: int, check_owner: Callable[[], None] = lambda: None) -> None:
        self._check_owner = check_owner
        self._path = None if folder is None else folder / METRICS
        self._held_back: list[tuple[int, Mapping[str, float]]] = []
        self._seconds_between_writes = _SECONDS_BETWEEN_UPLOADS if folder and is_remote(folder) else 0
        self._last_written = time.monotonic()
        if self._path is None:
            return
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        self._text = "".join(f"{line.decode()}\n" for line in lines if _step_of(line) <= step)
        curves_folder = self._path.with_name(CURVES)
        ending = f".{uuid.uuid4().hex[:8]}.v2"  # tells this run's event file from any other in the folder
        with self._writing():
            files.write_text(self._path, self._text)
            with files.written_by_others(curves_folder, f"events.out.tfevents.*{ending}"):
                self._curves = tf.summary.create_file_writer(
                    str(curves_folder), max_queue=_MOST_QUEUED_EVENTS, filename_suffix=ending
                )

    def write(self, step: int, figures: Mapping[str, float]) -> None:
        if self._path is None:
            return
        self._held_back.append((step, figures))
        if time.monotonic() - self._last_written >= self._seconds_between_writes:
            self.flush()

    def flush(self) -> None:
        """Writes what has been held back. Call it before each checkpoint, so that a resumed run's log has no gap."""
        if self._path is None or not self._held_back:
            return
        logged, self._held_back = self._held_back, []
        lines = "".join(json.dumps({"step": step, **figures}) + "\n" for step, figures in logged)
        with self._writing():
            self._check_owner()
            if is_remote(self._path):
                self._text += lines
                files.write_text(self._path, self._text)
            else:
                with self._path.open("a") as file:
                    file.write(lines)
            with self._curves.as_default():
                for step, figures in logged:
                    for name, value in figures.items():
                        tf.summary.scalar(name, value, step)
            self._curves.flush()
        self._last_written = time.monotonic()

    def close(self) -> None:
        if self._path is None:
            return
        # Figures are left over only if the run has failed, and that error must be the one to show.
        with contextlib.suppress(UserError, tf.errors.OpError):
            self.flush()
        with contextlib.suppress(tf.errors.OpError):
            self._curves.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with faults.file_errors(self._path):
                yield
        except OSError as error:
            raise UserError(
                f"{self._path}: the figures could not be written ({faults.cause(error)}).{faults.hint(error)} "
                "The checkpoints are untouched, and the same command goes on from them."
            ) from None
