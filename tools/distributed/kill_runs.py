"""Kills a run again and again, and checks that it still ends with exactly the weights of an unbroken one.

python -m tools.distributed.kill_runs --steps=400 --kills=20 --output=runs/kills -- bert-zoo pretrain --data=…

Every other kill waits for a save to begin. Of several workers only one is killed; the rest must leave by themselves.
"""

import random
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from absl import app, flags

from tools.distributed import local_workers

Processes = list[subprocess.Popen[str]]

_PATIENCE = 120  # seconds for a worker to notice that another is gone


def check(
    command: Sequence[str], steps: int, kills: int, workers: int, output: Path, seed: int = 0
) -> dict[str, float]:
    """Runs a training command once whole, and once with kills. Raises if the two end with different weights.

    Args:
        command: The command line, without `--steps`, `--log_steps` and `--output`.
        steps: The length of the run. The kills are spread over its first nine tenths.
        kills: How often to kill it.
        workers: How many processes train together.
        output: A new folder for both runs.
        seed: Fixes the steps and the workers that are killed.

    Returns:
        How many `kills` found the process alive, how many landed `in_a_save`, and the `slowest_exit_seconds`.
    """
    generator = random.Random(seed)
    unbroken, killed = output / "unbroken", output / "killed"
    output.mkdir(parents=True)
    command = [*command, f"--steps={steps}"]
    _finish(_start(command, workers, unbroken), unbroken)

    counts = {"kills": 0.0, "in_a_save": 0.0, "slowest_exit_seconds": 0.0}
    for number in range(kills):
        step = round(0.9 * steps * (number + generator.uniform(0.5, 1)) / kills)
        processes = _start(command, workers, killed)
        try:
            _wait_for_step(processes, killed, step)
            time.sleep(generator.uniform(0, 0.02))
            if number % 2 == 0:
                _wait_until(processes, lambda: _is_saving(killed), pause=0.0002)
                victim = processes[0]  # the chief, which saves
            else:
                victim = generator.choice(processes)
            counts["kills"] += victim.poll() is None
            exit_seconds = _kill(victim, processes)
        finally:
            for process in processes:
                process.kill()
        counts["slowest_exit_seconds"] = max(counts["slowest_exit_seconds"], round(exit_seconds, 1))
        counts["in_a_save"] += _is_saving(killed)

    _finish(_start(command, workers, killed), killed)
    if (unbroken / "model.safetensors").read_bytes() != (killed / "model.safetensors").read_bytes():
        raise AssertionError(f"The weights in {killed} differ from those in {unbroken}.")
    return counts


def _start(command: Sequence[str], workers: int, output: Path) -> Processes:
    with output.with_suffix(".log").open("a") as log:
        line = [*command, f"--output={output}", "--log_steps=1"]
        if workers == 1:
            return [subprocess.Popen(line, stderr=log, text=True)]
        return local_workers.start(workers, line, stderr=log)


def _finish(processes: Processes, output: Path) -> None:
    statuses = [process.wait() for process in processes]
    if any(statuses):
        raise RuntimeError(output.with_suffix(".log").read_text()[-2000:])


def _kill(victim: subprocess.Popen[str], processes: Processes) -> float:
    """Kills one process, and returns the seconds until all have left."""
    victim.kill()
    started = time.monotonic()
    for process in processes:
        process.wait(_PATIENCE)
    return time.monotonic() - started


def _wait_until(processes: Processes, reached: Callable[[], bool], pause: float) -> None:
    while processes[0].poll() is None and not reached():
        time.sleep(pause)


def _wait_for_step(processes: Processes, output: Path, step: int) -> None:
    log = output / "metrics.jsonl"

    def logged_steps() -> int:
        return log.read_bytes().count(b"\n") if log.exists() else 0

    _wait_until(processes, lambda: logged_steps() >= step, pause=0.005)


def _is_saving(output: Path) -> bool:
    return any(output.glob("checkpoints/*temp*"))


def main(argv: list[str]) -> None:
    given = flags.FLAGS
    counts = check(argv[1:], given.steps, given.kills, given.workers, Path(given.output))
    print("The weights are identical.", counts)


if __name__ == "__main__":
    flags.DEFINE_integer("steps", None, "The length of the run.", required=True)
    flags.DEFINE_integer("kills", 20, "How often to kill it.")
    flags.DEFINE_integer("workers", 1, "Processes to train on.")
    flags.DEFINE_string("output", None, "A new folder for both runs.", required=True)
    app.run(main)
