"""`predict`, `embed` and `evaluate`, as commands and as methods."""

import csv
import io
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.inference import runner as inference_runner
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs.examples import Example
from bert_zoo.kinds.base import Unlabelled
from tests import helpers
from tests.fileio.planted import Planted


@pytest.fixture(scope="module")
def model(classifier):
    return bert_zoo.load(classifier)


def probabilities(answers):
    return np.array([list(answer["probabilities"].values()) for answer in answers])


def test_it_learns_from_rows_sorted_by_label(classifier, sample, cli):
    scores = json.loads(cli("evaluate", model=classifier, input=sample / "dev.csv", batch_size=5).out)
    assert (scores["examples"], scores["accuracy"], scores["majority_accuracy"]) == (22, 1.0, 0.5)


def test_every_row_is_predicted_once_and_in_order(model, sample, cli, monkeypatch):
    monkeypatch.setattr(inference_runner, "_CHUNK_ROWS", 8)
    texts, labels = zip(*(line.split(",") for line in (sample / "dev.csv").read_text().splitlines()[1:]), strict=True)
    answers = helpers.json_lines(cli("predict", model=model.__fspath__(), input=sample / "dev.csv", batch_size=3).out)
    assert tuple(answer["label"] for answer in answers) == labels
    assert list(answers[0]["probabilities"]) == model.labels == ["fruit", "动物"]
    one_by_one = [model.predict([text])[0] for text in texts]
    np.testing.assert_allclose(probabilities(answers), probabilities(one_by_one), atol=1e-6)


@pytest.mark.parametrize("command", ["predict", "embed"])
def test_only_the_named_file_is_replaced_and_never_an_input_or_the_model(classifier, sample, cli, tmp_path, command):
    folder = shutil.copytree(classifier, tmp_path / "model")
    flags = {"model": folder, "input": shutil.copy(sample / "dev.csv", folder)}
    planted, output = Planted(folder), folder / "out.jsonl"
    output.write_text("earlier answers")
    before = helpers.contents(folder)
    cli(command, **flags, output=output).refused("exists")
    cli(command, "--overwrite", **flags, output=folder / "dev.csv").refused("also an input")
    for name in ("model.safetensors", "zoo.json", "vocab.txt"):
        cli(command, "--overwrite", **flags, output=folder / name).refused("part of the model")
    assert helpers.contents(folder) == before

    assert cli(command, "--overwrite", **flags, output=output).status == 0
    assert helpers.json_lines(output.read_text()) == getattr(bert_zoo, command)(**flags)
    assert helpers.contents(folder).keys() == before.keys()
    planted.assert_whole()


def test_a_late_bad_row_stops_predict_before_any_answer(classifier, cli, tmp_path):
    (tmp_path / "x.jsonl").write_text('{"text": "cat"}\n' * 3000 + "{\n")
    cli("predict", model=classifier, input=tmp_path / "x.jsonl").refused("line 3001")


def test_embeddings_are_the_backbones_states(model, classifier, cli, tmp_path):
    texts = ["the cat .", "fig"]
    (tmp_path / "x.txt").write_text("\n".join(texts))
    states = model.backbone(model.tokenize(texts))["sequence_output"].numpy()
    for pooling, expected in (("cls", states[:, 0]), ("mean", [states[0].mean(0), states[1, :3].mean(0)])):
        rows = helpers.json_lines(cli("embed", model=classifier, input=tmp_path / "x.txt", pooling=pooling).out)
        np.testing.assert_allclose([row["embedding"] for row in rows], expected, atol=1e-5)


def test_cut_rows_are_reported(model, capsys):
    model.predict(["cat " * 99, "dog"])
    assert "1 of 2 rows cut to 32 tokens" in capsys.readouterr().err


def test_no_texts_give_no_answers(model):
    assert model.predict([]) == []
    assert model.embed([]).shape == (0, 16)


@pytest.mark.parametrize("method", ["predict", "embed"])
@pytest.mark.parametrize(
    ("texts", "keywords", "message"),
    [
        (None, {}, "texts: expected a list of strings, not None"),
        ("cat", {}, "not one string"),
        ({"text": ["cat"]}, {}, "not dict"),
        (["cat", None], {}, r"texts\[1\]"),
        (["cat"], {"pairs": []}, "1 texts but 0 pairs"),
        (["cat"], {"batch_size": 0}, "^`batch_size`"),
        (["cat"], {"text_column": "x"}, "`text_column` and `pair_column` go with a DataFrame"),
        ([{"text": "cat"}], {"pairs": ["dog"]}, "`pair_column`"),
    ],
)
def test_a_python_callers_mistake_is_named(model, method, texts, keywords, message):
    with pytest.raises(bert_zoo.UserError, match=message):
        getattr(model, method)(texts, **keywords)


