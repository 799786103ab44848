"""Builds runs as their commands do, and stores all that `replay` needs to carry them out."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.devices import feeding, shape_buckets
from bert_zoo.devices.shape_buckets import Bucket
from bert_zoo.formatting import masking
from bert_zoo.training import loop, pretraining_scores
from bert_zoo.training import run as training_run
from bert_zoo.training.optimizer import Schedule
from bert_zoo.workflows.compare import costs
from tools.accelerator import bundle as bundles
from tools.accelerator import feeds, lowering, scored_rows
from tools.accelerator.bundle import Arrays, Bundle, Weight
from tools.accelerator.studies import Run
from tools.speed.ours import prepared_run

Views = dict[str, Arrays]  # each array is [steps, rows, ...]

_PACKAGES = {"finetune": "bert_zoo", "pretrain": "bert_zoo", "experiment": "sflm_tf"}
# Runs that differ only in these share a program. The learning rate is none of them, as a head's share of it is fixed.
_NOT_IN_THE_PROGRAM = ("seed", "seeds", "steps", "epochs", "warmup_steps")


class _GivenRate(keras.optimizers.schedules.LearningRateSchedule):
    """Makes the learning rate an input of the step, so that one program serves any schedule."""

    rate: Any = 0.0

    def __call__(self, step: Any) -> Any:
        return self.rate


def training_of(run: Run) -> training_run.Training:
    """What the run's command builds before its first step."""
    no_scores_at_step_0 = mock.patch.object(pretraining_scores, "Gain", return_value=mock.Mock(first={}))
    with tempfile.TemporaryDirectory() as output, no_scores_at_step_0:
        flags: dict[str, Any] = {"xla": True, "output": output} | run.flags
        precision = flags.pop("precision", "bfloat16")
        return prepared_run(_PACKAGES[run.command], run.command, {"flags": flags, "precision": precision})


