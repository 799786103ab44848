"""How much of a pool is labelled right, by the ways of `sflm train` and by some that it lacks. It resumes.

    python -m tools.studies.two_files.pool_labels --data=data --output=pool-labels.json --cases=mr,waimai

A pool is drawn from training rows, so the figures may be used to choose a default.
"""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

from bert_zoo import tf_startup

with tf_startup.starting():
    import numpy as np
    import tensorflow  # noqa: F401

from tools.studies import runner
from tools.studies.two_files.cases import CASES, Case
from tools.studies.two_files.pool_ways import Ways

_DATA = flags.DEFINE_string("data", None, "The folder above clue, lm-bff, own and topics.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file for each run's figures.", required=True)
_CASES = flags.DEFINE_list("cases", None, "Which data sets to run. Their pools must have labels.", required=True)
_SEEDS = flags.DEFINE_list("seeds", ["87"], "Each seed draws labelled rows and a pool.")
_WAYS = flags.DEFINE_list("ways", ["head", "tried_head", "joint", "tried_joint"], "Which methods of `Ways` to measure.")


@functools.lru_cache(maxsize=1)  # the ways of one draw share their models
def _drawn(case: str, seed: int) -> tuple[Case, Ways]:
    rows = CASES[case](Path(_DATA.value), seed)
    return rows, Ways(rows)


def _measure(case: str, seed: int, way: str) -> dict[str, Any]:
    rows, ways = _drawn(case, seed)
    label_of = {row.text.strip(): row.label for row in rows.pool}
    true = [label_of[row.texts[0].strip()] for row in ways.pool]
    given = np.array(ways.data.labels)[getattr(ways, way)()]
    return {"pool": len(true), "right": round(float(np.mean(given == true)), 4)}


def main(_: Sequence[str]) -> None:
    logging.getLogger("bert_zoo").disabled = True
    runs = (
        {"case": case, "seed": int(seed), "way": way}
        for seed in _SEEDS.value
        for case in _CASES.value
        for way in _WAYS.value
    )
    runner.run(Path(_OUTPUT.value), runs, _measure)


if __name__ == "__main__":
    app.run(main)
