"""Measures how a process's memory grows over many fine-tuning runs. It needs Linux.

python -m tools.speed.run_memory --train=rows.tsv

It fails if memory grows by one model's weights or more between the third run and the last.
"""

import json
import logging
import tempfile
from pathlib import Path

import psutil
from absl import app, flags

import bert_zoo
from bert_zoo.training.run import free_memory

_TRAIN = flags.DEFINE_string("train", None, "A file of labelled rows.", required=True)
_MODEL = flags.DEFINE_string("model", "hf://google/bert_uncased_L-2_H-128_A-2", "The model to fine-tune.")
_RUNS = flags.DEFINE_integer("runs", 15, "How many runs to do.", lower_bound=4)
_STEPS = flags.DEFINE_integer("steps", 15, "The steps of each run.")

_WARM_UP_RUNS = 3  # in which TensorFlow's pools and caches reach their size


def main(_: list[str]) -> int:
    logging.getLogger("bert_zoo").disabled = True
    resident_mb = []
    for seed in range(_RUNS.value):
        with tempfile.TemporaryDirectory() as output:
            bert_zoo.finetune(model=_MODEL.value, train=_TRAIN.value, steps=_STEPS.value, seed=seed, output=output)
            weights_mb = round(Path(output, "model.safetensors").stat().st_size / 1e6, 1)
        free_memory()  # of the model that `finetune` returned; the freed pages that glibc holds vary by tens of MB
        memory = psutil.Process().memory_info()
        resident_mb.append(round((memory.rss - memory.shared) / 1e6, 1))  # libraries' pages come and go
    growth_mb = round(resident_mb[-1] - resident_mb[_WARM_UP_RUNS - 1], 1)
    print(json.dumps({"weights_mb": weights_mb, "growth_mb": growth_mb, "resident_mb": resident_mb}))
    return int(growth_mb >= weights_mb)


if __name__ == "__main__":
    app.run(main)
