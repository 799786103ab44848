"""Scores a `Pretrainer` on masked batches that it is not trained on."""

import functools
import statistics
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from bert_zoo.corpus.batches import evaluation_batches
from bert_zoo.corpus.records import RecordRange, Records
from bert_zoo.devices.feeding import View
from bert_zoo.devices.fixed_inference import FixedInference
from bert_zoo.models.base import Logs
from bert_zoo.settings.commands import PretrainSettings

Evaluate = Callable[[], dict[str, float]]  # it scores the weights that the model has at each call


def on_held_out(
    model: keras.Model,
    records: Records,
    blocks: Sequence[RecordRange],
    mask_rate: float,
    settings: PretrainSettings,
    strategy: tf.distribute.Strategy,
) -> Evaluate:
    """Makes the function that scores `model` on some `blocks` of the `records`, with the same masks in every run."""
    test_step = model.test_step
    pieces = settings.accumulation
    if settings.strategy == "tpu":
        rows = settings.batch_size // pieces
        on_cores = FixedInference(strategy, rows, records.max_length, records.most_targets(mask_rate))
        test_step = functools.partial(on_cores.summed, model.test_step)
    else:  # one device does it all
        pieces *= strategy.num_replicas_in_sync
    batches = evaluation_batches(records, blocks, settings.batch_size, mask_rate, settings.max_eval_steps, pieces)
    return evaluator(test_step, batches)


def evaluator(test_step: Callable[[View], Logs], batches: tf.data.Dataset, by_batch: bool = False) -> Evaluate:
    """Makes the function that gives the losses and accuracies on the batches.

    Args:
        test_step: That of a `Pretrainer`.
        batches: Masked batches.
        by_batch: Whether `loss` is the mean of the batches' losses, as Google's script reports it. Otherwise every
            target counts alike.
    """
    traced = tf.function(lambda batch: test_step(batch), input_signature=[batches.element_spec], autograph=False)

    def evaluate() -> dict[str, float]:
        results = [traced(batch) for batch in batches]
        scores = _means(results)
        if by_batch:
            scores["loss"] = statistics.mean(_means([result])["loss"] for result in results)
        return scores

    return evaluate


def _means(results: Sequence[Logs]) -> dict[str, float]:
    """Each figure's mean over batches that give it as [sum, count]."""
    means = {}
    for name in results[0]:
        total, count = tf.add_n([result[name] for result in results])
        means[name] = float(tf.math.divide_no_nan(total, count))
    return {"loss": means["masked_lm_loss"] + means.get("next_sentence_loss", 0), **means}
