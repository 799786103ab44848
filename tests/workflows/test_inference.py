import json

import numpy as np
import pytest
import sklearn.metrics
import tensorflow as tf

import bert_zoo
from bert_zoo.workflows import predictor, scoring
from tests import helpers


@pytest.fixture(scope="module")
def model(classifier):
    return bert_zoo.load(classifier)


def probabilities(answers):
    return np.array([list(answer["probabilities"].values()) for answer in answers])


def test_it_learns_from_rows_sorted_by_label(classifier, sample, cli):
    scores = json.loads(cli("evaluate", model=classifier, input=sample / "dev.csv", batch_size=5).out)
    assert (scores["examples"], scores["accuracy"], scores["majority_accuracy"]) == (22, 1.0, 0.5)


def test_every_row_is_predicted_once_and_in_order(model, sample, cli, monkeypatch):
    monkeypatch.setattr(predictor, "_CHUNK_ROWS", 8)
    texts, labels = zip(*(line.split(",") for line in (sample / "dev.csv").read_text().splitlines()[1:]), strict=True)
    answers = helpers.json_lines(cli("predict", model=model.__fspath__(), input=sample / "dev.csv", batch_size=3).out)
    assert tuple(answer["label"] for answer in answers) == labels
    assert list(answers[0]["probabilities"]) == model.labels == ["fruit", "动物"]
    one_by_one = [model.predict([text])[0] for text in texts]
    np.testing.assert_allclose(probabilities(answers), probabilities(one_by_one), atol=1e-6)


def test_predict_writes_a_file_but_never_over_one(classifier, sample, cli, tmp_path):
    flags = {"model": classifier, "input": sample / "dev.csv"}
    assert cli("predict", **flags, output=tmp_path / "out.jsonl").status == 0
    assert helpers.json_lines((tmp_path / "out.jsonl").read_text()) == bert_zoo.predict(**flags)
    cli("predict", **flags, output=tmp_path / "out.jsonl").refused("exists")
    cli("predict", **flags, output=sample / "dev.csv", overwrite=True).refused("also an input")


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


def test_python_callers_mistakes(model):
    assert model.predict([]) == []
    assert model.embed([]).shape == (0, 16)
    for arguments, message in (
        (["cat"], "not one string"),
        ([["cat", None]], r"texts\[1\]"),
        ([["a"], ["b"]], "single"),
    ):
        with pytest.raises(bert_zoo.UserError, match=message):
            model.predict(*arguments)


def test_a_model_with_no_head_gives_no_labels(pretrained, sample, cli):
    for command in ("predict", "evaluate"):
        cli(command, model=pretrained, input=sample / "dev.csv").refused("no trained task head")


def test_scores_are_scikit_learns(capsys):
    rng = np.random.default_rng(0)
    guesses, truth = rng.dirichlet([1, 1], 50), rng.integers(0, 2, 50).tolist()
    scores = scoring.score(guesses, truth, ["f1", "matthews_correlation"])
    assert scores["accuracy"] == sklearn.metrics.accuracy_score(truth, guesses.argmax(1))
    assert scores["f1"] == sklearn.metrics.f1_score(truth, guesses.argmax(1))
    assert scores["loss"] == pytest.approx(sklearn.metrics.log_loss(truth, guesses))
    scoring.score(np.tile([0.9, 0.1], (50, 1)), truth, [])
    assert "same label" in capsys.readouterr().err


def test_a_task_file_of_the_users_own(pretrained, sample, tmp_path):
    task = "files: {train: pairs.csv, dev: pairs.csv}\ntexts: [0, 1]\nlabel: 2\nlabels: [1, 0]\nmetrics: [f1]\n"
    (tmp_path / "task.yaml").write_text(task)
    flags = {"task": tmp_path / "task.yaml", "data_dir": sample}
    model = bert_zoo.finetune(model=pretrained, batch_size=8, epochs=2, output=tmp_path / "out", **flags)
    assert model.labels == ["1", "0"]
    assert [row["step"] for row in helpers.metrics(tmp_path / "out")] == [2, 4]
    assert helpers.metrics(tmp_path / "out")[-1]["eval_f1"] == model.evaluate(**flags)["f1"]


def test_exports_answer_as_predict_does_in_a_new_process(model, pretrained, sample, tmp_path):
    pairs = bert_zoo.finetune(model=pretrained, train=sample / "pairs.csv", learning_rate=0.01, output=tmp_path / "p")
    texts, seconds = helpers.AWKWARD, helpers.AWKWARD[::-1]
    single = model.export(tmp_path / "single")
    many, one, none, paired, embedded = helpers.serve(
        [
            (single, {"text": texts}),
            (single, {"text": ["the owl"]}),
            (single, {"text": []}),
            (pairs.export(tmp_path / "pairs"), {"text": texts, "text_pair": seconds}),
            (bert_zoo.export(model=pretrained, output=tmp_path / "plain"), {"text": texts}),
        ]
    )
    for served, expected in ((many, model.predict(texts)), (paired, pairs.predict(texts, seconds))):
        assert served["label"] == [answer["label"] for answer in expected]
        np.testing.assert_allclose(served["probabilities"], probabilities(expected), atol=1e-6)
    assert (one["label"], none["label"]) == (["动物"], [])
    np.testing.assert_allclose(embedded["embedding"], bert_zoo.load(pretrained).embed(texts), atol=1e-5)


def test_exports_are_numbered_and_hold_each_weight_once(model, classifier, cli, tmp_path):
    first = model.export(tmp_path)
    assert cli("export", model=classifier, output=tmp_path).out.strip() == str(tmp_path / "2")
    stored = tf.train.list_variables(str(first / "variables" / "variables"))
    sizes = [np.prod(shape) for name, shape in stored if name != "_CHECKPOINTABLE_OBJECT_GRAPH"]
    assert sum(sizes) == sum(value.size for value in helpers.weights(classifier).values())
    assert b"Random" not in (first / "saved_model.pb").read_bytes()
    (tmp_path / "notes.txt").write_text("mine")
    cli("export", model=classifier, output=tmp_path).refused("notes.txt")
