"""What an encoder costs to train and to serve, on this machine."""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from bert_zoo.inputs import batching
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.stream import Share
from bert_zoo.models.classifier import Classifier
from bert_zoo.text import template
from bert_zoo.training import flops
from bert_zoo.workflows.fit import Training

_STEPS, _REQUESTS = 9, 31
_LEAST_SECONDS = 3.0  # of timing, so that a moment in which the machine is slow does not decide
_COUNTED_ROWS = 64  # of a batch; the count is scaled up from them


def measure(training: Training, texts: Sequence[Example], max_length: int) -> dict[str, Any]:
    """This spoils the weights. Every encoder is timed on the same batches and the same rows."""
    backbone, plan = training.model.backbone, training.plan
    again = dataclasses.replace(plan, batches=lambda *where: plan.batches(*where).take(_STEPS).cache().repeat())
    take = training.new_loop().trace(again)
    steps = _timed(lambda _: take(1, False)["tokens"], _STEPS)
    return {
        "parameters": sum(math.prod(weight.shape) for weight in backbone.trainable_weights),
        "flops_per_step": _flops(training),
        "seconds_per_step": statistics.median(seconds for seconds, _ in steps),
        "tokens_per_second": statistics.median(tokens / seconds for seconds, tokens in steps),
        "latency_ms": 1000 * _latency(training, texts, max_length),
    }


def _flops(training: Training) -> int:
    counts, size = [], training.settings.batch_size
    for batch in training.plan.batches(0, Share()).take(2):
        rows = {key: values[:_COUNTED_ROWS] for key, values in batch.items()}
        counts.append(flops.of_step(training.model, rows) * size / min(size, _COUNTED_ROWS))
    return round(statistics.fmean(counts))


def _latency(training: Training, texts: Sequence[Example], max_length: int) -> float:
    """From one raw text to a classifier's answer, through the graph that an export holds."""
    tokenizer, model = training.card.tokenizer, Classifier(training.model.backbone, 2)
    formatter = template.Formatter(tokenizer, template.plain(tokenizer, len(texts[0].texts) == 2), max_length)
    specs = [[tf.TensorSpec([None], tf.string)] * formatter.texts]
    answer = tf.function(lambda columns: model.answers(formatter(columns)), input_signature=specs, autograph=False)
    requests = [batching.text_columns([example]) for example in texts[:_REQUESTS]]
    timed = _timed(lambda number: answer(requests[number % len(requests)]).numpy(), _REQUESTS)
    return statistics.median(seconds for seconds, _ in timed)


def _timed(call: Callable[[int], Any], times: int) -> list[tuple[float, Any]]:
    """Each input's best of two rounds or more: oneDNN compiles for a new shape, which later encoders would get free."""

    def once(number: int) -> tuple[float, Any]:
        started = time.perf_counter()
        result = call(number)
        return time.perf_counter() - started, result

    rounds, end = list[list[tuple[float, Any]]](), math.inf
    while len(rounds) < 2 or time.perf_counter() < end:
        rounds.append([once(number) for number in range(times)])
        end = min(end, time.perf_counter() + _LEAST_SECONDS)
    return [min(tries, key=lambda own: own[0]) for tries in zip(*rounds, strict=True)]
