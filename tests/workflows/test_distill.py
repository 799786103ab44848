"""`distill`: what the student learns, which student is chosen, and how a run resumes."""

import dataclasses
import json
import shutil
import types

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
import sflm_tf
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.inference.predictor import Predictor
from bert_zoo.inputs.examples import Example
from bert_zoo.models.student import Student
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.store import loading
from bert_zoo.workflows.distill import command, fragments, student, teacher_outputs, word_vectors
from tests import helpers

ENGLISH = ["The film was far too long, but the music and the acting were wonderful.", "I would not watch it again."]
CHINESE = ["这家餐厅的菜很好吃，但是服务太慢了，我们等了一个小时。", "今天的股票市场继续上涨。"]
MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def test_a_student_learns_its_teachers_labels_from_texts_alone(classifier, sample, cli, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join(row.split(",")[0] for row in (sample / "train.csv").read_text().splitlines()[1:]))
    flags = {
        "model": classifier,
        "input": texts,
        "student": "origin",
        "set": helpers.ONE_BLOCK,
        "output": tmp_path / "s",
    }
    result = cli("distill", **flags, steps=80, learning_rate=0.01)
    assert "random weights" in result.err
    report = json.loads((tmp_path / "s" / "distillation.json").read_text())
    assert report["agreement"] > 0.9
    assert all(f"{report[name]['latency_ms']:.1f}" in result.out for name in ("teacher", "student"))
    assert f"of {report['held_out']} answers differ" in result.out
    model = bert_zoo.load(tmp_path / "s")
    assert model.labels == bert_zoo.load(classifier).labels
    assert model.evaluate(sample / "dev.csv")["accuracy"] > 0.9


def test_the_loss_is_pytorchs_kl_divergence_at_a_temperature_of_2():
    torch = pytest.importorskip("torch")
    config = encoder_settings.resolve("origin", helpers.ONE_BLOCK | helpers.NO_DROPOUT | {"vocab_size": 9})
    model = helpers.randomize(Student(Backbone(dataclasses.replace(config, classifier_dropout=0.0)), 3))
    ids, taught = tf.constant([[2, 5, 3], [2, 7, 3]]), np.array([[3, 0, -2], [-1, 1, 0]], np.float32)
    batch = {"token_ids": ids, "segment_ids": 0 * ids, "padding_mask": ids > 0, "labels": tf.constant(taught)}
    given, wanted = (torch.log_softmax(torch.tensor(logits) / 2, 1) for logits in (model(batch).numpy(), taught))
    expected = 4 * torch.nn.functional.kl_div(given, wanted, reduction="batchmean", log_target=True)
    assert float(model.objective(model.add_loss_weights(batch))["loss"]) == pytest.approx(float(expected), rel=1e-4)


@pytest.mark.slow
def test_a_stopped_run_asks_the_teacher_nothing_twice_and_ends_alike(classifier, pool, tmp_path, monkeypatch):
    """The fastest student has the most to repeat: its fragments, and the start of its word vectors."""
    monkeypatch.setattr(teacher_outputs, "_ROWS_IN_A_PART", 16)
    flags = {"model": classifier, "input": pool, "steps": 4, "batch_size": 4, "checkpoint_steps": 2, "log_steps": 1}
    flags["student"] = "fastest"
    bert_zoo.distill(**flags, output=tmp_path / "whole")
    part_count = len(list((tmp_path / "whole" / "teacher").iterdir()))
    write, written = teacher_outputs._write, []

    def breaks_once(path, *arguments):
        written.append(path.name)
        if len(written) == 2:
            raise KeyboardInterrupt
        write(path, *arguments)

    monkeypatch.setattr(teacher_outputs, "_write", breaks_once)
    with pytest.raises(KeyboardInterrupt):
        bert_zoo.distill(**flags, output=tmp_path / "stopped")
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 3)
        with pytest.raises(KeyboardInterrupt):
            bert_zoo.distill(**flags, output=tmp_path / "stopped")
    monkeypatch.setattr(student, "_FRAGMENTS_OF_A_TEXT", 1)  # as a later release might
    bert_zoo.distill(**flags, output=tmp_path / "stopped")
    assert len(written) == part_count + 1 > 2
    helpers.assert_same_weights(tmp_path / "whole", tmp_path / "stopped")
    with pytest.raises(bert_zoo.UserError, match="other settings"):
        bert_zoo.distill(**flags, seed=1, output=tmp_path / "stopped")
    with pytest.raises(bert_zoo.UserError, match="fastest_student was"):
        bert_zoo.distill(**flags | {"student": classifier}, output=tmp_path / "stopped")
    bert_zoo.distill(**flags | {"steps": 1}, seed=1, overwrite=True, output=tmp_path / "stopped")
    assert helpers.metrics(tmp_path / "stopped")[-1]["step"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [("regression", "fastest"), ("multi_label", None), ("prompt", "fastest")])
