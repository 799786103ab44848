"""Runs contenders in turn, round after round, so that whatever slows the machine slows them all."""

import contextlib
import importlib.metadata
import json
import os
import re
import shutil
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from tools.speed.worker import Job

_THIS_CHECKOUT = Path(__file__).resolve().parents[2]
_SECONDS_TO_END = 30

ONEDNN_ON = {"TF_ENABLE_ONEDNN_OPTS": "1"}  # for an export, as in the Docker command that `export` prints


def first_gpu() -> str:
    """The first GPU that may be used, as CUDA_VISIBLE_DEVICES names it. It is empty if there is none."""
    first, _, _ = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")
    return first if shutil.which("nvidia-smi") and first != "-1" else ""


def _gpu_name() -> str:
    query = ["nvidia-smi", f"--id={first_gpu()}", "--query-gpu=name", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()


def machine() -> dict[str, Any]:
    """What the times were measured on."""
    about = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    wanted = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_int8", "amx_bf16")
    return {
        "cpu": about.get("model name"),
        "gpu": _gpu_name() if first_gpu() else None,
        "threads": len(os.sched_getaffinity(0)),
        "instructions": [name for name in wanted if name in about.get("flags", "").split()],
        "tensorflow": importlib.metadata.version("tensorflow"),
    }


def has_vnni() -> bool:
    """Whether the CPU has the instructions without which sums of 8-bit products can overflow."""
    return any("vnni" in name for name in machine()["instructions"])


class Contender(NamedTuple):
    """One library doing one job.

    Attributes:
        name: Its name in the results.
        python: The interpreter of the environment that has the library.
        module: The module of `tools.speed` that does the job with that library.
        job: What to do, as `tools.speed.worker` describes.
        environment: Variables to add to the process's environment.
        checkout: The copy of this repository whose code runs.
    """

    name: str
    python: str
    module: str
    job: Job
    environment: Mapping[str, str] = {}
    checkout: Path = _THIS_CHECKOUT


class _Worker:
    """A contender's process, which does a round each time that it is sent a line."""

    def __init__(self, contender: Contender, log: IO[str]) -> None:
        self._name = contender.name
        self._log_name = log.name
        visible_gpus = first_gpu() if contender.job.get("on_gpu") else ""
        self.process: Any = subprocess.Popen(
            [contender.python, "-m", "tools.speed.worker", contender.module, json.dumps(contender.job)],
            cwd=contender.checkout,
            env={**os.environ, "NO_GCE_CHECK": "true", "CUDA_VISIBLE_DEVICES": visible_gpus, **contender.environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )

    def begin(self, job: Job) -> None:
        """Gives it another job, once it has finished the last."""
        print(json.dumps(job), file=self.process.stdin, flush=True)

    def time_round(self) -> float:
        """Has it do all of the job's steps once, and returns the seconds that they took."""
        print(file=self.process.stdin, flush=True)
        return self._read_answer()

    def finish(self, is_kept: bool) -> dict[str, Any]:
        """Ends the job, and the process too unless it is kept. Returns its notes, such as its peak memory."""
        if is_kept:
            print("end", file=self.process.stdin, flush=True)
        else:
            self.process.stdin.close()
        return self._read_answer()

    def close(self) -> None:
        """Lets the process end by itself, so that it stops whatever it has started."""
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            self.process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def _read_answer(self) -> Any:
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self._name} ended with {self.process.wait()}; {self._log_name} says why.")
        return json.loads(line)


class Races:
    """Runs one race after another, in a `with` block.

    Args:
        log: The file for the processes' standard error.
        keeps_processes: Whether a contender's process lives on for the next race of a contender of that name, so that
            it imports its library only once. Its peak memory is then that of all its races so far.
    """

    def __init__(self, log: IO[str], keeps_processes: bool = True) -> None:
        self._log = log
        self._keeps_processes = keeps_processes
        self._workers: dict[tuple[str, str], _Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for worker in self._workers.values():
            worker.close()

    def run(self, contenders: Sequence[Contender], rounds: int, warm_up: bool = True) -> dict[str, dict[str, Any]]:
        """Times the contenders.

        Args:
            contenders: Who takes part. They start in this order.
            rounds: How many timed rounds each does.
            warm_up: Whether each first does a round that is not counted, in which it traces and compiles.

        Returns:
            By name: the `seconds` and the `cpu_seconds` of a step in each round, the `compile_seconds`, and the
            contender's notes.
        """
        workers = {}
        first_round = {}
        for contender in contenders:
            workers[contender.name] = self._worker_for(contender)
            first_round[contender.name] = workers[contender.name].time_round() if warm_up else 0

        timed_rounds: dict[str, list[float]] = {name: [] for name in workers}
        order = list(workers)
        for _ in range(rounds):
            for name in order:
                timed_rounds[name].append(workers[name].time_round())
            order.reverse()  # so that a steady drift of the machine favours no one

        results = {}
        for contender in contenders:
            seconds = timed_rounds[contender.name]
            compile_seconds = max(0, first_round[contender.name] - statistics.median(seconds))
            notes = workers[contender.name].finish(self._keeps_processes)
            results[contender.name] = {
                "seconds": [round(total / contender.job["steps"], 6) for total in seconds],
                "cpu_seconds": notes.pop("cpu_seconds", [])[-rounds:],  # an earlier checkout may give none
                "compile_seconds": round(compile_seconds, 1),
                **notes,
            }
        return results

    def _worker_for(self, contender: Contender) -> _Worker:
        key = (contender.name, contender.module)
        if key in self._workers:
            self._workers[key].begin(contender.job)
        else:
            self._workers[key] = _Worker(contender, self._log)
        return self._workers[key]


def run(contenders: Sequence[Contender], rounds: int, log: IO[str]) -> dict[str, dict[str, Any]]:
    """One race in new processes, as `Races.run` describes."""
    with Races(log, keeps_processes=False) as races:
        return races.run(contenders, rounds)
