"""Fine-tunes BERT-base on tasks of GLUE and CLUE, in bfloat16. It resumes in `--output`.

    python -m tools.studies.benchmark --data=data --output=benchmark.json --tasks=glue/qnli --sides=ours,transformers

`--data` has the layout of the tests' data/. The side `transformers` needs the extra `parity`.
"""

import importlib
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

from bert_zoo import tf_startup
from tools.studies import runner

_DATA = flags.DEFINE_string("data", None, "The folder above glue and clue.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file for each run's scores.", required=True)
_TASKS = flags.DEFINE_list("tasks", None, "Their full names, like glue/qnli.", required=True)
_SEEDS = flags.DEFINE_list("seeds", ["0"], "The seeds to train with.")
_EPOCHS = flags.DEFINE_integer("epochs", None, "Passes over the rows. Default: as the suite has it for each task.")
_SIDES = flags.DEFINE_list("sides", ["ours"], "Who trains: ours, transformers, or both.")

_MODULE_OF_SIDE = {"ours": "ours", "transformers": "pytorch_peer"}


def _measure(case: str, seed: int, side: str, epochs: int | None) -> dict[str, Any]:
    """The time is that of reading, training and scoring, with the libraries already imported."""
    with tf_startup.importing():  # as a command does
        from tools.studies.benchmark import job

        trainer = importlib.import_module(f"tools.studies.benchmark.{_MODULE_OF_SIDE[side]}")
    work = job.of_suite(case, Path(_DATA.value), epochs)
    started = time.process_time()
    scores = {name: round(score, 4) for name, score in trainer.scores(work, seed).items()}
    return {"recipe": work.recipe, "scores": scores, "core_seconds": round(time.process_time() - started)}


def main(_: Sequence[str]) -> None:
    logging.getLogger("httpx").disabled = True
    runs = (
        {"case": task, "seed": int(seed), "side": side, "epochs": _EPOCHS.value}
        for seed in _SEEDS.value
        for task in _TASKS.value
        for side in _SIDES.value
    )
    runner.run(Path(_OUTPUT.value), runs, _measure)


if __name__ == "__main__":
    app.run(main)
