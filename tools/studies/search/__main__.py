"""Trains search models with `finetune` and with sentence-transformers, and compares their scores and times.

python -m tools.studies.search --data_dir=search --output=docs/results/search.json

It needs the extra `parity`. The folder holds filings/ and wikiqa/. Both sides compute in float32 on one thread, and
a time is the CPU time of the process.
"""

import functools
import importlib
import os
from pathlib import Path
from typing import Any

from absl import app, flags

from tools.studies import runner
from tools.studies.search import large_corpus

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds the data sets.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file of the figures, from which it resumes.", required=True)
_DATA = flags.DEFINE_list("data", "filings,wikiqa", "The data sets. `large_corpus` measures memory instead.")
_SIDES = flags.DEFINE_list("sides", "start,ours,peer", "Who trains, or a variant of ours. `start` is not trained.")
_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "The seeds.")

_MODELS = {"filings": "sentence-transformers/all-MiniLM-L6-v2", "wikiqa": "cross-encoder/ms-marco-MiniLM-L6-v2"}
_VARIANTS: dict[str, dict[str, Any]] = {"one_epoch": {"epochs": 1}, "mined": {"epochs": 1, "negatives": 1}}
_CORPUS_SIZES = (100_000, 1_000_000)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")


def measure(data: str, side: str, seed: int | None) -> dict[str, Any]:
    module = importlib.import_module(f"tools.studies.search.{'peer' if side == 'peer' else 'ours'}")
    return getattr(module, data)(Path(_DATA_DIR.value, data), _MODELS[data], seed, **_VARIANTS.get(side, {}))


def main(_: list[str]) -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # before either library is loaded
    cases = [
        {"data": data, "side": side, "seed": seed}
        for data in _DATA.value
        if data in _MODELS
        for side in _SIDES.value
        for seed in ([None] if side == "start" else map(int, _SEEDS.value))
    ]
    runner.run(Path(_OUTPUT.value), cases, measure, models=_MODELS)
    if "large_corpus" in _DATA.value:
        measure_memory = functools.partial(large_corpus.measure, Path(_DATA_DIR.value, "wikiqa"))
        runner.run(Path(_OUTPUT.value), [{"passages": size} for size in _CORPUS_SIZES], measure_memory, models=_MODELS)


if __name__ == "__main__":
    app.run(main)
