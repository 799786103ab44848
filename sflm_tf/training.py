"""`train`, and `prepare` for those who drive Keras's `fit` themselves."""

import dataclasses

import keras
import tensorflow as tf

from bert_zoo.devices import feeding
from bert_zoo.devices import strategy as strategies
from bert_zoo.errors import UserError
from bert_zoo.model import Model
from bert_zoo.runs import output_folder, record
from bert_zoo.store import model_folder
from bert_zoo.training import run as training_run
from bert_zoo.training.dev_rows import DevSplitter
from bert_zoo.training.optimizer import Schedule
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import job, reading
from sflm_tf.data import Data
from sflm_tf.job import Job
from sflm_tf.methods import auto, registry
from sflm_tf.methods.base import OneJob
from sflm_tf.self_training.model import ADAM
from sflm_tf.settings import TrainSettings


def run(settings: TrainSettings) -> Model:
    strategy = strategies.create(settings)
    settings = record.resume(settings, job.COMMAND)
    data = reading.read(settings)
    train_on(auto.resolve(settings, data), data, strategy)
    training_run.free_memory()
    return Model(settings.output)


def train_on(settings: TrainSettings, data: Data, strategy: tf.distribute.Strategy) -> None:
    """Trains by `settings.method` on rows that have been read, and writes the model to `settings.output`."""
    method = registry.of(settings)
    method.check(settings, data)
    settings, start = method.start(auto.with_best_model(settings, data), data)
    settings = method.resolve(settings, data, start, strategy)
    method.train(settings, _with_checked_dev(settings, data, start), start, strategy)


def _with_checked_dev(settings: TrainSettings, data: Data, start: StartingPoint) -> Data:
    """Leaves out the dev rows that are training rows too, and finds whether the rest are enough to choose anything.

    A task's split is the paper's, and is used as the paper does.
    """
    if data.task or data.train is None:
        return data
    splitter = DevSplitter(start.card.tokenizer, settings.dev_rules)
    dev = splitter.unseen(data.dev, data.train)
    return dataclasses.replace(data, dev=dev, dev_chooses=splitter.can_choose(dev))


class Prepared:
    """A few-shot run that is ready for Keras's `fit`. `sflm_tf.prepare` makes one.

    This trains as `sflm_tf.train` does with no dev rows:

        prepared.model.fit(prepared.batches, steps_per_epoch=prepared.steps)
        model = prepared.save()

    Attributes:
        model: The compiled Keras model.
        batches: Its endless training batches.
        steps: How many steps the learning rate takes to fall to 0.
    """

    temporary_folder: object = None  # as for `Model`

    def __init__(self, built: Job, output: output_folder.Output) -> None:
        self._job, self._output = built, output
        self.steps: int = built.steps
        self.batches: tf.data.Dataset = feeding.prefetched(built.batches(0), 2, tf.distribute.get_strategy())
        self.model: keras.Model = built.model
        self.model.compile(ADAM(Schedule(built.settings.learning_rate, 0, built.steps)))

    def save(self) -> Model:
        """Writes the model folder at `output`, and returns the model. It may be called again after more training."""
        built, output = self._job, self._output
        built.check_pseudo_labels()
        steps_taken = int(self.model.optimizer.iterations.numpy())
        card = built.cross_validated() if built.settings.calibrate else built.card
        card = dataclasses.replace(card, settings=built.settings.as_json() | {"steps": steps_taken})
        with output.held():
            output.start(model_folder.file_names(card))
            model_folder.write(output.path, card, self.model)
        self._output = dataclasses.replace(output, resuming=True, was_empty=False)  # the folder is now this run's
        saved = Model(built.settings.output)
        saved.temporary_folder = self.temporary_folder
        return saved


def prepare(settings: TrainSettings) -> Prepared:
    if not getattr(registry.of(settings), "is_only_a_job", False):
        raise UserError(f"prepare sets up one model for Keras's fit, which method={settings.method} is not. Use train.")
    if settings.steps == 0:
        raise UserError("prepare sets up one model to train, so it cannot do zero-shot. Use train.")
    if settings.strategy not in ("auto", "one_device") or settings.devices not in (None, 1):
        raise UserError("Keras's fit is supported on one device. Use train for more.")
    if settings.xla or settings.accumulation not in (None, 1) or settings.steps_per_call:
        raise UserError("xla, accumulation and steps_per_call belong to the loop of train, not to Keras's fit.")
    data, strategy = reading.read(settings), tf.distribute.get_strategy()
    settings = auto.resolve(settings, data, must_be_one_prompt=True)
    method = registry.of(settings)
    assert isinstance(method, OneJob)
    settings, start = method.start(dataclasses.replace(settings, xla=False, accumulation=1), data)  # even on a GPU
    settings = method.resolve(settings, data, start, strategy)
    output = job.claim(settings, data, start)
    if output.resuming:
        raise UserError(f"{settings.output}: it holds a run already. Choose another output, or pass overwrite=True.")
    return Prepared(method.job_class(settings, data, start, strategy), output)
