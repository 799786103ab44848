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
from bert_zoo.inference import agreement
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs.examples import Example
from bert_zoo.serving import signatures

FORMAT_VERSION = 1
FILE_NAME = "distillation.json"

_TIMED_ROWS = 50


def make(teacher: LoadedModel, student: LoadedModel, held_out: Sequence[Example]) -> dict[str, Any]:
    """What distillation.json holds. `held_out` are rows that the student was not trained on."""
    text_count = len(held_out[0].texts)
    predictors = [model.predictor_for(text_count, None) for model in (teacher, student)]
    output = student.predictor.kind.served_outputs[0]
    alike = agreement.measure(output, *(predictor.outputs(held_out, None)[output] for predictor in predictors))
    report = {"format_version": FORMAT_VERSION, "held_out": len(held_out), "agreement": alike.figure}
    sides = {}
    for name, model in (("teacher", teacher), ("student", student)):
        parameters = sum(math.prod(weight.shape) for weight in model.predictor.model.weights)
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
    formatter = model.predictor_for(len(examples[0].texts), None).formatter
    answer = tf.function(lambda texts: maker.answer(formatter(texts)), autograph=False)
    requests = [batching.text_columns([example]) for example in examples]
    answer(requests[0])  # traces it
    seconds = []
    for request in requests:
        started = time.perf_counter()
        tf.nest.map_structure(lambda value: value.numpy(), answer(request))
        seconds.append(time.perf_counter() - started)
    return round(1000 * statistics.median(seconds), 2)