def test_a_model_of_single_texts_refuses_pairs_and_choices(model):
    with pytest.raises(bert_zoo.UserError, match="takes single texts"):
        model.predict(["cat"], ["dog"])
    with pytest.raises(bert_zoo.UserError, match="takes none"):
        model.predict(["cat"], choices=[["a", "b"]])


def test_each_row_of_a_table_in_memory_is_answered(model, classifier):
    texts = ["the cat .", "", "the fig plum ."]
    frame = pd.DataFrame({"id": [7, 8, 9], "text": texts}, index=[2, 0, 1])
    answers, vectors = model.predict(texts), model.embed(texts)
    for table in (frame, frame.to_dict("records"), frame["text"]):
        assert model.predict(table) == answers
        np.testing.assert_array_equal(model.embed(table), vectors)
    assert bert_zoo.predict(model=classifier, input=frame) == [{"id": 7 + n} | each for n, each in enumerate(answers)]
    np.testing.assert_array_equal([row["embedding"] for row in bert_zoo.embed(model=classifier, input=frame)], vectors)
    unclear = pd.DataFrame({"first": texts[::-1], "second": texts})
    assert model.predict(unclear, text_column="second") == answers
    with pytest.raises(bert_zoo.UserError, match="`text_column`"):
        model.predict(unclear)


def test_long_rows_run_in_smaller_batches():
    """At 8,192 tokens, the attention of a full batch would take 200 GB."""
    lengths = [8192, 1024, 5, 8192, *[1024] * 7, *[512] * 7]
    rows = {"token_ids": tf.RaggedTensor.from_row_lengths(tf.zeros(sum(lengths), tf.int32), lengths)}

    def length_and_batch_size(batch):
        row_lengths = batch["token_ids"].row_lengths()
        return tf.stack([row_lengths, tf.size(row_lengths, tf.int64) * tf.ones_like(row_lengths)], axis=1)

    found = inference_runner.Runner(length_and_batch_size)(rows, batch_size=8).tolist()
    assert found == [[length, {5: 8, 512: 8, 1024: 2, 8192: 1}[length]] for length in lengths]


def test_a_model_with_no_head_gives_no_labels(pretrained, sample, cli):
    for command in ("predict", "evaluate"):
        cli(command, model=pretrained, input=sample / "dev.csv").refused("no trained task head")


def test_a_task_file_of_the_users_own(pretrained, sample, tmp_path):
    task = "files: {train: pairs.csv, dev: pairs.csv}\ntexts: [0, 1]\nlabel: 2\nlabels: [1, 0]\nmetrics: [f1]\n"
    (tmp_path / "task.yaml").write_text(task)
    flags = {"task": tmp_path / "task.yaml", "data_dir": sample}
    model = bert_zoo.finetune(model=pretrained, batch_size=8, epochs=2, output=tmp_path / "out", **flags)
    assert model.labels == ["1", "0"]
    assert [row["step"] for row in helpers.metrics(tmp_path / "out")] == [2, 4]
    assert helpers.metrics(tmp_path / "out")[-1]["eval_f1"] == model.evaluate(**flags)["f1"]


def test_a_table_keeps_the_users_columns_and_runs_no_formula(classifier, cli, tmp_path):
    rows = [["id", "Text", "predicted_label"], ["-7", "=cat()", "@x"], ["007", 'the "fig",\nplum', ""]]
    with (tmp_path / "in.csv").open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    flags = {"model": classifier, "input": tmp_path / "in.csv"}
    assert cli("predict", **flags, output=tmp_path / "out.csv").status == 0
    header, first, second = csv.reader(io.StringIO((tmp_path / "out.csv").read_bytes().decode("utf-8-sig")))
    assert header == [*rows[0], "predicted_label_2", "probability_fruit", "probability_动物", "confidence"]
    assert (first[:3], second[:3]) == (["-7", "'=cat()", "'@x"], rows[2])
    answer = bert_zoo.predict(**flags)[1]
    assert second[3] == answer["label"]
    assert list(map(float, second[4:])) == [*answer["probabilities"].values(), answer["confidence"]]
    header, _, second = csv.reader(io.StringIO(cli("embed", **flags, format="tsv").out), delimiter="\t")
    assert (header[3], len(header)) == ("embedding_0", 19)
    assert list(map(float, second[3:])) == bert_zoo.embed(**flags)[1]["embedding"]


def test_rows_are_read_no_further_ahead_than_one_chunk(classifier, monkeypatch):
    monkeypatch.setattr(inference_runner, "_CHUNK_CHARACTERS", 30)
    read = itertools.count()
    endless = (Example(("the cat .",), line=next(read)) for _ in itertools.count())
    answers = LoadedModel(str(classifier)).predictor.answers(Unlabelled(None, endless), 8)
    assert len(list(itertools.islice(answers, 10))) == 10
    assert next(read) <= 13
