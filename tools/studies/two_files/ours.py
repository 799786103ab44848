"""A run of `sflm train` as a user would type it, with its score and its time."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from bert_zoo.fileio import files
from tools.studies import runner
from tools.studies.two_files.cases import Case, write_table

_ESTIMATE = re.compile(r"gets about (\d+)% right \((\d+)% to (\d+)%\)")


def figures(case: Case, folder: Path, *flags: str) -> dict[str, Any]:
    """Trains a model in `folder`, with any further `flags`, and scores it. The times are those of the whole command."""
    folder.mkdir(parents=True, exist_ok=True)
    train = write_table(folder / "train.csv", case.train)
    pool = write_table(folder / "pool.csv", case.pool, with_labels=False)
    test = write_table(folder / "test.csv", case.test)
    model = folder / "model"
    started, earlier_cpu_seconds = time.monotonic(), runner.cpu_seconds()
    arguments = [f"--train={train}", f"--output={model}", "--overwrite", *flags]
    log = _command("sflm_tf", "train", *arguments, *([f"--unlabeled={pool}"] if case.pool else [])).stderr
    seconds, cpu_seconds = round(time.monotonic() - started), round(runner.cpu_seconds() - earlier_cpu_seconds)
    scores = json.loads(_command("bert_zoo", "evaluate", f"--model={model}", f"--input={test}", "--per_class").stdout)
    settings = files.read_json(model / "zoo.json")["settings"]
    found = {
        "model": settings["model"],
        "method": settings["method"],
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "ours": scores["accuracy"],
        "majority": scores["majority_accuracy"],
        "f1": scores["per_class"].get("1", {}).get("f1"),
    }
    if not settings["calibrate"]:
        return found | {"calibrate": False}
    (percents,) = _ESTIMATE.findall(log)
    estimate = dict(zip(("accuracy", "low", "high"), (int(percent) / 100 for percent in percents), strict=True))
    return found | {"calibration_error": scores["calibration_error"], "estimate": estimate}


def _command(module: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """It gets an empty cache of vectors, so that it gains no time from an earlier run on the same pool."""
    command = [sys.executable, "-m", module, *arguments]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"HF_ASSETS_CACHE": cache}
        finished = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    sys.stderr.write(finished.stderr)
    finished.check_returncode()
    return finished
