"""One global batch gives one result: on any devices, in any parts, at fixed shapes, and in float16 nearly."""

import importlib
import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.corpus import batches as corpus_batches
from bert_zoo.corpus import records
from bert_zoo.devices import strategy as strategies
from bert_zoo.models import base
from tests import helpers
from tools.distributed import local_workers

JOBS = ["pretrain", "finetune", "sflm"]
WORKER = """
import importlib, json, sys
for package, command, flags in json.loads(sys.argv[1]):
    getattr(importlib.import_module(package), command)(**flags)
import keras, tensorflow as tf
from bert_zoo.layers.dropout import Dropout
from bert_zoo.devices import strategy
workers = strategy._multi_worker(2)
with workers.scope():
    seeds = keras.random.SeedGenerator(0)
print(tf.function(lambda: workers.run(lambda: Dropout(seeds)(tf.ones(64), 0.5)))().numpy().tolist())
"""


def train(job, output, **changes):
    package, command, flags = job
    getattr(importlib.import_module(package), command)(**flags | {"set": helpers.NO_DROPOUT} | changes, output=output)
    return output


def assert_same_run(found, expected, tolerance=1e-4):
    expected = {row["step"]: row for row in helpers.metrics(expected)}
    assert helpers.metrics(found)[-1]["step"] == max(expected)
    for row in helpers.metrics(found):
        names = [name for name in expected[row["step"]] if "loss" in name or name.startswith("accepted")]
        assert {name: row[name] for name in names} == pytest.approx(
            {n: expected[row["step"]][n] for n in names}, abs=tolerance
        )


@pytest.fixture(scope="module")
def alone(jobs, tmp_path_factory):
    root = tmp_path_factory.mktemp("alone")
    found = {name: train(job, root / name) for name, job in jobs.items()}
    assert any(0 < row["accepted"] < 1 for row in helpers.metrics(found["sflm"]))
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("pretrain", {"strategy": "mirrored"}),
        ("pretrain", {"accumulation": 4, "xla": True}),
        ("finetune", {"strategy": "mirrored", "accumulation": 2, "steps_per_call": 4, "log_steps": 3}),
        ("sflm", {"strategy": "mirrored", "accumulation": 2, "calibrate": True}),
    ],
    ids=str,
)
def test_devices_parts_and_xla_change_nothing(jobs, alone, tmp_path, name, changes):
    assert_same_run(train(jobs[name], tmp_path, **changes), alone[name])
    assert helpers.metrics(tmp_path)[-1]["gradient_norm"] == pytest.approx(
        helpers.metrics(alone[name])[-1]["gradient_norm"], rel=1e-3
    )


def test_the_replicas_of_those_runs_have_uneven_counts_of_masks(sample):
    batches = corpus_batches.Stream([records.open_ours(str(sample / "records"))], 8, 0.3, 0, True)(0).take(6)
    assert any(np.ptp(batch["masked_weights"].reshape(2, -1).sum(1)) for batch in batches.as_numpy_iterator())


def on_two_workers(runs, tmp_path):
    """Returns a dropout mask from each."""
    line = [sys.executable, "-c", WORKER, json.dumps(runs, default=str)]
    with (tmp_path / "log").open("w") as log:
        workers = local_workers.start(2, line, stdout=subprocess.PIPE, stderr=log)
    try:
        masks = [worker.communicate(timeout=1200)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], (tmp_path / "log").read_text()
    return masks


@pytest.mark.slow
def test_two_workers_train_as_one_device_and_draw_different_dropout(jobs, alone, tmp_path):
    more = {"pretrain": {"accumulation": 2, "steps_per_call": 2, "log_steps": 2}, "finetune": {"xla": True}}
    runs = [
        (package, command, flags | {"set": helpers.NO_DROPOUT, "output": tmp_path / name} | more.get(name, {}))
        for name, (package, command, flags) in jobs.items()
    ]
    package, command, flags = jobs["finetune"]
    runs.append((package, command, flags | {"steps": 20, "output": tmp_path / "with_twin"}))
    masks = on_two_workers(runs, tmp_path)
    assert masks[0] != masks[1]
    assert json.loads((tmp_path / "with_twin/zoo.json").read_text())["temperature"] > 0
    for name in JOBS:
        assert_same_run(tmp_path / name, alone[name])
        assert len(list(tmp_path.glob(f"{name}/tensorboard/*"))) == 1  # only the chief writes


@pytest.mark.exhaustive
@pytest.mark.parametrize("strategy", ["one_device", "mirrored", "multi_worker"])
def test_every_combination(jobs, alone, tmp_path, strategy):
    tolerances, runs = {"float32": 1e-4, "float16": 0.02, "bfloat16": 0.1}, []
    for precision, parts, xla in itertools.product(tolerances, (1, 2), (False, True)):
        changes = {"strategy": strategy, "precision": precision, "accumulation": parts, "xla": xla}
        runs.append(jobs["pretrain"][2] | changes | {"set": helpers.NO_DROPOUT, "output": tmp_path / str(len(runs))})
        if strategy != "multi_worker":
            bert_zoo.pretrain(**runs[-1])
    if strategy == "multi_worker":
        on_two_workers([("bert_zoo", "pretrain", flags) for flags in runs], tmp_path)
    for flags in runs:
        assert_same_run(flags["output"], alone["pretrain"], tolerances[flags["precision"]])


