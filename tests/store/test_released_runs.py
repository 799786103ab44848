"""Runs and `.keras` files as the releases 918eba0 and b7b678a left them."""

import dataclasses
import json
import pydoc
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import bert_zoo.encoders.backbone
from bert_zoo.runs import record
from bert_zoo.settings import commands, defaults
from bert_zoo.settings.resumable import Default
from sflm_tf import defaults as few_shot_defaults
from sflm_tf import settings as few_shot_settings
from sflm_tf.linear_head import contrastive
from tests import helpers
from tests.sflm import user_inputs

STORED = helpers.ROOT / "tests" / "store"
FINETUNE = {"function": "bert_zoo.finetune", "flags": {"model": "start", "train": "many.csv"}}
FEW_SHOT = {"model": "start", "train": "few.csv"}
RUNS = {
    ("version_4", "finetune"): FINETUNE,
    ("version_4", "sflm"): {"function": "sflm_tf.train", "flags": FEW_SHOT | {"unlabeled": "pool.txt"}},
    ("version_8", "finetune"): FINETUNE,
    ("version_8", "sflm"): {"function": "sflm_tf.train", "flags": FEW_SHOT | {"dev": "many.csv"}},
    **{
        (version, name): run
        for version in ("version_9", "version_10")
        for name, run in json.loads((STORED / version / "runs.json").read_text()).items()
    },
}
OTHER_VALUES = {
    "seed": 7,
    "batch_size": 3,
    "mu": 2,
    "train_layers": 1,
    "mask_rate": 0.3,
    "supervised_share": 0.5,
    "self_training_weight": 0.9,
    "short_seq_prob": 0.5,
    "dev_rules": defaults.DevRules(fraction=0.3, fewest_to_split=4, fewest_to_choose=1000),
}
OTHER_RULES = {
    defaults: {
        "max_length": 8,
        "accumulation": 2,
        "finetuning_epochs": 1.0,
        "finetuning_rate": 0.3,
        "pretraining_rate": 0.3,
        "warmup_steps": 1,
        "precision": "bfloat16",
        "rate_factors": (3.0,),
    },
    few_shot_defaults: {"method": "ft", "one_prompt": "ft", "learning_rate": 0.3, "steps": 2, "contrastive_steps": 1},
}


def change_the_defaults(monkeypatch, rules):
    for module in (commands, few_shot_settings):
        for settings in filter(dataclasses.is_dataclass, vars(module).values()):
            usual = settings.__init__.__kwdefaults__ or {}
            for name in usual.keys() & OTHER_VALUES.keys():
                if usual[name] is not None:
                    monkeypatch.setitem(usual, name, OTHER_VALUES[name])
    for module, values in OTHER_RULES.items():
        for name in values.keys() & rules:
            monkeypatch.setattr(module, name, lambda *_, value=values[name], **__: Default(value))


def call(run, output):
    return pydoc.locate(run["function"])(
        **run["flags"], **{"output_dir" if ".run_" in run["function"] else "output": output}
    )


def google_tensors(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map() if name.startswith("bert/")}


def assert_same_tensors(resumed, unbroken):
    assert resumed.keys() == unbroken.keys()
    for name in unbroken:
        if not name.endswith("key/bias"):  # its true gradient is 0, so Adam follows each CPU's rounding there
            np.testing.assert_allclose(resumed[name], unbroken[name], rtol=0, atol=1e-5, err_msg=name)


def scores(file):
    return [run.get("score") or run["scores"]["dev"]["accuracy"] for run in json.loads(file.read_text())["runs"]]


def resume_under_other_defaults(version, name, tmp_path, monkeypatch, caplog):
    """Gives the outputs of the resumed run and of the release's unbroken one."""
    user_inputs.copy_of_stored(version, tmp_path, monkeypatch)
    caplog.set_level("INFO", "bert_zoo")
    rules = {rule for values in OTHER_RULES.values() for rule in values}
    # The last round of PET has not begun, and the run around the rounds had stored no precision.
    change_the_defaults(monkeypatch, rules - {"precision"} if name == "pet" else rules)
    call(RUNS[version, name], name)
    assert "Resuming" in caplog.text
    return Path(name), Path(f"{name}_finished")


