"""Sets a finished student beside its teacher: their sizes, their agreement and their latencies."""

import math
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from bert_zoo import console
from bert_zoo.fileio import files
from bert_zoo.formatting import batching
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs.examples import Example
from bert_zoo.serving import signatures
from bert_zoo.workflows.distill.subjects import Subject

FORMAT_VERSION = 1
FILE_NAME = "distillation.json"

_TIMED_ROWS = 50


def make(subject: Subject, student: LoadedModel, held_out: Sequence[Example]) -> dict[str, Any]:
    """What distillation.json holds. `held_out` are rows that the student was not trained on."""
    alike = subject.agreement(student, held_out)
    report = {"format_version": FORMAT_VERSION, "held_out": len(held_out), "agreement": alike.figure}
    sides = {}
    for name, model in (("teacher", subject.teacher), ("student", student)):
        weights = (model.predictor.model if model.has_task_head else model.backbone).weights
        parameters = sum(math.prod(weight.shape) for weight in weights)
        sides[name] = {"parameters": parameters, "latency_ms": _latency_ms(model, held_out[:_TIMED_ROWS])}
    return report | sides | {"summary": alike.sentence}


def describe(folder: Path) -> str:
    """The report in a student's folder, for a reader."""
    with files.versioned_json(folder / FILE_NAME, FORMAT_VERSION) as report:
        rows = [["model", "parameters", "ms for one row"]]
        for name in ("teacher", "student"):
            rows.append([name, f"{report[name]['parameters']:,}", f"{report[name]['latency_ms']:.1f}"])
        return f"{console.table(rows)}\nOn texts that were held out, {report['summary']}."


def _latency_ms(model: LoadedModel, examples: Sequence[Example]) -> float:
    """The median time for a request of one row, from raw text, in the graph that a float32 export holds."""
    maker = signatures.of(model)
    formatter = model.predictor_for(len(examples[0].texts), None).formatter if model.has_task_head else maker.formatter
    answer = tf.function(lambda texts: maker.answer(formatter(texts)), autograph=False)
    requests = [batching.text_columns([example]) for example in examples]
    answer(requests[0])  # traces it
    seconds = []
    for request in requests:
        started = time.perf_counter()
        tf.nest.map_structure(lambda value: value.numpy(), answer(request))
        seconds.append(time.perf_counter() - started)
    return round(1000 * statistics.median(seconds), 2)
