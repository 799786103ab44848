"""Runs any model's `train_step`: logs, evaluates, checkpoints and resumes.

Keras 3's `fit` is not used, because it fails across workers, and across replicas with several steps a call.
"""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import tensorflow as tf

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.devices import feeding, hardware, shape_buckets
from bert_zoo.devices.cluster import Cluster
from bert_zoo.devices.fixed_inference import FixedInference
from bert_zoo.errors import Diverged, UserError, some
from bert_zoo.fileio import faults
from bert_zoo.layers import compat
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.training import checkpoints, metrics_log, signals, steps
from bert_zoo.training.metrics_log import MetricsLog
from bert_zoo.training.selection import Best, Selection

FILE_NAMES = (*checkpoints.FILE_NAMES, metrics_log.METRICS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """What a run trains on, for how long, and how it is scored.

    Attributes:
        title: The name of the progress bar.
        steps: The total number of steps, including those of a run that is resumed.
        batches: The training batches.
        length: The most tokens in a row.
        predictions: The most masked-LM targets in a row.
        damaged: Takes the step at which the data could not be read, and names the file at fault.
        evaluate: Scores the model as it is now.
        eval_steps: Steps between calls of `evaluate`, which is also called after the last step.
        select: Which scores choose the weights to keep. With none, those of the last step are kept.
        work: Takes a number of steps, and says how much work they are, in any unit. The time left is told from it.
    """

    title: str
    steps: int
    batches: feeding.Batches
    length: int
    predictions: int = 0
    damaged: Callable[[int], str] = lambda step: "The data"
    evaluate: Callable[[], dict[str, float]] | None = None
    eval_steps: int = 1000
    select: Selection | None = None
    work: Callable[[int], float] = float


class Loop:
    """Trains a compiled model. Every worker runs the same loop, but only the chief writes.

    Args:
        model: A `HeadedModel` that has been compiled with `BertAdam`.
        strategy: The strategy under which it was built.
        settings: How often to log and save, and how to run a step.
        folder: The output folder. With None nothing is saved or logged, and so the run cannot resume.
        select: As in `TrainingPlan`. It is needed here because checkpoints hold the best weights so far.
        store: The format of the checkpoints.

    Attributes:
        step: How many steps are finished.
        seconds: The time spent on them, without evaluation and saving.
    """

    def __init__(
        self,
        model: keras.Model,
        strategy: tf.distribute.Strategy,
        settings: TrainingSettings,
        folder: Path | None,
        select: Selection | None = None,
        store: type[checkpoints.Store] = checkpoints.Checkpoints,
    ) -> None:
        self.model = model
        self.strategy = strategy
        self.settings = settings
        self.folder = folder
        self.cluster = Cluster(strategy)
        self.step = 0
        self.seconds = 0.0
        self._best = Best(model, select) if select else None
        with strategy.scope():
            model.optimizer.build(model.trainable_variables)
        self._store = store(folder, model, self._best.state() if self._best else {}) if folder else None

    def restore(self, resuming: bool = True) -> None:
        """Loads the newest checkpoint if the run is `resuming`, and checks that all workers are at the same step."""
        if resuming and self._store:
            self.seconds = self._store.restore()
            self.step = int(self.model.optimizer.iterations.numpy())
        workers_steps = self.cluster.gather(self.step)
        if len(set(workers_steps)) > 1:
            raise UserError(
                f"{self.folder}: the workers find different checkpoints there (steps {some(workers_steps)}). "
                "All must see one folder: a shared disk or a bucket."
            )

    def run(self, plan: TrainingPlan) -> None:
        """Takes the steps that are left, and leaves the model with the weights to keep."""
        if self.step < plan.steps and not self.reason_to_stop():
            self._train(plan)
        if self.step < plan.steps:
            log.info("Stopping early at step %d: %s.", self.step, self.reason_to_stop() or "another worker does")
        if self._best:
            self._best.restore()

    def reason_to_stop(self) -> str | None:
        """Why the run should end before its last step, if it should."""
        return self._best.reason_to_stop(self.step) if self._best else None

    def trace(self, plan: TrainingPlan) -> steps.TakeSteps:
        """Traces the function that takes steps on the batches that come next."""
        with self._naming_faults(plan):
            if self.settings.static_shapes:
                self.model.call_on_micro_batch = functools.partial(shape_buckets.in_smallest, self.choose_buckets(plan))
            if self.settings.strategy == "tpu":
                rows = self.settings.batch_size // self.settings.accumulation
                self.model.call_in_inference = FixedInference(self.strategy, rows, plan.length).by_row
            return steps.trace(self.model, self.strategy, self._batches(plan), self.settings)

    def choose_buckets(self, plan: TrainingPlan) -> list[shape_buckets.Bucket]:
        """The sizes for which a step of fixed shapes is compiled. A run that resumes gets the same ones."""
        parts = self.strategy.num_replicas_in_sync * self.settings.accumulation
        late_batches = plan.batches(
            plan.steps - 1, feeding.WorkerSlice(multiple=parts)
        )  # by then every loss has joined in
        return shape_buckets.choose(late_batches, parts, plan.length, plan.predictions)

    def _train(self, plan: TrainingPlan) -> None:
        if self.step:
            log.info("Resuming %s after step %d.", self.folder, self.step)
            hardware.report_inexact_resume(self.strategy)
        if self.folder:
            hardware.report(self.strategy, self.model.compute_dtype, self.settings.static_shapes)
        store = self._store if self.cluster.is_chief else None
        if store:
            store.take_over()
        take_steps = self.trace(plan)
        tokens = 0.0
        seconds_before = self.seconds
        is_finished = False
        deferring: contextlib.AbstractContextManager[list[int]] = contextlib.nullcontext([])
        if self.folder:  # with nothing to save, Ctrl-C need not wait
            deferring = signals.deferred()
        metrics = MetricsLog(self.folder, self.step, store.check_owner) if store else MetricsLog(None, self.step)
        with (
            contextlib.closing(metrics),
            console.progress(plan.title, plan.steps, self.step, plan.work) as show_progress,
            deferring as received_signals,
        ):
            while not is_finished:
                started = time.perf_counter()
                with self._naming_faults(plan):
                    logs = take_steps(self._steps_in_next_call(plan), bool(received_signals))
                self.seconds += time.perf_counter() - started
                self.step += round(logs.pop("steps"))
                self._check_finite(logs, plan)

                tokens += logs.pop("tokens")
                must_leave = logs.pop("leaving") > 0
                logs["seconds"] = self.seconds
                logs["tokens_per_second"] = tokens / (self.seconds - seconds_before)
                show_progress(self.step, f"loss {logs['loss']:.3f}  {logs['tokens_per_second']:,.0f} tokens/s")
                is_finished = self._evaluate_and_log(plan, logs, metrics)

                # Workers must all leave at one step, so they go only by what the step has told them all.
                if received_signals and not self.cluster.has_several_workers:
                    must_leave = True
                must_save = is_finished or must_leave or self.step % self.settings.checkpoint_steps == 0
                if must_save and store:
                    metrics.flush()
                    store.save(self.step, self.seconds)
                if must_leave:
                    self.cluster.wait_for_all()
                    log.info("Asked to stop: step %d is saved, and the same command goes on from it.", self.step)
                    signals.leave(received_signals)

    def _steps_in_next_call(self, plan: TrainingPlan) -> int:
        """A call never runs past a step that is logged, saved or scored, or past the last."""
        periods = (self.settings.log_steps, self.settings.checkpoint_steps, plan.eval_steps, plan.steps)
        until_next_event = min(period - self.step % period for period in periods)
        return min(steps.per_call(self.settings, self.strategy), until_next_event)

    def _batches(self, plan: TrainingPlan) -> Iterator[object]:
        @tf.autograph.experimental.do_not_convert  # nothing needs AutoGraph, and it takes seconds to start
        def worker_batches(worker_slice: feeding.WorkerSlice) -> tf.data.Dataset:
            batches = plan.batches(self.step, worker_slice)
            if self.settings.static_shapes:
                return feeding.with_fixed_shapes(batches, plan.length, plan.predictions)
            return batches

        return iter(feeding.distribute(self.strategy, worker_batches, self.settings.accumulation))

    @contextlib.contextmanager
    def _naming_faults(self, plan: TrainingPlan) -> Iterator[None]:
        """Turns TensorFlow's errors about workers, data files and memory into messages."""
        with self.cluster.reporting_lost_workers():
            try:
                yield
            except tf.errors.OpError as error:
                is_about_data = "IteratorGetNext" in error.message
                is_missing = is_about_data and isinstance(error, tf.errors.NotFoundError)
                if is_missing or isinstance(error, tf.errors.DataLossError):
                    step = int(self.model.optimizer.iterations.numpy())
                    raise UserError(
                        f"{plan.damaged(step)} is corrupt or gone (met at step {step + 1}). Earlier checkpoints are "
                        "untouched. Restore it, or run `data` again, which mends it."
                    ) from None
                if faults.is_out_of_memory(error):
                    raise UserError(
                        f"A device ran out of memory at step {self.step + 1}. Earlier checkpoints are untouched. "
                        "Raise --accumulation."
                    ) from None
                if is_about_data and faults.is_passing(error) and not self.cluster.is_about_a_collective(error):
                    raise UserError(
                        f"The data could not be read at step {self.step + 1} ({faults.cause(error)}). The checkpoints "
                        "are untouched, and the same command goes on from them."
                    ) from None
                raise

    def _check_finite(self, logs: dict[str, float], plan: TrainingPlan) -> None:
        if not all(math.isfinite(value) for value in logs.values()):
            raise Diverged(
                f"{self.folder or plan.title}: the loss or its gradient is not finite at step {self.step}. Earlier "
                "checkpoints are untouched. Try a lower --learning_rate, or --precision=float32."
            )

    def _evaluate_and_log(self, plan: TrainingPlan, logs: dict[str, float], metrics: MetricsLog) -> bool:
        """Scores and logs this step if either is due. Returns whether the run is finished."""
        is_last_step = self.step == plan.steps
        scores: dict[str, float] = {}
        if plan.evaluate and (is_last_step or self.step % plan.eval_steps == 0):
            scores = plan.evaluate()

        stops_early = False
        if scores:
            log.info("Step %d: %s", self.step, console.scores_line(scores))
        if scores and self._best:
            self._best.offer(self.step, scores)
            wants_to_stop = self.reason_to_stop() is not None
            stops_early = any(self.cluster.gather(int(wants_to_stop)))

        if scores or is_last_step or self.step % self.settings.log_steps == 0:
            schedule = compat.learning_rate_schedule(self.model.optimizer)
            logs["learning_rate"] = float(schedule(self.step - 1))
            metrics.write(self.step, logs | {f"eval_{name}": value for name, value in scores.items()})
        return stops_early or is_last_step


def train_in_memory(
    model: keras.Model, title: str, batches: feeding.Batches, steps: int, accumulation: int = 1
) -> None:
    """Trains a compiled model on one device, with no folder. It suits a model that only helps."""
    plan = TrainingPlan(title=title, steps=steps, batches=batches, length=0)
    settings = TrainingSettings(output="", accumulation=accumulation, xla=False, steps_per_call=1)
    Loop(model, tf.distribute.get_strategy(), settings, folder=None).run(plan)
