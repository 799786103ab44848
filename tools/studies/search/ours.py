"""`finetune --retrieval` and `finetune --ranking` on the study's data, with the seed and any `changes` as flags."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import bert_zoo
from bert_zoo import tf_startup
from bert_zoo.fileio import files

with tf_startup.importing():  # as the public functions do
    from bert_zoo.training import steps


def filings(folder: Path, model_name: str, seed: int | None, **changes: Any) -> dict[str, Any]:
    train, test = folder / "train_dataset.json", folder / "val_dataset.json"
    return _measure(model_name, seed, train, test, "retrieval", "ndcg_at_10", changes)


def wikiqa(folder: Path, model_name: str, seed: int | None, **changes: Any) -> dict[str, Any]:
    return _measure(model_name, seed, folder / "train.txt", folder / "test.txt", "ranking", "map", changes)


def _measure(
    model_name: str, seed: int | None, train: Path, test: Path, job: str, metric: str, changes: dict[str, Any]
) -> dict[str, Any]:
    """With no seed, it scores the published model as it is."""
    flags: dict[str, Any] = {job: True, "precision": "float32"}
    if seed is None:
        return {"score": bert_zoo.evaluate(model=f"hf://{model_name}", input=test, **flags)[metric]}
    training_seconds: list[float] = []
    trace = _timed(steps.trace, training_seconds)
    with tempfile.TemporaryDirectory() as output:
        started = time.process_time()
        with mock.patch.object(steps, "trace", lambda *arguments: _timed(trace(*arguments), training_seconds)):
            model = bert_zoo.finetune(
                model=f"hf://{model_name}", train=train, seed=seed, output=output, **flags | changes
            )
        seconds = time.process_time() - started
        dev = files.read_json(Path(output, "dev_scores.json"))
        return {
            "score": bert_zoo.evaluate(model=os.fspath(model), input=test, **flags)[metric],
            "training_cpu_seconds": round(sum(training_seconds), 1),
            "command_cpu_seconds": round(seconds, 1),
            "epochs": files.read_json(Path(output, "run.json"))["settings"]["epochs"],
            "dev_before": dev["before_training"][metric],
            "dev_after": dev[metric],
        }


def _timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    """`function`, which now adds the CPU time of each call to `seconds`."""

    def call(*arguments: Any) -> Any:
        started = time.process_time()
        result = function(*arguments)
        seconds.append(time.process_time() - started)
        return result

    return call