@pytest.mark.slow
def test_a_long_stopped_run_has_the_dev_losses_of_the_unbroken_one(tmp_path, monkeypatch, caplog):
    """Over its 262 steps, one CPU's rounding moves the weights up to 0.03 from another's, but the losses under 1e-5."""
    outputs = resume_under_other_defaults("version_9", "learned_vocabulary", tmp_path, monkeypatch, caplog)
    resumed, unbroken = ({line["step"]: line["eval_loss"] for line in helpers.metrics(output)} for output in outputs)
    assert resumed == pytest.approx(unbroken, abs=1e-4)
    assert (outputs[0] / "vocab.txt").read_text() == (outputs[1] / "vocab.txt").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "name"), [key for key in RUNS if key[1] not in ("embedding", "split", "learned_vocabulary")]
)
def test_a_stopped_run_ends_as_the_unbroken_one_whatever_the_defaults_are(version, name, tmp_path, monkeypatch, caplog):
    resumed, unbroken = resume_under_other_defaults(version, name, tmp_path, monkeypatch, caplog)
    models = [path.parent.relative_to(unbroken) for path in unbroken.glob("**/model.safetensors")]
    for model in models:
        assert_same_tensors(helpers.weights(resumed / model), helpers.weights(unbroken / model))
    summaries = [*unbroken.glob("benchmark.json"), *unbroken.glob("results.json")]
    for summary in summaries:
        assert scores(resumed / summary.name) == pytest.approx(scores(summary))
    checkpoints = [path.with_suffix("").name for path in unbroken.glob("model.ckpt-*.index")]
    for checkpoint in checkpoints:
        assert_same_tensors(*(google_tensors(folder / checkpoint) for folder in (resumed, unbroken)))
    shards = list(unbroken.glob("train-*.tfrecord"))
    assert [shard.read_bytes() for shard in shards] == [(resumed / shard.name).read_bytes() for shard in shards]
    if unbroken.is_file():
        rows, expected = (user_inputs.read_rows(path.rename(f"{path}.csv")) for path in (resumed, unbroken))
        assert [float(row.pop("score")) for row in rows] == pytest.approx(
            [float(row.pop("score")) for row in expected], abs=1e-4
        )
        assert rows == expected
    else:
        assert models or summaries or checkpoints or shards


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for version, name in RUNS if version == "version_9" and name != "relabel"])
def test_a_finished_run_has_nothing_left_to_train(name, tmp_path, monkeypatch, caplog):
    user_inputs.copy_of_stored("version_9", tmp_path, monkeypatch)
    caplog.set_level("INFO", "bert_zoo")
    output = Path(f"{name}_finished")
    before = {path: path.read_bytes() for path in output.rglob("*.safetensors")}
    call(RUNS["version_9", name], output)
    assert "Computing on" not in caplog.text
    assert {path: path.read_bytes() for path in output.rglob("*.safetensors")} == before


@pytest.mark.slow
def test_tuning_as_for_many_classes_repeats_the_releases_weights(tmp_path, monkeypatch):
    """The release tuned its two classes in the same way as many."""
    monkeypatch.setattr(few_shot_defaults, "FEW_CLASSES", 1)
    monkeypatch.setattr(contrastive, "FEW_CLASSES", 1)
    monkeypatch.setattr(contrastive, "_FEWEST_ROWS_IN_A_BATCH", 0)
    user_inputs.copy_of_stored("version_9", tmp_path, monkeypatch)
    call(RUNS["version_9", "embedding"], "embedding")
    resumed, unbroken = helpers.weights("embedding"), helpers.weights("embedding_finished")
    for name in filter(lambda name: name.startswith("encoder/") and not name.endswith("key/bias"), unbroken):
        np.testing.assert_allclose(resumed[name], unbroken[name], rtol=0, atol=1e-5, err_msg=name)


@pytest.mark.slow
def test_a_model_that_fills_blanks_in_one_segment_goes_on_doing_so(tmp_path, monkeypatch):
    user_inputs.copy_of_stored("version_10", tmp_path, monkeypatch)
    task = {"task": "clue/chid", "data_dir": "chid"}
    stored_loss = json.loads(Path("blanks_finished/dev_scores.json").read_text())["loss"]
    trained_on = bert_zoo.finetune(model="blanks_finished", **task, steps=1, learning_rate=1e-9, output="further")
    for model in (bert_zoo.load("blanks_finished"), trained_on):
        assert model.evaluate(**task)["loss"] == pytest.approx(stored_loss, abs=1e-6)


def test_every_stored_run_file_is_read():
    paths = list(STORED.rglob("run.json"))
    assert len(paths) >= 50
    for path in paths:
        command = json.loads(path.read_text())["command"]
        assert record.read(path.parent, command).command == command


def test_a_folder_with_no_ledger_is_not_cleared(tmp_path, cli):
    output = shutil.copytree(STORED / "version_1/records", tmp_path / "records")
    before = helpers.contents(output)
    flags = {"input": STORED / "version_1/corpus.txt", "vocab": STORED / "version_1/vocab.txt", "overwrite": True}
    cli("data", **flags, output=output).refused("Move it away")
    assert helpers.contents(output) == before


@pytest.mark.parametrize("name", ["backbone.keras", "own_model.keras"])
def test_a_keras_file_gives_the_outputs_that_it_gave(name):
    expected = json.loads((STORED / "version_4/keras_outputs.json").read_text())
    inputs = {key: np.array(values, np.int32) for key, values in expected["inputs"].items()}
    outputs = keras.saving.load_model(STORED / "version_4" / name)(inputs)
    if name == "backbone.keras":
        outputs = outputs["pooled_output"]
    np.testing.assert_allclose(outputs, expected[name], atol=1e-5)
