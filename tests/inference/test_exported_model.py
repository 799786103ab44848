"""An export as the model of `predict`, `evaluate` and `embed`. test_int8_everywhere.py does so for every kind."""

import dataclasses
import json
import shutil
import tarfile

import numpy as np
import pytest

import bert_zoo
from bert_zoo.inference import export_folder
from bert_zoo.serving import provenance
from bert_zoo.store import loading, model_folder
from bert_zoo.store.sentence_pipeline import NamedPrompts, SentencePipeline
from tests import helpers
from tests.search import samples

TEXTS = helpers.AWKWARD
STORED = helpers.ROOT / "tests" / "store"


def assert_alike(found, expected, tolerance=1e-5):
    """The same keys in the same order, the same texts, and numbers that are close."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_alike(one, other, tolerance)
    else:
        assert type(found) is type(expected)
        assert found == (pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected)


def description(version):
    return json.loads((version / export_folder.DESCRIPTION).read_text())


@pytest.fixture(scope="module")
def model(words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    helpers.random_model(folder, words, "classifier", num_hidden_layers=1)
    model_folder.write_scores(folder, {"examples": 40, "accuracy": 0.75, "per_class": {}, "held_out_lines": [2, 3]})
    return folder


@pytest.fixture(scope="module")
def rows(pool, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.csv"
    lines = (f"r{number},{text},{'abc'[number % 3]}\n" for number, text in enumerate(pool.read_text().splitlines()))
    path.write_text("id,text,label\n" + "".join(lines))
    return path


@pytest.fixture(scope="module")
def serving(model, rows, tmp_path_factory):
    """Version 1 is plain. Version 2 has only `text`, gives two classes, and abstains on about half of the rows."""
    folder, loaded = tmp_path_factory.mktemp("serving"), bert_zoo.load(model)
    loaded.export(folder, signatures="embedding,text")
    confidences = np.unique([answer["confidence"] for answer in bert_zoo.predict(model=model, input=rows)])
    middle = len(confidences) // 2
    loaded.export(folder, signatures="text", top_k=2, threshold=confidences[middle : middle + 2].mean())
    return folder


def test_an_export_answers_explains_and_embeds_as_its_model_does(model, serving):
    source, export = bert_zoo.load(model), bert_zoo.load(serving / "1")
    assert export.labels == source.labels and "classifier export" in repr(export)
    for keywords in ({"batch_size": 3}, {"top_k": 2, "threshold": 0.5}, {"explain": True}):
        assert_alike(export.predict(TEXTS, **keywords), source.predict(TEXTS, **keywords))
    np.testing.assert_allclose(export.embed(TEXTS, batch_size=3), source.embed(TEXTS), atol=1e-5)
    assert (export.predict([]), export.embed([]).shape) == ([], (0, 16))


def test_an_export_is_scored_and_can_be_the_baseline(model, serving, rows, tmp_path):
    flags = {"input": rows, "per_class": True, "threshold": 0.4}
    scores = bert_zoo.evaluate(model=serving / "1", **flags, errors=tmp_path / "e.csv")
    expected = bert_zoo.evaluate(model=model, **flags, baseline=serving / "1")
    assert_alike(scores, {name: expected[name] for name in scores})
    assert len((tmp_path / "e.csv").read_text().splitlines()) == 1 + round(50 * (1 - scores["accuracy"]))
    assert expected["changed"] == 0 and expected["baseline"]["loss"] == pytest.approx(expected["loss"])


def test_the_newest_version_answers_with_its_own_top_k_and_threshold(model, serving, rows, cli, tmp_path):
    own = {"top_k": 2, "threshold": description(serving / "2")["threshold"]}
    answers = helpers.json_lines(cli("predict", model=serving, input=rows).out)
    assert_alike(answers, bert_zoo.predict(model=model, input=rows, **own))
    assert {answer["abstained"] for answer in answers} == {True, False}
    export = bert_zoo.load(serving)
    assert_alike(export.predict(TEXTS, top_k=1, threshold=0), bert_zoo.load(model).predict(TEXTS, top_k=1, threshold=0))
    assert "top_2_probability" in cli("predict", model=serving, text="fig", format="csv").out

    scores = export.evaluate(rows, report=tmp_path / "report.html", baseline=model)
    expected = bert_zoo.evaluate(model=model, input=rows, threshold=own["threshold"])
    del expected["loss"]
    assert "loss" not in scores
    assert_alike({name: scores[name] for name in expected}, expected)

    (served,) = helpers.serve([(serving / "2", {"text": TEXTS})])
    assert served.keys() == {"label", "top_labels", "top_probabilities", "confidence", "abstained"}
    best = [answer["probabilities"] for answer in bert_zoo.load(model).predict(TEXTS, top_k=2)]
    assert_alike(list(map(dict, map(zip, served["top_labels"], served["top_probabilities"]))), best)


def test_an_export_records_its_source_and_scores(model, serving, tmp_path, monkeypatch):
    recorded = description(serving / "1")
    assert (recorded["source"], recorded["scores"]) == (str(model), {"examples": 40, "accuracy": 0.75})
    monkeypatch.setenv("HOME", str(model.parent))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    stored = loading.open_model(str(model))
    names = {
        str(model): f"~/{model.name}",
        str(tmp_path / "bert_zoo_x1"): None,
        "runs/a": "runs/a",
        "hf://a/b": "hf://a/b",
    }
    for name, expected in names.items():
        started_from_it = dataclasses.replace(stored, card=dataclasses.replace(stored.card, origin=name))
        found = provenance.of(started_from_it, name)
        assert found["source"] == found["origin"] == expected


def test_what_an_export_cannot_do_is_refused(model, serving, rows, cli, tmp_path):
    one = {"model": serving / "1", "text": "fig"}
    for flags in ({"max_length": 8}, {"long_text": "end"}, {"precision": "bfloat16"}, {"lower_case": False}):
        cli("predict", **one, **flags).refused(f"--{next(iter(flags))}", "is an export")
    assert cli("predict", **one, max_length=32, long_text="start", precision="float32", lower_case=True).status == 0
    cli("predict", **one, text_pair="owl").refused("takes single texts")
    cli("predict", "--overwrite", **one, output=serving / "1" / "saved_model.pb").refused("also an input")
    cli("embed", **one, pooling="cls").refused("--pooling")
    cli("embed", **one, prompt="query").refused("no prompt 'query'")
    cli("embed", model=serving, text="fig").refused("`embedding` among its --signatures")
    cli("predict", model=serving, text="fig", top_k=3).refused("--top_k", "only the 2 highest")
    cli("predict", "--explain", model=serving, text="fig").refused("--explain", "only the 2 highest")
    cli("fill_mask", model=serving, text="{mask}").refused("this is an export", "`fill_mask`")
    cli("finetune", model=serving, train=rows, output=tmp_path).refused("this is an export", "`finetune`")
    export = bert_zoo.load(serving / "1")
    for call in (lambda: export.backbone, lambda: export.tokenize(["fig"]), lambda: export.save(tmp_path)):
        with pytest.raises(bert_zoo.UserError, match="this is an export"):
            call()
    with pytest.raises(bert_zoo.UserError, match="not pairs"):
        export.embed(["fig"], ["owl"])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"format_version": 2}, "Upgrade bert-zoo"),
        ({"kind": "other"}, "no model of kind 'other'"),
        ({"kind": "tagger"}, "does not fit the graph"),
        ({"labels": ["a", "b"]}, "does not fit the graph"),
        ({"top_k": 2}, "does not fit the graph"),
        ({"threshold": "high"}, "threshold: expected a number"),
        ({"max_length": -1}, "at least 1"),
    ],
)
def test_a_damaged_card_is_named(serving, cli, tmp_path, change, phrase):
    version = shutil.copytree(serving / "1", tmp_path / "1")
    (version / export_folder.DESCRIPTION).write_text(json.dumps(description(version) | change))
    cli("predict", model=tmp_path, text="fig").refused(phrase)


def test_a_model_folder_that_holds_versions_stays_a_model(model, serving, tmp_path):
    folder = shutil.copytree(model, tmp_path / "both")
    shutil.copytree(serving / "2", folder / "1")
    assert bert_zoo.load(folder).backbone.config.hidden_size == 16


def test_an_embedding_export_searches_with_its_own_prompts(model, cli, tmp_path):
    stored = loading.open_model(str(model))
    card = dataclasses.replace(
        stored.card.bare(),
        sentence=SentencePipeline(max_length=32, similarity="dot"),
        named_prompts=NamedPrompts(texts={"query": "it is ", "document": "the fruit "}),
    )
    model_folder.copy(tmp_path / "model", dataclasses.replace(stored.without("classifier"), card=card))
    source = bert_zoo.load(tmp_path / "model")
    export = bert_zoo.load(source.export(tmp_path / "serving", signatures="text"))
    for prompt in (None, "query", "passage", "document"):
        np.testing.assert_allclose(export.embed(TEXTS, prompt=prompt), source.embed(TEXTS, prompt=prompt), atol=1e-5)
    assert_alike(export.evaluate(samples.pairs(), retrieval=True), source.evaluate(samples.pairs(), retrieval=True))
    for call, phrase in {
        lambda: export.predict(["fig"]): "gives only embeddings",
        lambda: export.embed(["fig"], prompt="about: "): "Its prompts are 'query' and 'passage'",
        lambda: export.evaluate(samples.pairs(), retrieval=True, query_prompt="q: "): "Give them to `export`",
        lambda: source.evaluate(samples.pairs(), retrieval=True, threshold=0): "`threshold` does not go with",
    }.items():
        with pytest.raises(bert_zoo.UserError, match=phrase):
            call()


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """What b7b678a exported: a folder for each model, which has the model itself and its export as version 1."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(STORED / "version_9_exports" / "exports.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize(
    "name", ["classifier", "any_count", "multi_label", "regression", "scores", "tagger", "span", "question", "blank"]
)
def test_an_earlier_releases_export_answers_as_its_model_does(released, tmp_path, name):
    source, export = bert_zoo.load(released / name), bert_zoo.load(released / name / "1")
    pairs = None if name in ("classifier", "scores", "tagger") else TEXTS[::-1]
    choices = (
        [["fig", "cat", "owl"][: 2 + row % 2] for row in range(len(TEXTS))] if name in ("question", "blank") else None
    )
    answers, expected = (each.predict(TEXTS, pairs, choices=choices, batch_size=3) for each in (export, source))
    if name == "span":  # those exports give no more
        expected = [{key: answer[key] for key in ("answer", "score")} for answer in expected]
    assert_alike(answers, expected, 1e-4)
    if name == "any_count":
        assert_alike(export.predict(TEXTS), source.predict(TEXTS))
    if name in ("multi_label", "regression"):
        assert_alike(*(each.predict(TEXTS[:5], pairs[3:], explain=True) for each in (export, source)), 1e-4)
    if task := {"span": "cmrc2018", "question": "c3", "blank": "chid"}.get(name):
        helpers.write_reading_tasks(tmp_path)
        assert_alike(*(each.evaluate(task=f"clue/{task}", data_dir=tmp_path / task) for each in (export, source)))


def test_an_earlier_releases_export_embeds(released):
    vectors = [bert_zoo.load(released / "pretrained" / version).embed(TEXTS) for version in ("1", ".")]
    np.testing.assert_allclose(*vectors, atol=1e-5)
