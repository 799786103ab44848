"""One contender in a process of its own: `python -m tools.speed.worker MODULE JOB`.

It needs only NumPy, so that it runs in any peer's environment. The module has a function for each kind of work, which
is given the job and returns a `Ready`. The worker warms that up, and then does a round for each empty line that it
reads. Any other line ends the job, and the line after it may hold the next job.
"""

import importlib
import json
import os
import pickle
import re
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tools.speed import ops

Job = dict[str, Any]  # `work` names the function and `steps` the length of a round; the rest is for that function

SIZES = {"num_hidden_layers": 3, "hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}
_PAUSE_SECONDS, _MOST_PAUSES = 0.05, 40


def cpu_seconds() -> float:
    """The CPU time of this process, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_mb() -> int:
    """This process's peak memory. `getrusage` would count that of the process that started it, too."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return round(int(kibibytes) * 1024 / 1e6)


class Ready(NamedTuple):
    step: Callable[[int], Any]  # does the job's step of that number, and waits for its result
    notes: Callable[[], dict[str, Any]] = dict  # called after the last round
    cpu_clock: Callable[[], float] = cpu_seconds


def batches(job: Job) -> list[Any]:
    """The batches that our own pipeline made, as arrays. Peers are spared making them."""
    return pickle.loads(Path(job["batches"]).read_bytes())


def requests(job: Job) -> list[list[str]]:
    """The job's texts, cut into one request for each step."""
    size = job["batch_size"]
    return [job["texts"][at * size : (at + 1) * size] for at in range(job["steps"])]


def accuracy(job: Job, answer: Callable[[list[str]], np.ndarray]) -> dict[str, float]:
    """A note of the accuracy on the job's `dev` rows, if it has any. `answer` gives scores [rows, classes].

    If the job names a file for its `predictions`, each row's class is written there.
    """
    if "dev" not in job:
        return {}
    dev, size = json.loads(Path(job["dev"]).read_text()), job["batch_size"]
    scores = [answer(dev["texts"][start : start + size]) for start in range(0, len(dev["texts"]), size)]
    predictions = np.concatenate(scores).argmax(axis=1)
    if "predictions" in job:
        np.save(job["predictions"], predictions)
    return {"accuracy": round(float(np.mean(predictions == dev["targets"])), 4)}


def padded(values: np.ndarray, multiple: int) -> np.ndarray:
    """Pads [B, L] with zeros on the right, until L is a multiple of `multiple`."""
    return np.pad(values, [(0, 0), (0, -values.shape[1] % multiple)])


def _wait_until_idle(cpu_clock: Callable[[], float]) -> None:
    """ONNX Runtime's threads go on spinning after their work, and would take a core from the next contender."""
    for _ in range(_MOST_PAUSES):
        before = cpu_clock()
        time.sleep(_PAUSE_SECONDS)
        if cpu_clock() - before < _PAUSE_SECONDS / 4:
            return


def _do(module: str, job: Job, answers: IO[str]) -> None:
    """Answers each empty line with the seconds of a round, and the end of the job with its notes."""
    ready = getattr(importlib.import_module(f"tools.speed.{module}"), job["work"])(job)

    def one_round() -> None:
        for index in range(job["steps"]):
            ready.step(index)

    cpu_of_a_step = []
    while sys.stdin.readline() == "\n":
        cpu_before, started = ready.cpu_clock(), time.perf_counter()
        one_round()
        seconds = time.perf_counter() - started
        cpu_of_a_step.append(round((ready.cpu_clock() - cpu_before) / job["steps"], 6))
        _wait_until_idle(ready.cpu_clock)
        print(seconds, file=answers)
    peak_of_children = round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
    used = {"cpu_seconds": cpu_of_a_step, "peak_mb": peak_of_children if job["work"] == "command" else peak_mb()}
    shares = {"ops": ops.profile(one_round)} if job.get("profile") else {}
    print(json.dumps(used | shares | ready.notes()), file=answers)


def main(module: str, job: Job) -> None:
    with open(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)  # whatever a library prints is not an answer
        _do(module, job, answers)
        while line := sys.stdin.readline():
            _do(module, json.loads(line), answers)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
