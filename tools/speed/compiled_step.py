"""Sets the step that XLA compiles beside the dynamic one: how much of its work is on real tokens, and its time.

    python -m tools.speed.compiled_step --data=data --output=compiled-step.json

`--data` has the layout of the tests' data/. Nothing else should run meanwhile.
"""

import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

import bert_zoo
from bert_zoo import tf_startup
from bert_zoo.fileio import files
from tools.speed.ours import prepared_run

_DATA = flags.DEFINE_string("data", None, "The folder above corpus, glue and clue.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file to write.", required=True)

_ENGLISH, _CHINESE = "hf://google-bert/bert-base-uncased", "hf://google-bert/bert-base-chinese"
_SIZE = {"num_hidden_layers": 4, "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024}
_COUNTED_BATCHES = 500
_ROUNDS = 3
_STEPS_IN_A_ROUND = 8


def _cases(data: Path, folder: Path) -> dict[str, tuple[str, dict[str, Any]]]:
    """The command and the flags of each row. Rows have at most 128 tokens, and a batch has 32."""
    records = bert_zoo.data(input=data / "corpus/en/wiki_00.txt", vocab=_ENGLISH, output=folder / "records")
    return {
        "SST-2": ("finetune", {"task": "glue/sst2", "data_dir": data / "glue/SST-2", "vocab": _ENGLISH}),
        "TNEWS": ("finetune", {"task": "clue/tnews", "data_dir": data / "clue/tnews", "vocab": _CHINESE}),
        "pre-training": ("pretrain", {"data": records, "steps": 1000}),
    }


def _real_share(training: Any) -> float:
    """The share of real tokens among the rows that the token-wise layers compute, over the run's first batches."""
    from bert_zoo.devices import feeding, shape_buckets

    plan = training.plan
    chosen = training.new_loop().choose_buckets(plan)
    real = computed = 0
    batches = feeding.with_fixed_shapes(plan.batches(0, feeding.WorkerSlice()), plan.length, plan.predictions)
    for batch in batches.take(_COUNTED_BATCHES):
        bucket = chosen[shape_buckets.first_that_holds(chosen, batch)]
        real += int(batch["padding_mask"].numpy().sum())
        computed += min(shape_buckets.capacities(bucket, batch)[0], len(batch["token_ids"]) * bucket.length)
    return real / computed


def _measure(command: str, given: dict[str, Any]) -> dict[str, Any]:
    """Both steps take the same batches, in turns."""
    runs = {
        name: prepared_run("bert_zoo", command, {"flags": given | {"xla": xla}, "precision": "float32"})
        for name, xla in (("dynamic", False), ("compiled", True))
    }
    figures: dict[str, Any] = {"real_share": _real_share(runs["compiled"])}
    steps = {}
    for name, training in runs.items():
        started = time.perf_counter()
        steps[name] = training.new_loop().trace(training.plan)
        steps[name](1, False)
        figures[name] = {"start_seconds": round(time.perf_counter() - started, 1), "step_seconds": []}
    for _ in range(_ROUNDS):
        for name, take_steps in steps.items():
            started = time.perf_counter()
            for _ in range(_STEPS_IN_A_ROUND):
                take_steps(1, False)
            figures[name]["step_seconds"].append(round((time.perf_counter() - started) / _STEPS_IN_A_ROUND, 4))
    rounds = zip(figures["compiled"]["step_seconds"], figures["dynamic"]["step_seconds"], strict=True)
    return figures | {"time_ratio": statistics.median(compiled / dynamic for compiled, dynamic in rounds)}


def main(_: Sequence[str]) -> None:
    with tf_startup.starting():
        import tensorflow  # noqa: F401
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        shared = {"encoder": "origin", "set": _SIZE, "batch_size": 32, "output": Path(folder) / "run"}
        for name, (command, given) in _cases(Path(_DATA.value), Path(folder)).items():
            results[name] = _measure(command, given | shared)
            print(name, results[name], flush=True)
    files.write_json(Path(_OUTPUT.value), results)


if __name__ == "__main__":
    app.run(main)
