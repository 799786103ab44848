"""The rows on which a recorded run is scored, and what its program answers for them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.corpus import batches as corpus_batches
from bert_zoo.corpus import records as our_records
from bert_zoo.devices import feeding
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Rows
from bert_zoo.inputs import tasks
from bert_zoo.kinds.base import Dataset
from bert_zoo.settings import schema
from bert_zoo.training.run import Training
from sflm_tf.experiments.plan import ExperimentPlan
from sflm_tf.settings import ExperimentSettings
from tools.accelerator.bundle import Arrays
from tools.accelerator.studies import Run

CHOOSING = "few_shot_dev"  # the name of the dev rows of a few-shot split

_TOGETHER = 128  # inputs of the encoder in a batch
_HELD_OUT_BATCHES = 20
_LENGTH_MULTIPLE = 8


def length_of(padding_mask: np.ndarray) -> int:
    """The fixed length that holds all these rows."""
    return math.ceil(padding_mask.sum(axis=-1).max() / _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE


def stacked(dataset: tf.data.Dataset, length: int, predictions: int) -> Any:
    """All batches at fixed shapes, as arrays [batches, rows, ...]."""
    everything = feeding.with_fixed_shapes(dataset, length, predictions).batch(2**20).get_single_element()
    return tf.nest.map_structure(np.asarray, everything)


def held_out_text(settings: Any) -> Arrays:
    """Batches [batches, rows, ...] of the text that a run of `pretrain` does not train on."""
    records, rate = our_records.open_ours(settings.data), settings.masked_lm_prob
    held_out = corpus_batches.evaluation_batches(records, records.held_out, _TOGETHER, rate, _HELD_OUT_BATCHES, 1)
    filled = held_out.map(lambda batch: feeding.worker_rows(batch, feeding.WorkerSlice(multiple=_TOGETHER)))
    return stacked(filled, records.max_length, records.most_targets(rate))


def splits_of(run: Run, training: Training) -> dict[str, Dataset]:
    """The rows to score, by split. The first is the one on which a step may be chosen."""
    if run.command != "experiment":
        return _splits(training)
    plan = ExperimentPlan(schema.resolve(ExperimentSettings, run.flags | {"output": "unused"}))
    (cell,) = plan.cells
    choosing: Any = {CHOOSING: plan.data(cell, plan.run_settings(cell, {})).dev} if run.chooses_step else {}
    return choosing | plan.rows_to_score(cell)


def of_one_length(views: Mapping[str, Arrays]) -> dict[str, Arrays]:
    """Pads the scored rows of several runs to the longest of them, so that one program can answer all."""
    length = max(view["token_ids"].shape[-1] for view in views.values())

    def padded(view: Arrays) -> Arrays:
        inputs = feeding.padded_to(length, 0, {key: view[key] for key in batching.INPUTS if key in view})
        return view | {key: np.asarray(values) for key, values in inputs.items()}

    return {name: padded(view) for name, view in views.items()}


def dev_rows(training: Training, splits: Mapping[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """Batches [batches, rows, ...] of the `splits`, and the `targets` and `metrics` that score their answers."""
    card = training.card
    view = _inputs(training, [example for rows in splits.values() for example in rows.examples])
    view = feeding.padded_to(min(training.plan.length, length_of(view["padding_mask"].numpy())), 0, view)
    row_count = len(view["token_ids"])
    numbers = np.resize(np.arange(row_count), (math.ceil(row_count / _TOGETHER), _TOGETHER))  # filled by the first rows
    targets = {split: np.asarray(rows.targets).tolist() for split, rows in splits.items()}
    return {key: values.numpy()[numbers] for key, values in view.items()}, {"targets": targets, "metrics": card.metrics}


def answer(model: Any, batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """For pre-training, the loss's sum and its count. Otherwise each row's class or score."""
    if "masked_ids" in batch:
        return model.test_step(batch)["masked_lm_loss"]
    outputs = model(batch)
    if getattr(model, "demonstrations", None):
        outputs = tf.reduce_mean(tf.reshape(outputs, [-1, model.prompt.draws, outputs.shape[1]]), axis=1)
    return outputs[:, 0] if outputs.shape[1] == 1 else tf.argmax(outputs, axis=1)


def _splits(training: Training) -> dict[str, Dataset]:
    settings: Any = training.settings
    task, kind = tasks.load(settings.task), kinds.of(training.card)
    return {split: kind.read_task(task, settings.data_dir, split) for split in (task.report, *task.also_report)}


def _inputs(training: Training, examples: Sequence[Any]) -> dict[str, tf.Tensor]:
    """What the model reads."""
    kind, model = kinds.of(training.card), training.model
    formatter: Any = kind.formatter(training.plan.length)
    rows = batching.encode(formatter, examples, None)
    if getattr(model, "demonstrations", None):
        rows = _with_demonstrations(model, rows)
    padded = kind.model_inputs(formatter, rows)
    return {key: padded[key] for key in (*batching.INPUTS, "slots") if key in padded}


def _with_demonstrations(model: Any, rows: Rows) -> Rows:
    """Each row once for each of its draws, with those draws side by side."""
    demonstrations, draws = model.demonstrations, model.prompt.draws
    assert _TOGETHER % draws == 0, "a row's draws must lie in one batch"
    uniform = tf.transpose(demonstrations.fixed_uniform(rows), [1, 0, 2])  # [B, draws, C]
    repeated = batching.take(rows, np.repeat(np.arange(len(uniform)), draws))
    chosen = demonstrations.choose(demonstrations.candidates(repeated), tf.reshape(uniform, [-1, uniform.shape[2]]))
    return demonstrations.append(repeated, chosen)
