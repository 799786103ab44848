"""Whether fine-tuning on this CPU is faster in bfloat16 than in float32, and as accurate. The machine must be idle.

python -m tools.speed.precision --data_dir=lm-bff/SST-2 --output=precision.json
"""

import importlib
import json
import logging
import tempfile
from pathlib import Path
from typing import Any

from absl import app, flags

import bert_zoo
from bert_zoo import tf_startup
from bert_zoo.fileio import files

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder of LM-BFF's SST-2.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file for each run's time and accuracy.", required=True)
_MODELS = flags.DEFINE_list(
    "models",
    [
        "hf://google/bert_uncased_L-2_H-128_A-2",
        "hf://sentence-transformers/all-MiniLM-L6-v2",
        "hf://distilbert/distilroberta-base",
    ],
    "The models to fine-tune.",
)
_STEPS = flags.DEFINE_integer("steps", 60, "The steps of each run, which have 16 rows.", lower_bound=20)
_SEEDS = flags.DEFINE_integer("seeds", 3, "How many runs each precision gets, in turns.", lower_bound=1)

_UNTIMED_STEPS = 10  # the first steps also prepare their kernels


def _run(model: str, precision: Any, seed: int, output: Path) -> tuple[float, float]:
    """The seconds that a run's later steps take, and its accuracy on the dev rows."""
    folder = Path(_DATA_DIR.value)
    rows: dict[str, Any] = {"train": folder / "train.tsv", "dev": folder / "dev.tsv", "calibrate": False}
    recipe: dict[str, Any] = {"steps": _STEPS.value, "batch_size": 16, "log_steps": _UNTIMED_STEPS, "keep": "last"}
    bert_zoo.finetune(model=model, precision=precision, seed=seed, output=output, **rows, **recipe)
    first, *_, last = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
    return round(last["seconds"] - first["seconds"], 2), round(last["eval_accuracy"], 4)


def main(_: list[str]) -> None:
    with tf_startup.starting():
        importlib.import_module("keras")
    logging.getLogger("bert_zoo").disabled = True
    results: dict[str, Any] = {"steps": _STEPS.value, "models": {}}
    for model in _MODELS.value:
        runs: dict[str, Any] = {name: {"seconds": [], "accuracies": []} for name in ("float32", "bfloat16")}
        for seed in range(_SEEDS.value):
            for precision in ("float32", "bfloat16"):
                with tempfile.TemporaryDirectory() as output:
                    seconds, accuracy = _run(model, precision, seed, Path(output))
                    runs["width"] = files.read_json(Path(output) / "zoo.json")["encoder"]["hidden_size"]
                runs[precision]["seconds"].append(seconds)
                runs[precision]["accuracies"].append(accuracy)
        results["models"][model] = runs
        files.write_json(Path(_OUTPUT.value), results)
        print(model, runs, flush=True)


if __name__ == "__main__":
    app.run(main)
