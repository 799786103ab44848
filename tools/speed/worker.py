"""One contender in a process of its own: `python -m tools.speed.worker MODULE JOB`.

It needs only NumPy, so that it runs in any peer's environment. The module has a function for each kind of work, which
is given the job and returns a `Ready`. The worker warms that up, and then does a round for each line that it reads.
"""

import importlib
import json
import os
import pickle
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tools.speed import ops

Job = dict[str, Any]  # `work` names the function and `steps` the length of a round; the rest is for that function

SIZES = {"num_hidden_layers": 3, "hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}


class Ready(NamedTuple):
    step: Callable[[int], Any]  # does the job's step of that number, and waits for its result
    notes: Callable[[], dict[str, Any]] = dict  # called after the last round


def batches(job: Job) -> list[Any]:
    """The batches that our own pipeline made, as arrays. Peers are spared making them."""
    return pickle.loads(Path(job["batches"]).read_bytes())


def requests(job: Job) -> list[list[str]]:
    """The job's texts, cut into one request for each step."""
    size = job["batch_size"]
    return [job["texts"][at * size : (at + 1) * size] for at in range(job["steps"])]


def accuracy(job: Job, answer: Callable[[list[str]], np.ndarray]) -> dict[str, float]:
    """A note of the accuracy on the job's `dev` rows, if it has any. `answer` gives scores [rows, classes]."""
    if "dev" not in job:
        return {}
    dev, size = json.loads(Path(job["dev"]).read_text()), job["batch_size"]
    scores = [answer(dev["texts"][start : start + size]) for start in range(0, len(dev["texts"]), size)]
    return {"accuracy": round(float(np.mean(np.concatenate(scores).argmax(axis=1) == dev["targets"])), 4)}


def padded(values: np.ndarray, multiple: int) -> np.ndarray:
    """Pads [B, L] with zeros on the right, until L is a multiple of `multiple`."""
    return np.pad(values, [(0, 0), (0, -values.shape[1] % multiple)])


def main(module: str, job: Job) -> None:
    with open(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)  # whatever a library prints is not an answer
        ready = getattr(importlib.import_module(f"tools.speed.{module}"), job["work"])(job)

        def one_round() -> None:
            for index in range(job["steps"]):
                ready.step(index)

        for _ in sys.stdin:
            started = time.perf_counter()
            one_round()
            print(time.perf_counter() - started, file=answers)
        measured = resource.RUSAGE_CHILDREN if job["work"] == "command" else resource.RUSAGE_SELF
        peak = {"peak_mb": round(resource.getrusage(measured).ru_maxrss * 1024 / 1e6)}
        shares = {"ops": ops.profile(one_round)} if job.get("profile") else {}
        print(json.dumps(peak | shares | ready.notes()), file=answers)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
