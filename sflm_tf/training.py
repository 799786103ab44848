"""`train`, and `prepare` for those who drive Keras's `fit` themselves."""

import dataclasses

import keras
import tensorflow as tf

from bert_zoo.devices import strategy as strategies
from bert_zoo.errors import UserError
from bert_zoo.model import Model
from bert_zoo.store import model_folder
from bert_zoo.training import run as training_run
from bert_zoo.training.dev_rows import DevRules
from bert_zoo.training.optimizer import Schedule
from sflm_tf import data as run_data
from sflm_tf import learning_rate
from sflm_tf.job import Job
from sflm_tf.methods import auto, combined, embedding, pet
from sflm_tf.self_training.model import ADAM
from sflm_tf.settings import TrainSettings
from sflm_tf.start import RunStart, open_start


def run(settings: TrainSettings) -> Model:
    strategy = strategies.create(settings)
    data = run_data.read(settings)
    settings = auto.settle(settings, data)
    pet.check_has_classes(settings, data)
    train_on(settings, data, strategy)
    training_run.free_memory()
    return Model(settings.output)


def train_on(settings: TrainSettings, data: run_data.Data, strategy: tf.distribute.Strategy) -> None:
    """Trains by any method on rows that have been read, and writes the model to `settings.output`."""
    start = open_start(settings, data)
    data = _with_checked_dev(data, start)
    settings = learning_rate.settle(settings, len(data.labels), start.start.card.encoder.num_hidden_layers)
    if pet.has_rounds(settings):
        pet.train(settings, data, start, strategy)
    elif settings.method == "embedding":
        embedding.train(settings, data, start, strategy)
    elif settings.method == "combined":
        combined.train(settings, data, start, strategy)
    else:
        Job(settings, data, start, strategy).train(calibrate=True)


def _with_checked_dev(data: run_data.Data, start: RunStart) -> run_data.Data:
    """Leaves out the dev rows that are training rows too, and finds whether the rest are enough to choose anything.

    A task's split is the paper's, and is used as the paper does.
    """
    if data.task or data.train is None:
        return data
    rules = DevRules(start.start.card.tokenizer, start.follows_tokens)
    dev = rules.unseen(data.dev, data.train)
    return dataclasses.replace(data, dev=dev, dev_chooses=rules.can_choose(dev))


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

    def __init__(self, job: Job) -> None:
        self._job = job
        self.steps: int = job.steps
        self.batches: tf.data.Dataset = job.batches(0).prefetch(2)
        self.model: keras.Model = job.model
        self.model.compile(ADAM(Schedule(job.settings.learning_rate, 0, job.steps)))

    def save(self) -> Model:
        """Writes the model folder at `output`, and returns the model. It may be called again after more training."""
        job = self._job
        job.check_pseudo_labels()
        steps_taken = int(self.model.optimizer.iterations.numpy())
        card = job.cross_validated() if job.settings.calibrate else job.card
        card = dataclasses.replace(card, settings=dataclasses.asdict(job.settings) | {"steps": steps_taken})
        with job.output.held():
            job.output.start(model_folder.file_names(card))
            model_folder.write(job.output.path, card, self.model)
        job.output = dataclasses.replace(job.output, resuming=True, was_empty=False)  # the folder is now this run's
        return Model(job.settings.output)


def prepare(settings: TrainSettings) -> Prepared:
    if settings.method in pet.GROWTH or settings.steps == 0:
        raise UserError("prepare sets up one model to train, so it cannot do PET's rounds or zero-shot. Use train.")
    if settings.method in ("embedding", "combined"):
        raise UserError(f"prepare sets up one model for Keras's fit, which method={settings.method} is not. Use train.")
    if settings.strategy not in ("auto", "one_device") or settings.devices not in (None, 1):
        raise UserError("Keras's fit is supported on one device. Use train for more.")
    if settings.xla or settings.accumulation not in (None, 1) or settings.steps_per_call:
        raise UserError("xla, accumulation and steps_per_call belong to the loop of train, not to Keras's fit.")
    data = run_data.read(settings)
    settings = auto.settle(settings, data, must_be_one_prompt=True)
    settings = dataclasses.replace(settings, xla=False, accumulation=1)  # even on a GPU, and with long rows
    start = open_start(settings, data)
    settings = learning_rate.settle(settings, len(data.labels), start.start.card.encoder.num_hidden_layers)
    job = Job(settings, data, start, tf.distribute.get_strategy())
    if job.output.resuming:
        raise UserError(f"{settings.output}: it holds a run already. Choose another output, or pass overwrite=True.")
    return Prepared(job)
