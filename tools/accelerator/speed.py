"""Times our recorded step, run by JAX, beside PyTorch's. Nothing else should use the GPU meanwhile.

    python -m tools.accelerator.speed --bundle=runs/bundle --output=gpu-speed.json speed.sst2 speed.pretrain

Each contender is a process. They compile side by side, and are then timed in turns. All take the same batches from the
host's memory, in bfloat16, with dropout, clipping and Adam.
"""

import importlib.metadata
import json
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from absl import app, flags

from tools.accelerator import feeds
from tools.accelerator.bundle import Bundle, write_whole

_ROUNDS = 3
_RATE = 1e-5

Round = Callable[[], float]  # takes all steps of the run, and gives the last loss


def _ours(bundle: Bundle, job: dict[str, Any]) -> Round:
    from tools.accelerator import replay

    (run,), (programs,) = job["runs"], job["programs"]
    step, state = replay.Program(bundle, programs["train"]), replay.first_state(bundle, run)
    batches = list(replay.step_inputs(bundle, run))
    return lambda: float([step(inputs, state) for inputs in batches][-1])


def _pytorch(bundle: Bundle, job: dict[str, Any], compiled: bool = False) -> Round:
    """A compiled step needs one shape, so its rows are padded to the longest of the run, and not of the batch."""
    from tools.accelerator import pytorch_peer

    (run,) = job["runs"]
    step = pytorch_peer.trainer(pytorch_peer.new_model(run), compiled)
    batches = list(feeds.batches(bundle, run["batches"]))
    longest = max(batch[f"{feeds.ONLY_VIEW}/padding_mask"].sum(axis=1).max() for batch in batches)
    length = -(-longest // 8) * 8 if compiled else None
    return lambda: float([step(pytorch_peer.tensors(batch, length), _RATE) for batch in batches][-1])


_CONTENDERS: dict[str, Callable[[Bundle, dict[str, Any]], Round]] = {
    "ours": _ours,
    "PyTorch": _pytorch,
    "PyTorch, compiled": lambda bundle, job: _pytorch(bundle, job, compiled=True),
}
_prepared: list[Round] = []  # in a contender's own process


def _prepare(bundle: Bundle, name: str, contender: str) -> dict[str, Any]:
    """Compiles, and takes a first round."""
    started = time.perf_counter()
    job = bundle.read_job(name)
    _prepared.append(_CONTENDERS[contender](bundle, job))
    loss = _prepared[0]()
    steps = len(bundle.arrays(job["runs"][0]["rates"])["rates"])
    return {"steps": steps, "last_loss": loss, "start_seconds": round(time.perf_counter() - started)}


def _time_a_round() -> float:
    started = time.perf_counter()
    _prepared[0]()
    return round(time.perf_counter() - started, 4)


def main(arguments: Sequence[str]) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    bundle, spawning = Bundle(Path(flags.FLAGS.bundle)), multiprocessing.get_context("spawn")
    entries = [(name, contender) for name in arguments[1:] for contender in _CONTENDERS]
    processes = [ProcessPoolExecutor(1, spawning) for _ in entries]
    preparing = [process.submit(_prepare, bundle, *entry) for process, entry in zip(processes, entries, strict=True)]
    rows = {}
    for (name, contender), process, prepared in zip(entries, processes, preparing, strict=True):
        if prepared.exception():  # the others' times are still worth having
            print(f"{contender} failed on {name}: {prepared.exception()}")
        else:
            rows[process] = {"job": name, "contender": contender, **prepared.result(), "round_seconds": []}
    for _ in range(_ROUNDS):
        for process, row in rows.items():
            row["round_seconds"].append(process.submit(_time_a_round).result())
    versions = {name: importlib.metadata.version(name) for name in ("jax", "torch", "transformers")}
    write_whole(
        Path(flags.FLAGS.output), json.dumps({"versions": versions, "rows": [*rows.values()]}, indent=1).encode()
    )
    print(*rows.values(), sep="\n")


if __name__ == "__main__":
    flags.DEFINE_string("bundle", None, "The folder that `record` wrote.", required=True)
    flags.DEFINE_string("output", None, "The JSON file to write.", required=True)
    app.run(main)
