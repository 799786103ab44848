"""Measures how time and memory grow with the corpus, the length of a run and the rows to predict. Linux only.

python -m tools.speed.scaling --corpus='corpus/en/*.txt' --vocab=vocab.txt --output=runs/scaling [--parts=data,memory]

Run it on an idle machine. Memory is the resident memory of a command and all its helper processes together.
"""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import tensorflow as tf
from absl import app, flags

from bert_zoo.fileio import files

_CORPUS = flags.DEFINE_string("corpus", None, "Text files, about 11 MB in all.", required=True)
_VOCAB = flags.DEFINE_string("vocab", None, "A vocab.txt.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A new folder to work in.", required=True)
_PARTS = flags.DEFINE_list("parts", ["data", "memory", "resume", "predict"], "What to measure.")

_SMALL = "hidden_size=16,num_hidden_layers=1,num_attention_heads=2,intermediate_size=16"


def watch(command: str, **options: Any) -> Iterator[float]:
    """Runs a command, and gives its memory in MB ten times a second."""
    line = [sys.executable, "-m", "bert_zoo", command, *(f"--{name}={value}" for name, value in options.items())]
    with psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                yield sum(member.memory_info().rss for member in (process, *process.children(recursive=True))) / 1e6
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
    if process.returncode:
        raise RuntimeError(f"{' '.join(line)} ended with {process.returncode}.")


def measure(command: str, **options: Any) -> dict[str, float]:
    """Runs a command, and returns its `seconds` and its `peak_mb`."""
    started = time.monotonic()
    peak = max(watch(command, **options))
    return {"seconds": round(time.monotonic() - started, 1), "peak_mb": round(peak)}


def data(root: Path) -> dict[str, Any]:
    """`data` on the corpus, on ten copies of it, and through Beam."""
    (root / "tenfold").mkdir()
    for copy in range(10):
        for index, path in enumerate(files.expand(str(_CORPUS.value))):
            shutil.copy(path, root / "tenfold" / f"{copy}-{index:03}.txt")
    found: dict[str, Any] = {
        name: measure("data", input=source, vocab=_VOCAB.value, output=root / name)
        for name, source in (("once", _CORPUS.value), ("ten_times", root / "tenfold"))
    }
    found["beam"] = measure(
        "data", input=_CORPUS.value, vocab=_VOCAB.value, runner="DirectRunner", output=root / "beam"
    )
    manifests = [files.read_json(root / name / "manifest.json") for name in ("once", "beam")]
    return found | {"beam_shards_are_the_same": manifests[0] == manifests[1]}


def _pretraining(root: Path) -> dict[str, Any]:
    if not (root / "once").exists():
        measure("data", input=_CORPUS.value, vocab=_VOCAB.value, output=root / "once")
    return {"data": root / "once", "encoder": "origin", "set": _SMALL, "batch_size": 8, "max_eval_steps": 1}


def memory(root: Path) -> dict[str, Any]:
    """The peak of `pretrain` in each thousand steps, each of which ends in an evaluation and a checkpoint."""
    log = root / "long" / "metrics.jsonl"
    peaks: dict[str, int] = {}
    for used in watch("pretrain", **_pretraining(root), steps=5000, log_steps=50, output=log.parent):
        step = 50 * log.read_bytes().count(b"\n") if log.exists() else 0
        if 0 < step < 5000:
            name = f"peak_mb_to_step_{step // 1000 + 1}000"
            peaks[name] = max(peaks.get(name, 0), round(used))
    return peaks


def resume(root: Path) -> dict[str, Any]:
    """The whole command that takes one more step. The late checkpoint is the early one with its step changed."""
    measure("pretrain", **_pretraining(root), steps=10, output=root / "10")
    late = shutil.copytree(root / "10", root / "1000000") / "checkpoints"
    reader = tf.train.load_checkpoint(str(late / "ckpt-10"))
    tensors = {name: tf.constant(reader.get_tensor(name)) for name in reader.get_variable_to_shape_map()}
    tensors |= {name: value * 100_000 for name, value in tensors.items() if name.startswith("state/step/")}
    names, values = list(tensors), list(tensors.values())
    tf.raw_ops.SaveV2(
        prefix=str(late / "ckpt-1000000"), tensor_names=names, shape_and_slices=[""] * len(names), tensors=values
    )
    found: dict[str, Any] = {}
    for more in (1, 2, 3):
        for step in (10, 1_000_000):
            seconds = measure("pretrain", **_pretraining(root), steps=step + more, output=root / str(step))["seconds"]
            found.setdefault(f"seconds_at_step_{step}", []).append(seconds)
    return found


def predict(root: Path) -> dict[str, Any]:
    """`predict` on 20,000 lines of the corpus, and on 200,000."""
    (root / "train.csv").write_text("text,label\ngood,1\nbad,0\n")
    model = root / "classifier"
    measure("finetune", encoder="origin", set=_SMALL, vocab=_VOCAB.value, train=root / "train.csv", output=model)
    lines = [line for path in files.expand(str(_CORPUS.value)) for line in path.read_text().split("\n") if line]
    found = {}
    for count in (20_000, 200_000):
        rows = root / f"{count}.txt"
        rows.write_text("".join(f"{lines[index % len(lines)]}\n" for index in range(count)))
        found[f"{count}_rows"] = measure("predict", model=model, input=rows, output=rows.with_suffix(".csv"))
    return found


def main(_: list[str]) -> None:
    root = Path(str(_OUTPUT.value))
    root.mkdir(parents=True)
    for part in (data, memory, resume, predict):
        if part.__name__ in _PARTS.value:
            print(part.__name__, json.dumps(part(root)), flush=True)


if __name__ == "__main__":
    app.run(main)
