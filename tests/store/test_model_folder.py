import json
import re
import shutil

import numpy as np
import pytest
import safetensors.numpy

import bert_zoo
from bert_zoo.corpus import records
from bert_zoo.corpus.batches import Stream
from bert_zoo.store import load_report
from tests import helpers

STORED = helpers.ROOT / "tests" / "store" / "version_1"
LATER = STORED.with_name("version_2")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def copy(classifier, tmp_path):
    return shutil.copytree(classifier, tmp_path / "copy")


def drop_tensor(folder, name):
    tensors = helpers.weights(folder)
    del tensors[name]
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize("name", EXPECTED)
def test_stored_models_of_version_1_still_open(name):
    (answer,) = bert_zoo.load(STORED / name).predict(["the cat is a fig"], ["plums"])
    assert answer["probabilities"] == pytest.approx(EXPECTED[name], abs=1e-5)


def test_stored_data_and_a_stored_run_of_version_1_still_resume(tmp_path, cli):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    result = cli("pretrain", config=STORED / "run.yaml", data=STORED / "records", steps=3, output=run)
    assert "after step 2" in result.err
    assert [row["step"] for row in helpers.metrics(run)] == [2, 3]


def test_stored_results_of_version_1_can_be_added_to(tmp_path, monkeypatch, sflm):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    (earlier,) = json.loads((STORED / "experiment" / "results.json").read_text())["runs"]
    assert sflm("experiment", config="experiment.yaml", seeds="1,2", output="experiment").status == 0
    first, second = json.loads((tmp_path / "stored" / "experiment" / "results.json").read_text())["runs"]
    assert (first, second["seed"]) == (earlier, 2)


def test_a_model_needs_only_its_three_files(copy, classifier):
    shutil.rmtree(copy / "checkpoints")
    for name in ("run.json", "metrics.jsonl"):
        (copy / name).unlink()
    assert bert_zoo.load(copy).predict(["cat"]) == bert_zoo.load(classifier).predict(["cat"])


@pytest.mark.parametrize("name", ["encoder/block_1/expand/kernel", "encoder/pooler/bias", "classifier/kernel"])
def test_a_missing_tensor_is_an_error(copy, name):
    drop_tensor(copy, name)
    with pytest.raises(bert_zoo.UserError, match=f"'{name}' is missing"):
        bert_zoo.load(copy)


def test_a_missing_tensor_is_an_error_for_a_variant_too(copy, sample, cli, tmp_path):
    drop_tensor(copy, "encoder/block_0/expand/kernel")
    result = cli("finetune", model=copy, encoder="rnn", train=sample / "train.csv", output=tmp_path / "out")
    result.refused("encoder/block_0/expand/kernel")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("zoo.json", lambda data: data.replace(b'"format_version": 3', b'"format_version": 99'), "Upgrade"),
        ("zoo.json", lambda data: data.replace(b'"labels"', b'"label"'), "damaged"),
        ("zoo.json", lambda data: data.replace(b'"variant": "origin"', b'"variant": "os"'), "unknown variant"),
        ("zoo.json", lambda data: data.replace(b'"family": "bert"', b'"family": "bart"'), "no family 'bart'"),
        ("zoo.json", lambda data: data.replace(b'"hidden_size": 16', b'"hidden_size": 8192'), "file has only"),
        ("zoo.json", lambda data: data.replace(b'"hidden_size": 16', b'"hidden_size": 1e12'), "hidden_size"),
        ("zoo.json", lambda data: data.replace(b'"max_length": ', b'"max_length": 999999999', 1), "max_length"),
        ("zoo.json", lambda data: data.replace(b'"kind": "text"', b'"kind": "text", "index": 99999'), "template"),
        ("zoo.json", lambda data: b"[" * 100_000, "zoo.json"),
        ("zoo.json", lambda data: data[:50], "not valid JSON"),
        ("model.safetensors", lambda data: data[:-9], "cut short"),
        ("vocab.txt", lambda data: data.replace(b"cat\ndog", b"dog\ncat"), "vocabulary has changed"),
    ],
)
def test_damage_is_named(copy, name, damage, message):
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(bert_zoo.UserError, match=message):
        bert_zoo.load(copy)


def test_opening_a_model_logs_one_calm_line(pretrained, classifier, sample, cli):
    for command, model, parts in (
        ("embed", pretrained, "the encoder"),
        ("predict", classifier, "the encoder and the classifier"),
    ):
        (line,) = (
            line for line in cli(command, model=model, input=sample / "dev.csv").err.splitlines() if "loaded" in line
        )
        assert re.fullmatch(rf".*: loaded {parts} \(\d+ tensors\)\.", line)


