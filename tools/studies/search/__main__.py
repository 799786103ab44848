"""Trains search models with `finetune` and with sentence-transformers, and compares their scores and times.

python -m tools.studies.search --data_dir=search --output=docs/results/search.json

It needs the extra `parity`. The folder holds filings/ and wikiqa/. Both sides compute in float32 on one thread, and
a time is the CPU time of the process.
"""

import importlib
import os
from pathlib import Path
from typing import Any

from absl import app, flags

from tools.studies import runner

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds the data sets.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file of the figures, from which it resumes.", required=True)
_DATA = flags.DEFINE_list("data", "filings,wikiqa", "The data sets.")
_SIDES = flags.DEFINE_list("sides", "start,ours,peer", "Who trains. `start` scores the published model.")
_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "The seeds.")

_MODELS = {"filings": "sentence-transformers/all-MiniLM-L6-v2", "wikiqa": "cross-encoder/ms-marco-MiniLM-L6-v2"}
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")


def measure(data: str, side: str, seed: int | None) -> dict[str, Any]:
    module = importlib.import_module(f"tools.studies.search.{'peer' if side == 'peer' else 'ours'}")
    return getattr(module, data)(Path(_DATA_DIR.value, data), _MODELS[data], seed)


def main(_: list[str]) -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # before either library is loaded
    cases = [
        {"data": data, "side": side, "seed": seed}
        for data in _DATA.value
        for side in _SIDES.value
        for seed in ([None] if side == "start" else map(int, _SEEDS.value))
    ]
    runner.run(Path(_OUTPUT.value), cases, measure, models=_MODELS)


if __name__ == "__main__":
    app.run(main)