def test_other_teachers_make_students_that_give_the_same_kind_of_answer(
    words, pretrained, sample, tmp_path, kind, name
):
    rows = tmp_path / "pairs.csv"
    rows.write_text("text,text_pair\n" + "".join(f"{'fig ' * count}plum,cat owl\n" for count in range(24)))
    if kind == "prompt":
        rows = sample / "train.csv"
        prompt = {"template": "{text} it is {mask}.", "label_words": {"fruit": "fig", "动物": "cat"}}
        teacher = sflm_tf.train(model=pretrained, train=sample / "dev.csv", steps=0, output=tmp_path / "t", **prompt)
    else:
        teacher = bert_zoo.load(helpers.random_model(tmp_path / "t", words, kind))
    taught = bert_zoo.distill(model=teacher, input=rows, student=name, steps=2, output=tmp_path / "s")
    answers = [bert_zoo.predict(model=model, input=rows)[0] for model in (teacher, taught)]
    assert answers[0].keys() == answers[1].keys()
    assert taught.labels == teacher.labels
    card = loading.open_model(str(tmp_path / "s")).card
    assert card.prompt is None
    assert card.encoder.num_hidden_layers == (0 if kind == "prompt" else 1)  # the others read pairs


@pytest.mark.slow
def test_the_fastest_student_is_an_ordinary_model_of_no_layers(classifier, sample, tmp_path, monkeypatch):
    sentence_transformers = pytest.importorskip("sentence_transformers")
    monkeypatch.chdir(tmp_path)
    model = bert_zoo.distill(
        model=classifier, input=sample / "train.csv", student="fastest", steps=60, output="fastest"
    )
    assert not model.backbone.blocks
    assert model.evaluate(sample / "dev.csv")["accuracy"] > 0.9

    texts = ["the fig plum .", "cat", ""]
    ours = [list(answer["probabilities"].values()) for answer in model.predict(texts)]
    export = tf.saved_model.load(str(model.export("export", quantize="int8", signatures=["text"])))
    served = export.signatures["serving_default"](text=tf.constant(texts))
    np.testing.assert_allclose(served["probabilities"], ours, atol=0.01)
    peer = sentence_transformers.SentenceTransformer(str(bert_zoo.convert(model=model, to="hf", output="hf")))
    np.testing.assert_allclose(tf.nn.softmax(peer.encode(texts)), ours, atol=1e-5)


def test_word_vectors_start_as_scikit_learns_principal_components():
    decomposition = pytest.importorskip("sklearn.decomposition")
    table = np.random.default_rng(0).normal(3, np.arange(1, 7), (200, 6))
    ours, theirs = word_vectors.principal_components(table, 4), decomposition.PCA(4).fit_transform(table)
    np.testing.assert_allclose(np.abs(ours / ours.std()), np.abs(theirs / theirs.std()), atol=1e-3)
    assert not word_vectors.principal_components(table, 8)[:, 6:].any()


def test_fragments_are_new_runs_of_whole_words_from_one_text_of_a_row():
    pair, chinese = Example(("red, green and blue", "one two")), Example(("股票市场继续上涨",))
    drawn = [example.texts for example in fragments.of([pair, chinese, Example(("?!",))], 200, seed=0)]
    assert len(drawn) == len(set(drawn))
    firsts = ["red", "green", "and", "blue", "red, green", "green and", "and blue", "red, green and", "green and blue"]
    expected = {(first, "one two") for first in firsts} | {(pair.texts[0], second) for second in ("one", "two")}
    assert {texts for texts in drawn if len(texts) == 2} == expected
    singles = {texts[0] for texts in drawn if len(texts) == 1}
    assert singles == {"股票市场", "继续", "上涨", "股票市场继续", "继续上涨"}