class _Built:
    """A run at the moment of its first step.

    Attributes:
        training: What its command has built.
        draws: As for `Bundle.put_weight`.
        batches: All its batches. Those of pre-training have no masks yet, since they would be too large to store.
    """

    def __init__(self, run: Run) -> None:
        self.draws: dict[str, Weight] = {}
        with _noting_draws(self.draws):
            self.training = training_of(run)
        self._schedule = _GivenRate()
        self.model = self.training.model
        self.model.compile(self.training.optimizer(self._schedule))
        self.model.optimizer.build(self.model.trainable_variables)
        self._mask: Callable[..., Any] | None = None
        plan = self.training.plan
        with mock.patch.object(masking, "mask_batch", self._put_off_masking):
            dataset = plan.batches(0, feeding.WorkerSlice())
        arrays = scored_rows.stacked(dataset.take(plan.steps), plan.length, plan.predictions)
        self.batches: Views = {feeds.ONLY_VIEW: arrays} if "token_ids" in arrays else arrays

    def _put_off_masking(self, batch: Any, tokenizer: Any, rate: float, max_length: int, uniform: tf.Tensor) -> Any:
        self._mask = lambda view, uniform: masking.mask_batch(view, tokenizer, rate, max_length, uniform)
        return batch

    def rates(self) -> np.ndarray:
        """The learning rate of each step."""
        training, steps = self.training, self.training.plan.steps
        return Schedule(training.settings.learning_rate, training.warmup_steps, steps)(np.arange(steps)).numpy()

    def take_step(self, buckets: Sequence[Bucket], inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        """The loss of a step, from its batch, its `rate`, and the run's seed and the step's number as its `key`."""
        self._schedule.rate = inputs["rate"]
        batch = _nested(inputs)
        if self._mask:
            batch = self._mask(batch, tf.random.stateless_uniform([3, *batch["token_ids"].shape], inputs["key"]))
        if len(buckets) > 1:
            self.model.call_on_micro_batch = functools.partial(shape_buckets.in_smallest, buckets)
        else:
            self.model.call_on_micro_batch = functools.partial(shape_buckets.in_bucket, buckets[0])
        return self.model.train_step(batch)["loss"]

    def bucket(self) -> Bucket:
        """The least size that holds every batch of the run."""
        views = self.batches.values()
        targets = [view["masked_weights"] > 0 for view in views if "masked_weights" in view]
        return Bucket(
            length=max(scored_rows.length_of(view["padding_mask"]) for view in views),
            tokens=max(_most_in_a_step(view["padding_mask"]) for view in views),
            targets=max(map(_most_in_a_step, targets), default=self.training.plan.predictions),
        )


def record(bundle: Bundle, runs: Sequence[Run], usual_buckets: bool = False) -> dict[str, Any]:
    """A job, which holds the `runs` and the `programs` that they name.

    Args:
        bundle: Where to store the job's parts.
        runs: What to train, in order.
        usual_buckets: Whether a step has the buckets of a real run. Otherwise it has one that holds all its batches,
            which gives the same arithmetic and is compiled sooner.
    """
    tf.config.experimental.enable_tensor_float_32_execution(False)  # as within a command
    sharing: dict[str, list[Run]] = {}
    for run in runs:
        fixed = {name: value for name, value in run.flags.items() if name not in _NOT_IN_THE_PROGRAM}
        sharing.setdefault(repr((run.command, fixed)), []).append(run)

    programs: list[dict[str, Any]] = []
    described = {}
    for runs_of_program in sharing.values():
        sizes, scored_of = [], {}
        for run in runs_of_program:
            built = _Built(run)
            truth: dict[str, Any] = {}
            if run.command == "pretrain":
                scored_of[run.name] = scored_rows.held_out_text(built.training.settings)
            else:
                scored_of[run.name], truth = scored_rows.dev_rows(
                    built.training, scored_rows.splits_of(run, built.training)
                )
            sizes.append(built.bucket())
            described[run.name] = _describe(bundle, built, run) | truth | {"program": len(programs)}
            training_run.free_memory()
        for name, scored in scored_rows.of_one_length(scored_of).items():
            described[name]["scored"] = feeds.put(bundle, {feeds.ONLY_VIEW: scored})
        buckets = [Bucket(*map(max, zip(*sizes, strict=True)))]
        if usual_buckets:
            training = built.training
            buckets = loop.Loop(built.model, training.strategy, training.settings, None).choose_buckets(training.plan)
        programs.append(_programs(bundle, built, buckets, scored))
    return {"programs": programs, "runs": [described[run.name] for run in runs]}


def _describe(bundle: Bundle, built: _Built, run: Run) -> dict[str, Any]:
    settings = built.training.settings
    variables = lowering.variables(built.model)
    return {
        "name": run.name,
        "starts_from": run.starts_from,
        "chooses_every": built.training.plan.eval_steps if run.chooses_step else None,
        "seed": settings.seed,
        "settings": {name: getattr(settings, name) for name in ("batch_size", "learning_rate")},
        "encoder": built.training.card.encoder.to_dict(),
        "parameters": built.model.backbone.count_params(),
        "weights": {name: bundle.put_weight(each.numpy(), built.draws) for name, each in variables.items()},
        "flops_per_step": costs.flops_per_step(built.training) if run.counts_flops else None,
        "rates": bundle.put_arrays({"rates": built.rates()}),
        "batches": feeds.put(bundle, built.batches),
    }


def _programs(bundle: Bundle, built: _Built, buckets: Sequence[Bucket], scored: Arrays) -> dict[str, Any]:
    """The programs that `train` and that `answer`."""
    variables = lowering.variables(built.model)

    def answer(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return scored_rows.answer(built.model, _nested(inputs))

    of_step: Arrays = {"rate": np.zeros((), np.float32), "key": np.zeros(2, np.int64)}
    step_inputs = _first(built.batches) | of_step
    return {
        "train": lowering.lower(bundle, functools.partial(built.take_step, buckets), step_inputs, variables),
        "answer": lowering.lower(bundle, answer, _first({feeds.ONLY_VIEW: scored}), variables),
    }


def _most_in_a_step(mask: np.ndarray) -> float:
    """The highest mean of a step's rows in a mask [steps, ..., L]."""
    return mask.sum(axis=-1).reshape(len(mask), -1).mean(axis=1).max()


def _first(views: Views) -> Arrays:
    """The first batch, with the keys of `feeds.batches`."""
    return {f"{name}/{key}": values[0] for name, view in views.items() for key, values in view.items()}


def _nested(inputs: Mapping[str, tf.Tensor]) -> Any:
    """A batch as a model takes it, from one with the keys of `feeds.batches`."""
    views: dict[str, dict[str, tf.Tensor]] = {}
    for name, values in inputs.items():
        view, _, key = name.rpartition("/")
        if view:
            views.setdefault(view, {})[key] = values
    return views.get(feeds.ONLY_VIEW, views)


@contextlib.contextmanager
def _noting_draws(draws: dict[str, Weight]) -> Iterator[None]:
    """Notes in `draws` the distribution of each array that an initializer draws."""

    def noting(initializer: type, *names: str) -> Any:
        draw = initializer.__call__

        def draw_and_note(self: Any, *arguments: Any, **keywords: Any) -> tf.Tensor:
            values = draw(self, *arguments, **keywords)
            draws[bundles.digest(np.asarray(values))] = {name: getattr(self, name) for name in names}
            return values

        return mock.patch.object(initializer, "__call__", draw_and_note)

    normal, uniform = keras.initializers.TruncatedNormal, keras.initializers.RandomUniform
    with noting(normal, "stddev"), noting(uniform, "minval", "maxval"):
        yield
