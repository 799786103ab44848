"""What an encoder costs to train and to serve, on this machine."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from bert_zoo.corpus.batches import WorkerSlice
from bert_zoo.encoders.backbone import count_parameters
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter
from bert_zoo.inputs.examples import Example
from bert_zoo.models.classifier import Classifier
from bert_zoo.training import flops
from bert_zoo.training.run import Training

_TIMED_STEPS = 9
_TIMED_REQUESTS = 31
_LEAST_SECONDS = 3.0  # of timing, so that a moment in which the machine is slow does not decide
_COUNTED_BATCHES = 2
_COUNTED_ROWS = 64  # of a batch; its FLOPs are scaled up from theirs


class _Timing(NamedTuple):
    seconds: float
    result: Any  # what the timed call returned


def measure(training: Training, requests: Sequence[Example], max_length: int) -> dict[str, Any]:
    """An encoder's parameters, FLOPs, training speed and latency. Every encoder is timed on the same inputs.

    Args:
        training: A run of the encoder. Measuring takes steps, and so spoils its weights.
        requests: The rows on which latency is timed.
        max_length: The most tokens in one of them.
    """
    steps = _time_steps(training)
    return {
        "parameters": count_parameters(training.card.encoder),
        "flops_per_step": flops_per_step(training),
        "seconds_per_step": statistics.median(step.seconds for step in steps),
        "tokens_per_second": statistics.median(tokens / seconds for seconds, tokens in steps),
        "latency_ms": 1000 * _latency(training, requests, max_length),
    }


def _time_steps(training: Training) -> list[_Timing]:
    """The time of each of the run's first few steps, with its number of tokens."""

    def first_batches_repeated(*position: Any) -> tf.data.Dataset:
        return training.plan.batches(*position).take(_TIMED_STEPS).cache().repeat()

    take_steps = training.new_loop().trace(dataclasses.replace(training.plan, batches=first_batches_repeated))
    return _best_times(lambda _: take_steps(1, False)["tokens"], _TIMED_STEPS)


def flops_per_step(training: Training) -> int:
    """The matrix products of a training step, from the run's first batches."""
    batch_size = training.settings.batch_size
    counts = []
    for batch in training.plan.batches(0, WorkerSlice()).take(_COUNTED_BATCHES):
        first_rows = {key: values[:_COUNTED_ROWS] for key, values in batch.items()}
        counts.append(flops.of_step(training.model, first_rows) * batch_size / min(batch_size, _COUNTED_ROWS))
    return round(statistics.fmean(counts))


def _latency(training: Training, examples: Sequence[Example], max_length: int) -> float:
    """The median seconds from one raw text to a classifier's answer, through the graph that an export holds."""
    card = training.card
    model = Classifier(training.model.backbone, 2)
    formatter = Formatter(card.tokenizer, card.plain_template(pair=len(examples[0].texts) == 2), max_length)

    @tf.function(input_signature=[[tf.TensorSpec([None], tf.string)] * formatter.texts], autograph=False)
    def answer(texts: list[tf.Tensor]) -> tf.Tensor:
        return tf.nn.softmax(model.logits(formatter(texts)))

    requests = [batching.text_columns([example]) for example in examples[:_TIMED_REQUESTS]]
    timings = _best_times(lambda number: answer(requests[number % len(requests)]).numpy(), _TIMED_REQUESTS)
    return statistics.median(timing.seconds for timing in timings)


def _best_times(call: Callable[[int], Any], inputs: int) -> list[_Timing]:
    """Times `call(0)`, `call(1)` and so on in two rounds or more, and gives each input's best time.

    oneDNN compiles a kernel for each new shape. Timed only once, the first encoder would pay for all later ones.
    """

    def time_once(number: int) -> _Timing:
        started = time.perf_counter()
        result = call(number)
        return _Timing(time.perf_counter() - started, result)

    rounds = [[time_once(number) for number in range(inputs)]]
    deadline = time.perf_counter() + _LEAST_SECONDS
    while len(rounds) < 2 or time.perf_counter() < deadline:
        rounds.append([time_once(number) for number in range(inputs)])
    return [min(tries, key=lambda timing: timing.seconds) for tries in zip(*rounds, strict=True)]
