"""Runs the cases of a study one by one, and keeps their figures in a JSON file, from which it resumes."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bert_zoo.fileio import files

TINY_ENCODER = "hf://google/bert_uncased_L-2_H-128_A-2"  # for studies of memory, which a larger one would hide


def cpu_seconds() -> float:
    """Those of the commands that have ended."""
    return os.times().children_user + os.times().children_system


def peak_megabytes(module: str, arguments: Iterable[str], folder: str) -> int:
    """The peak memory of the command whose `main` is in `module`. That of `getrusage` would include this process's."""
    program = f"import {module}; assert not {module}.main(); print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", program, *arguments]
    status = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def run(path: Path, cases: Iterable[dict[str, Any]], measure: Callable[..., dict[str, Any]], **about: Any) -> None:
    """Adds each case that the file at `path` lacks to its `runs`.

    Args:
        path: The file.
        cases: Each is the keywords of one call of `measure`, and is stored with the figures that it gives.
        measure: Runs a case.
        about: What else the file says, such as the model.
    """
    runs = files.read_json(path)["runs"] if path.exists() else []
    for case in cases:
        if not any(case.items() <= done.items() for done in runs):
            runs.append(case | measure(**case))
            files.write_json(path, {**about, "runs": runs})
            print(json.dumps(runs[-1]), flush=True)
