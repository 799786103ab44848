"""BERT Zoo as a contender. Training is what the command would do, with its own input pipeline and no flag for speed."""

import dataclasses
import functools
import importlib
import pickle
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bert_zoo import tf_startup
from bert_zoo.cli import commands
from tools import stopping
from tools.speed import plain_data, worker
from tools.speed.worker import Job, Ready

_FED_BATCHES = 1000


def prepared_run(package: str, function: str, job: Job) -> Any:
    """Calls a training function, and returns its run at the moment when it would have taken the first step."""
    from bert_zoo.training import run as training_run

    command = getattr(importlib.import_module(package), function)
    training, _ = stopping.arguments_at(
        training_run, "fit", lambda: command(**job["flags"], precision=job["precision"], overwrite=True)
    )
    return training


def _store_for_peers(batches: list[Any], model: Any, path: Path) -> None:
    """Writes our batches as NumPy arrays. A prompt's batches also carry the ids of its label words."""
    import tensorflow as tf

    arrays = [tf.nest.map_structure(np.array, batch) for batch in batches]
    prompt = getattr(model, "prompt", None)
    if prompt is not None:
        arrays = [batch | {"words": np.array(prompt.word_ids)[:, 0]} for batch in arrays]
    path.write_bytes(pickle.dumps(arrays))


def _training(package: str, function: str, job: Job) -> Ready:
    """The steps of a training command, over its first few batches again and again."""
    with tf_startup.starting():
        importlib.import_module("tensorflow")
    from bert_zoo.corpus.batches import WorkerSlice
    from bert_zoo.devices import hardware
    from bert_zoo.training import flops

    training = prepared_run(package, function, job)
    if job["on_gpu"] and hardware.device_type(training.strategy) != "GPU":
        raise RuntimeError("TensorFlow finds no GPU. Install the extra `gpu`.")
    plan = dataclasses.replace(training.plan, select=None)  # no contender keeps a copy of its best weights
    loop = dataclasses.replace(training, plan=plan).new_loop()
    all_batches = plan.batches(0, WorkerSlice())
    timed_batches = list(all_batches.take(job["steps"]))
    _store_for_peers(timed_batches, loop.model, Path(job["batches"]))
    repeating_plan = dataclasses.replace(plan, batches=lambda *_: all_batches.take(job["steps"]).repeat())
    traced_step = functools.cache(lambda: loop.trace(repeating_plan))  # traced in the first round, as the peers' are
    tokens_by_step = {}

    def step(index: int) -> None:
        tokens_by_step[index] = traced_step()(1, False)["tokens"]

    def notes() -> dict[str, Any]:
        started = time.perf_counter()
        all_batches.take(_FED_BATCHES).reduce(0, lambda count, _: count + 1)
        feeding_seconds = (time.perf_counter() - started) / _FED_BATCHES
        return {
            "tokens": np.mean(list(tokens_by_step.values())),
            "flops": np.mean([flops.of_step(loop.model, batch) for batch in timed_batches]),
            "feeding_seconds": feeding_seconds,
        }

    return Ready(step, notes)


sflm = functools.partial(_training, "sflm_tf", "train")
finetune = functools.partial(_training, "bert_zoo", "finetune")
pretrain = functools.partial(_training, "bert_zoo", "pretrain")


def serve(job: Job) -> Ready:
    """The export, in a process with none of our settings, as in a stock server."""
    answer, about_loading = _loaded_export(job["export"])
    requests = worker.requests(job)

    def notes() -> dict[str, Any]:
        size = sum(path.stat().st_size for path in Path(job["export"]).rglob("*") if path.is_file())
        return {"size_mb": round(size / 1e6)} | about_loading | worker.accuracy(job, answer)

    return Ready(lambda index: answer(requests[index]), notes)


@functools.cache
def _loaded_export(folder: str) -> tuple[Callable[[list[str]], np.ndarray], dict[str, float]]:
    """A function from texts to probabilities, and what it took to load the export and to give a first answer."""
    import tensorflow as tf
    import tensorflow_text  # noqa: F401  (registers its ops)

    cpu_before, started = worker.cpu_seconds(), time.perf_counter()
    loaded = tf.saved_model.load(folder)
    signature = "single" if "single" in loaded.signatures else "serving_default"  # a published model takes pairs too

    def answer(texts: list[str]) -> np.ndarray:
        return loaded.signatures[signature](text=tf.constant(texts))["probabilities"].numpy()

    answer(["a first request"])
    return answer, {
        "load_seconds": round(time.perf_counter() - started, 2),
        "load_cpu_seconds": round(worker.cpu_seconds() - cpu_before, 2),
        "load_peak_mb": worker.peak_mb(),
    }


def data(job: Job) -> Ready:
    """In a process that has TensorFlow already, but remembers no word from an earlier round."""
    with tf_startup.starting():
        from bert_zoo.corpus import sharding
    main = plain_data.main if job["plain"] else commands.main

    def step(_: int) -> None:
        sharding._tokenizer.cache_clear()
        if main(job["arguments"]) != 0:
            raise RuntimeError("The command failed.")

    return Ready(step)


def command(job: Job) -> Ready:
    """A whole command line, start-up included."""
    return Ready(lambda _: subprocess.run(job["line"], check=True))


def multiply(job: Job) -> Ready:
    """A product of two square matrices, which gives the machine's peak rate."""
    matrix = np.random.default_rng(0).standard_normal((job["size"],) * 2, np.float32)
    if job["library"] == "numpy":
        return Ready(lambda _: matrix @ matrix)
    with tf_startup.starting():
        import tensorflow as tf
    square = tf.function(lambda x: x @ x, jit_compile=job["library"] == "xla")
    tensor = tf.constant(matrix)
    return Ready(lambda _: square(tensor)[0, 0].numpy())
