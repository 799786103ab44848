"""What keeps an accelerator from waiting for its host. Two CPUs stand in for two GPUs, or for a TPU's cores."""

import importlib
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.devices import feeding, hardware
from bert_zoo.devices import strategy as strategies
from bert_zoo.devices.fixed_inference import FixedInference
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.layers import compat
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.training import steps
from tests import helpers

OTHER_HEADS = ["sflm", "tagging", "cmrc2018", "c3"]
# A sum over replicas that fails spoils all later ones, so this has a process of its own.
ON_TWO_GPUS = """
import json, sys
import tensorflow as tf
from tensorflow.python.distribute import mirrored_run, mirrored_strategy
import bert_zoo
from bert_zoo.layers import compat
from bert_zoo.models.base import HeadedModel
from bert_zoo.devices import hardware, strategy

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
two_gpus = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
for launcher in two_gpus.extended._collective_ops._launchers:  # CPUs get a ring, and GPUs the default
    launcher._options = tf.distribute.experimental.CommunicationOptions()
hardware.device_type = lambda _: "GPU"
mirrored_run._is_gpu_device = mirrored_strategy._is_gpu_device = lambda _: True
strategy.create = lambda _: two_gpus
train_step = HeadedModel.train_step

def watched(self, batch):
    logs = train_step(self, batch)
    if compat.under_xla():
        print(json.dumps([op.type for op in tf.compat.v1.get_default_graph().get_operations()]))
    return logs

HeadedModel.train_step = watched
bert_zoo.pretrain(**json.loads(sys.argv[1]), precision="float32")
"""


def test_an_accelerator_takes_many_steps_in_a_call(monkeypatch):
    strategy = tf.distribute.get_strategy()
    assert steps.per_call(TrainingSettings(output="run"), strategy) == 1
    monkeypatch.setattr(hardware, "device_type", lambda _: "GPU")
    assert steps.per_call(TrainingSettings(output="run"), strategy) == 100
    assert steps.per_call(TrainingSettings(output="run", steps_per_call=7), strategy) == 7


@pytest.mark.slow
def test_a_call_of_many_steps_names_the_one_that_diverged(jobs, tmp_path):
    flags = jobs["pretrain"][2] | {"learning_rate": 1e30, "warmup_steps": 0, "log_steps": 6}
    with pytest.raises(UserError, match="not finite at step 2"):
        bert_zoo.pretrain(**flags, steps_per_call=6, output=tmp_path)
    assert not list(tmp_path.glob("checkpoints/*.index"))


@pytest.mark.slow
def test_on_gpus_xla_gets_dropout_the_sum_over_replicas_and_the_optimizer(jobs, tmp_path):
    """TensorFlow translates the whole step for XLA, and only then finds that CPUs cannot run the sum."""
    flags = json.dumps(jobs["pretrain"][2] | {"output": tmp_path}, default=str)
    line = [sys.executable, "-c", ON_TWO_GPUS, flags]
    done = subprocess.run(line, capture_output=True, text=True, check=False, timeout=600)
    assert "Collectives are not yet implemented for CPU" in done.stderr, done.stderr[-3000:]
    first_replica, second_replica = helpers.json_lines(done.stdout)
    for ops in (first_replica, second_replica):
        assert {"StatelessRandomUniformFullIntV2", "CollectiveReduceV2", "ResourceApplyAdam"} <= set(ops)


@pytest.mark.parametrize("row_count", [1, 4, 9])
def test_fixed_inference_gives_every_row_its_own_result(row_count):
    shapes = set()

    def doubled(view):
        shapes.add(tuple(view["token_ids"].shape))
        return 2 * tf.cast(view["token_ids"], tf.float32)

    on_cores = FixedInference(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), rows=4, length=5)
    any_shape = [{"token_ids": tf.TensorSpec([None, None], tf.int32)}]
    by_row = tf.function(lambda view: on_cores.by_row(doubled, view), input_signature=any_shape, autograph=False)
    token_ids = np.arange(3 * row_count, dtype=np.int32).reshape(row_count, 3)
    np.testing.assert_array_equal(by_row({"token_ids": token_ids}), np.pad(2 * token_ids, [(0, 0), (0, 2)]))
    assert shapes == {(2, 5)}


def dev_flags(name, jobs, sample, folder):
    """The package, the command and the flags of a short run that is scored on dev rows."""
    if name == "pretrain":
        return jobs[name]
    if name in jobs:
        package, command, flags = jobs[name]
        more = {"demonstrations": True} if name == "sflm" else {}
        return package, command, flags | more | {"dev": sample / "dev.csv"}
    flags = {"model": jobs["finetune"][2]["model"], "batch_size": 4, "max_length": 32}
    if name == "tagging":
        conll = helpers.write_conll(folder / "tagged.conll")
        return "bert_zoo", "finetune", flags | {"train": conll, "dev": conll, "tagging": True}
    helpers.write_reading_tasks(folder)
    return "bert_zoo", "finetune", flags | {"task": f"clue/{name}", "data_dir": folder / name}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pretrain", "finetune", *map(helpers.exhaustive, OTHER_HEADS)])
def test_a_tpu_scores_on_its_cores_as_one_device_does(jobs, sample, tmp_path, monkeypatch, name):
    package, command, flags = dev_flags(name, jobs, sample, tmp_path)
    train = getattr(importlib.import_module(package), command)
    flags = flags | {"set": helpers.NO_DROPOUT, "steps": 2}
    train(**flags, output=tmp_path / "alone")

    cores = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice())
    run_on_cores = cores.run
    monkeypatch.setattr(cores, "run", lambda work, arguments: run_on_cores(compiled_unless_step(work), arguments))
    monkeypatch.setattr(strategies, "_tpu", lambda *_: cores)
    dropout, scored_under_xla = Backbone.dropout, []

    def watched(self, training):
        if not training and not compat.tape_is_recording():
            scored_under_xla.append(compat.under_xla())
        return dropout(self, training)

    monkeypatch.setattr(Backbone, "dropout", watched)
    train(**flags, strategy="tpu", output=tmp_path / "tpu")

    assert scored_under_xla[-1]
    expected, found = (helpers.metrics(tmp_path / run)[-1] for run in ("alone", "tpu"))
    scores = {key: value for key, value in expected.items() if key.startswith("eval_")}
    assert scores
    assert {key: found[key] for key in scores} == pytest.approx(scores, abs=1e-4)


def compiled_unless_step(work):
    """A TPU compiles all that it runs. CPUs cannot do that to the training step, which sums over them."""
    if getattr(work, "__name__", "") == "on_replica":
        return work
    return lambda rows: tf.function(lambda rows: work(rows), jit_compile=True, autograph=False)(rows)


@pytest.mark.parametrize(("device", "is_tuned"), [("CPU", False), ("GPU", True)])
def test_only_an_accelerators_batches_have_the_tuner_that_can_delay_the_end_of_a_run(device, is_tuned, monkeypatch):
    monkeypatch.setattr(hardware, "device_type", lambda _: device)
    batches = feeding.distribute(tf.distribute.get_strategy(), lambda _: tf.data.Dataset.range(3), micro_batches=1)
    assert batches.options().autotune.enabled is is_tuned
    assert list(batches.as_numpy_iterator()) == [0, 1, 2]
