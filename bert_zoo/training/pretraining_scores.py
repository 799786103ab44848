"""Scores a `Pretrainer` on masked batches that it is not trained on."""

import functools
import statistics
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.corpus.batches import evaluation_batches
from bert_zoo.corpus.records import RecordRange, Records
from bert_zoo.devices.feeding import View
from bert_zoo.devices.fixed_inference import FixedInference
from bert_zoo.models.base import Logs
from bert_zoo.settings.commands import PretrainSettings

Evaluate = Callable[[], dict[str, float]]  # it scores the weights that the model has at each call

_ACCURACIES = {"masked_lm_accuracy": "masked-LM accuracy", "next_sentence_accuracy": "next-sentence accuracy"}


class Gain:
    """A run's held-out scores before its first step, and its latest ones.

    Args:
        evaluate: Scores the model, which must still have its starting weights.
        first: The scores at step 0, if they are known already.
    """

    def __init__(self, evaluate: Evaluate, first: dict[str, float] | None) -> None:
        self._evaluate = evaluate
        self._latest: dict[str, float] | None = None
        self.first = first or evaluate()
        if not first:
            log.info("Step 0: %s", console.scores_line(self.first))

    def evaluate(self) -> dict[str, float]:
        """Scores the model as it is now."""
        self._latest = self._evaluate()
        return self._latest

    def report(self, steps: int) -> None:
        """Says what the run's `steps` have gained. The model must have its final weights."""
        if not steps:
            return
        first, last = self.first, self._latest or self.evaluate()
        changes = [f"masked-LM loss went from {first['masked_lm_loss']:.3f} to {last['masked_lm_loss']:.3f}"]
        for name, title in _ACCURACIES.items():
            if name in last:
                changes.append(f"{title} from {first[name]:.1%} to {last[name]:.1%}")
        log.info("From step 0 to step %d, the held-out %s.", steps, ", ".join(changes))
        if last["masked_lm_loss"] > first["masked_lm_loss"]:
            log.warning(
                "The model predicts the held-out text worse than it did at the start. "
                "Try a lower --learning_rate, or more text."
            )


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