def test_many_fresh_tensors_make_a_short_line():
    fresh = [f"encoder/block_{index}/{name}" for index in range(1, 24) for name in ("expand/kernel", "expand/bias")]
    loaded = ["encoder/embeddings/words", "encoder/block_1/contract/bias"]
    assert load_report.describe("m", loaded, [*fresh, "classifier/bias"], ["masked_lm/bias", "next_sentence/bias"]) == (
        "m: loaded the encoder (2 tensors). Starting fresh: parts of block 1, blocks 2 to 23 and the classifier. "
        "Not needed here: the masked-LM head and the next-sentence head."
    )


def test_a_variant_starts_from_the_first_layers_at_the_models_widths(pretrained, sample, cli, tmp_path):
    result = cli("pretrain", model=pretrained, encoder="rnn_in", data=sample / "records", steps=0, output=tmp_path)
    source, started = helpers.weights(pretrained), helpers.weights(tmp_path)
    for name, value in source.items():
        np.testing.assert_array_equal(started[name], value)
    assert started["encoder/block_2/expand/kernel"].shape == (16, 24)
    assert "Starting fresh: block 2 and the variant's own layers." in result.err


def test_tensors_of_another_shape_start_fresh(pretrained, sample, cli, tmp_path):
    flags = {"encoder": "convbert", "set": "num_hidden_layers=1", "data": sample / "records", "steps": 0}
    log = cli("pretrain", model=pretrained, output=tmp_path, **flags).err
    assert "Starting fresh: parts of block 0. Not needed here: block 1." in log
    name = "encoder/block_0/attention_output/kernel"
    np.testing.assert_array_equal(helpers.weights(tmp_path)[name], helpers.weights(pretrained)[name])


@pytest.mark.slow
def test_a_head_carries_over_only_to_the_same_labels(classifier, sample, cli, tmp_path):
    same = cli("finetune", model=classifier, train=sample / "dev.csv", epochs=1, output=tmp_path / "same")
    other = cli("finetune", model=classifier, train=sample / "pairs.csv", epochs=1, output=tmp_path / "other")
    assert (same.status, other.status) == (0, 0)
    assert "fresh" not in same.err
    assert "Starting fresh: the classifier." in other.err


@pytest.mark.slow
def test_a_fine_tuning_run_with_no_dev_split_goes_on_without_one(tmp_path, cli):
    run = shutil.copytree(STORED / "finetuned", tmp_path / "run")
    for epochs, done, total in ((2, 2, 4), (3, 4, 6)):
        result = cli("finetune", model=STORED / "run", train=STORED / "many.csv", epochs=epochs, output=run)
        assert f"after step {done}" in result.err
        assert "Holding out" not in result.err
        assert helpers.metrics(run)[-1]["step"] == total


@pytest.mark.parametrize(("name", "expected"), json.loads((LATER / "answers.json").read_text()).items())
def test_stored_models_of_the_other_kinds_still_open(name, expected):
    choices = [["cat", "plums"]] if name == "question" else None
    (answer,) = bert_zoo.load(LATER / name).predict(["the"], ["a fig"], choices=choices)
    as_before = {key: answer[key] for key in expected}  # a span's answer has gained offsets and probabilities
    assert as_before == {key: pytest.approx(value, abs=1e-5) for key, value in expected.items()}


def test_stored_data_of_version_2_and_a_stored_benchmark_still_open(tmp_path, monkeypatch):
    batch = next(iter(Stream([records.open_ours(str(LATER / "words"))], 2, 0.5, 0, True)(0)))
    assert batch["masked_weights"].numpy().any()
    monkeypatch.chdir(shutil.copytree(LATER, tmp_path / "stored"))
    earlier = json.loads((LATER / "benchmark" / "benchmark.json").read_text())
    assert bert_zoo.benchmark(suite="suite.yaml", model=STORED / "run", data_dir=".", output="benchmark") == earlier


def test_a_stored_comparison_can_be_added_to(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    folder = shutil.copytree(STORED.with_name("version_3"), tmp_path / "later")
    earlier = json.loads((folder / "comparison" / "results.json").read_text())
    found = bert_zoo.compare(config=folder / "compare.yaml", seeds="1,2", output=folder / "comparison")
    assert found["runs"][0] == earlier["runs"][0]
    assert found["encoders"]["origin"]["seeds"] == [1, 2]
