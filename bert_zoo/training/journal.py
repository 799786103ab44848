"""A run's figures, in metrics.jsonl and as TensorBoard curves."""

import json
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from bert_zoo import files

METRICS = "metrics.jsonl"
CURVES = "tensorboard"


class Journal:
    def __init__(self, folder: Path, step: int) -> None:
        """Forgets what was logged after `step`, since those steps are about to be taken again."""
        self._path = folder / METRICS
        lines = self._path.read_text().splitlines(keepends=True) if self._path.exists() else []
        kept = [line for line in lines if line.endswith("}\n") and json.loads(line)["step"] <= step]
        files.write_text(self._path, "".join(kept))
        self._curves = tf.summary.create_file_writer(str(folder / CURVES))

    def write(self, step: int, figures: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, **figures}) + "\n")
        with self._curves.as_default(step):
            for name, value in figures.items():
                tf.summary.scalar(name, value)
        self._curves.flush()

    def close(self) -> None:
        self._curves.close()