@pytest.mark.slow
def test_float16_skips_a_step_that_overflows_and_then_follows_float32(jobs, alone, tmp_path, monkeypatch):
    changes = {"precision": "float16", "strategy": "mirrored", "accumulation": 2}
    assert_same_run(train(jobs["pretrain"], tmp_path / "calm", **changes), alone["pretrain"], 0.02)
    monkeypatch.setattr(base, "_FIRST_SCALE", 2.0**40)
    overflowing = train(jobs["pretrain"], tmp_path / "overflowing", precision="float16", steps=3)
    assert [row["loss_scale"] for row in helpers.metrics(overflowing)] == [2**40, 2**39, 2**38]
    helpers.assert_same_weights(overflowing, jobs["pretrain"][2]["model"])
    saved = tf.train.load_checkpoint(str(overflowing / "checkpoints" / "ckpt-3"))
    assert not any(saved.get_tensor(name).any() for name in saved.get_variable_to_shape_map() if "adam_" in name)


@pytest.mark.slow
def test_a_tpu_is_set_up_and_fed_fixed_shapes(jobs, alone, cli, tmp_path, monkeypatch):
    """Two CPUs stand in for its cores."""
    calls = []
    monkeypatch.setattr(strategies, "_tpu", strategies._tpu.__wrapped__)
    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", lambda *where: where)
    monkeypatch.setattr(tf.config, "experimental_connect_to_cluster", lambda resolver, **_: calls.append(resolver))
    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", calls.append)
    monkeypatch.setattr(tf.distribute, "TPUStrategy", lambda _: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
    with helpers.watching_steps(monkeypatch) as traced:
        train(jobs["finetune"], tmp_path / "run", strategy="tpu", tpu="mine", tpu_zone="z", gcp_project="p")
    assert calls == [("mine", "z", "p")] * 2
    assert {tuple(batch["token_ids"].shape) for batch, _ in traced} == {(4, 32)}  # 7 rows and a filler
    assert_same_run(tmp_path / "run", alone["finetune"])

    def absent(_):
        raise tf.errors.NotFoundError(None, None, "no TPU here")

    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", absent)
    cli("finetune", **jobs["finetune"][2], strategy="tpu", output=tmp_path / "x").refused(
        "no TPU here", "tensorflow-tpu"
    )


@pytest.mark.slow
def test_every_path_can_be_one_of_gfile(sample, pool, cli, sflm, tmp_path):
    """TensorFlow's file system in memory stands in for a bucket."""
    root = f"ram://{tmp_path.name}"
    tf.io.gfile.makedirs(root)
    for name in ("corpus.txt", "vocab.txt", "train.csv", "pool.txt"):
        with tf.io.gfile.GFile(f"{root}/{name}", "wb") as file:
            file.write((sample / name).read_bytes())
    bert_zoo.data(input=f"{root}/corp*.txt", vocab=f"{root}/vocab.txt", max_length=16, output=f"{root}/records")
    flags = {"data": f"{root}/records", "encoder": "origin", "set": helpers.ONE_BLOCK, "output": f"{root}/runs/base"}
    assert cli("pretrain", **flags, steps=3, checkpoint_steps=1).status == 0
    assert "after step 3" in cli("pretrain", **flags, steps=4).err
    assert len(tf.io.gfile.glob(f"{root}/runs/base/checkpoints/*.index")) == 2
    cli("pretrain", **flags, seed=1).refused(f"{root}/runs/base", "other settings")
    few = {"train": f"{root}/train.csv", "template": "{text} {mask}", "label_words": "fruit:fig,动物:cat", "steps": 0}
    assert sflm("train", model=flags["output"], **few, output=f"{root}/few").status == 0
    assert (
        cli("predict", model=f"{root}/few", input=f"{root}/pool.txt", output=f"{root}/out.jsonl").out
        == f"{root}/out.jsonl\n"
    )
    answers = helpers.json_lines(tf.io.gfile.GFile(f"{root}/out.jsonl").read())
    assert answers == bert_zoo.predict(model=f"{root}/few", input=pool)
    for number in (1, 2):
        export = bert_zoo.export(model=f"{root}/few", output=f"{root}/serving", signatures="text")
        assert str(export) == f"{root}/serving/{number}"
    served = tf.saved_model.load(str(export)).signatures["serving_default"](
        text=tf.constant(pool.read_text().split("\n")[:1])
    )
    assert served["label"][0].numpy().decode() == answers[0]["label"]
    assert bert_zoo.load(bert_zoo.convert(model=f"{root}/few", to="tf1", output=f"{root}/tf1")).labels == [
        "fruit",
        "动物",
    ]
    cli("embed", model=f"{root}/few", input=f"{root}/nothing.txt").refused(f"{root}/nothing.txt", "no such file")