def test_no_fragment_is_a_text_that_is_held_out(classifier):
    subject = types.SimpleNamespace(teacher=loading.open_model(str(classifier)))
    texts = command._Texts("texts", train=[Example(("fig plum",))], held_out=[Example(("FIG",))])
    assert [row.texts for row in command._with_fragments(texts, subject, 20, 0).train] == [("fig plum",), ("plum",)]


@pytest.mark.parametrize(
    ("texts", "sizes", "expected", "fastest_for_context"),
    [
        (ENGLISH, {"vocab_size": 30522}, (MINILM, 6), ("hf://google/bert_uncased_L-2_H-128_A-2", 2)),
        (CHINESE, {"vocab_size": 21128}, (None, 2), (None, 2)),
        (CHINESE, {"vocab_size": 250002}, (MULTILINGUAL, 6), (MULTILINGUAL, 2)),
        (ENGLISH, {"vocab_size": 100, "num_hidden_layers": 1}, (None, 1), (None, 1)),
    ],
)
def test_the_student_suits_the_language_and_the_teachers_size(classifier, texts, sizes, expected, fastest_for_context):
    teacher = loading.open_model(str(classifier))
    encoder = encoder_settings.resolve("origin", {"num_hidden_layers": 12} | sizes)
    teacher = dataclasses.replace(teacher, card=dataclasses.replace(teacher.card, encoder=encoder))
    assert tuple(student.default(teacher, texts).value.values()) == expected
    fastest = student.fastest(teacher, texts, needs_context=True)
    assert (fastest["model"], fastest["layers"]) == fastest_for_context


def test_mistakes_are_refused_before_the_teacher_is_asked(
    classifier, pretrained, words, pool, cli, tmp_path, monkeypatch
):
    monkeypatch.delattr(Predictor, "outputs")
    few = tmp_path / "few.txt"
    few.write_text("fig plum\n" * 30)
    flags = {"model": classifier, "input": pool, "output": tmp_path / "out"}
    cli("distill", **flags | {"model": pretrained}).refused("no trained task head")
    cli("distill", **flags | {"model": helpers.random_model(tmp_path / "span", words, "span")}).refused("needs classes")
    cli("distill", **flags | {"input": few}).refused("few.txt", "1 different texts")
    cli("distill", **flags, student="orign").refused("orign")
    cli("distill", **flags, set={"num_hidden_layers": 0}).refused("classifier_pooling=mean")
    cli("distill", **flags, student="rnn", set={"num_hidden_layers": 0}).refused("at least 1 for the rnn encoder")
    cli("distill", **flags, student="fastest", set={"vocab_size": 99}).refused("vocab_size cannot change")
    assert not (tmp_path / "out").exists()
    copy = shutil.copytree(classifier, tmp_path / "teacher")
    before = helpers.contents(copy)
    cli("distill", "--overwrite", **flags | {"model": copy, "output": copy}).refused("teacher")
    assert helpers.contents(copy) == before


@pytest.mark.slow
def test_a_student_finds_its_teachers_entities(pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr(teacher_outputs, "_ROWS_IN_A_PART", 7)  # so that the parts differ in their most entities
    rows = helpers.write_conll(tmp_path / "rows.conll", 100)
    flags = {"steps": 80, "learning_rate": 0.01}
    teacher = bert_zoo.finetune(model=pretrained, train=rows, tagging=True, dev_fraction=0, **flags)
    output = tmp_path / "student"
    model = bert_zoo.distill(model=teacher, input=rows, student="fastest", **flags, output=output)
    assert model.labels == teacher.labels
    assert json.loads((output / "distillation.json").read_text())["agreement"] > 0.5
    assert model.evaluate(rows)["f1"] > 0.9 * teacher.evaluate(rows)["f1"] > 0.5
