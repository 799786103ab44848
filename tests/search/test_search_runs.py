"""Search models from training to their exports."""

import dataclasses
import json

import numpy as np
import pytest

import bert_zoo
from bert_zoo.store import loading, model_folder
from tests import helpers
from tests.search import samples

TEXTS = ["fig plum", "the cat is owl", ""]


def dev_scores(folder):
    return json.loads((folder / "dev_scores.json").read_text())


@pytest.mark.slow
def test_an_embedder_learns_and_goes_back_to_sentence_transformers(embedder, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    published = bert_zoo.convert(model=embedder, to="hf", output=tmp_path / "published")
    (published / "zoo_card.json").unlink()
    rows, output = samples.pairs(), tmp_path / "tuned"
    model = bert_zoo.finetune(
        model=published, train=rows, retrieval=True, steps=120, eval_steps=60, learning_rate=0.01, output=output
    )
    scores = dev_scores(output)
    assert scores["ndcg_at_10"] > scores["before_training"]["ndcg_at_10"] + 0.2
    corpus = [{"passage": row["passage"]} for row in rows]
    again = model.evaluate([rows[line] for line in scores["held_out_lines"]], corpus=corpus)
    assert again == pytest.approx({name: scores[name] for name in again})

    was, card = (loading.open_model(str(folder)).card for folder in (embedder, output))
    assert card.sentence == was.sentence
    peer = library.SentenceTransformer(str(bert_zoo.convert(model=model, to="hf", output=tmp_path / "hf")))
    np.testing.assert_allclose(model.embed(TEXTS, prompt="query"), peer.encode_query(TEXTS), atol=1e-5)
    np.testing.assert_allclose(model.embed(TEXTS, prompt="passage"), peer.encode_document(TEXTS), atol=1e-5)
    np.testing.assert_allclose(model.embed(TEXTS, prompt="other"), peer.encode(TEXTS, prompt_name="other"), atol=1e-5)
    np.testing.assert_allclose(model.embed(TEXTS, prompt="lime "), peer.encode(TEXTS, prompt="lime "), atol=1e-5)


def test_a_run_that_only_harms_keeps_its_start_and_a_rerankers_head(reranker, tmp_path, caplog):
    """The dev rows want the order that the start gives them, which no step can better."""
    stored = loading.open_model(str(reranker))
    start = tmp_path / "start"
    model_folder.copy(
        start, dataclasses.replace(stored, card=dataclasses.replace(stored.card, score_activation="sigmoid"))
    )
    rows = samples.graded()
    dev = [row | {"query": row["query"] + " ."} for row in rows[:50]]
    answers = bert_zoo.load(start).predict(dev)
    dev = [row | {"label": answer["score"]} for row, answer in zip(dev, answers, strict=True)]
    flags = {"steps": 9, "eval_steps": 2, "patience": 2, "learning_rate": 0.1, "metric": "ndcg_at_10"}
    model = bert_zoo.finetune(model=start, train=rows, dev=dev, ranking=True, **flags, output=tmp_path / "tuned")
    assert [line["step"] for line in helpers.metrics(tmp_path / "tuned")] == [2, 4]
    assert (
        helpers.metrics(tmp_path / "tuned")[-1]["eval_ndcg_at_10"] < dev_scores(tmp_path / "tuned")["ndcg_at_10"] == 1
    )
    assert "the model has its starting weights" in caplog.text
    helpers.assert_same_weights(start, tmp_path / "tuned")
    assert model.predict(dev) == answers


@pytest.mark.parametrize(
    "rows",
    [
        helpers.slow(samples.graded()),
        helpers.exhaustive(
            [{"query": row["query"], "passage": row["passage"]} for row in samples.graded() if row["label"] == 2]
        ),
    ],
    ids=["graded", "positives"],
)
def test_a_reranker_learns_from_scratch(rows, tmp_path):
    sizes = helpers.ONE_BLOCK | helpers.NO_DROPOUT | {"hidden_size": 32, "initializer_range": 0.2}
    flags = {
        "encoder": "origin",
        "set": sizes,
        "steps": 300,
        "eval_steps": 150,
        "batch_size": 128,
        "learning_rate": 0.01,
    }
    model = bert_zoo.finetune(train=rows, ranking=True, **flags, output=tmp_path)
    assert dev_scores(tmp_path)["ndcg_at_10"] > max(0.9, dev_scores(tmp_path)["before_training"]["ndcg_at_10"])
    assert model.evaluate(samples.graded())["ndcg_at_10"] > 0.85


@pytest.mark.exhaustive
def test_a_stopped_run_resumes_to_the_same_weights(embedder, tmp_path, monkeypatch):
    flags = {"model": embedder, "train": samples.pairs(), "retrieval": True, "negatives": 1, "accumulation": 2}
    flags |= {"steps": 6, "checkpoint_steps": 2, "log_steps": 1, "learning_rate": 0.01}
    bert_zoo.finetune(**flags, output=tmp_path / "whole")
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 3)
        with pytest.raises(KeyboardInterrupt):
            bert_zoo.finetune(**flags, output=tmp_path / "parts")
    bert_zoo.finetune(**flags, output=tmp_path / "parts")
    helpers.assert_same_weights(tmp_path / "whole", tmp_path / "parts")
    assert dev_scores(tmp_path / "whole") == dev_scores(tmp_path / "parts")


@pytest.mark.slow
def test_the_exports_answer_as_embed_and_predict_do(embedder, reranker, tmp_path):
    vectors, scorer = bert_zoo.load(embedder), bert_zoo.load(reranker)
    first = vectors.export(tmp_path / "first", prompt="other", signatures="text")
    second = scorer.export(tmp_path / "second", signatures="text")
    requests = [(first, {"text": TEXTS}, name) for name in ("serving_default", "query", "passage")]
    requests += [
        (second, {"query": ["fig", "lime"], "passages": each}, "rerank") for each in ([TEXTS, TEXTS[::-1]], [[], []])
    ]
    *embedded, scored, unscored = helpers.serve(requests)
    for answer, prefix in zip(embedded, ("the ", "it is ", "fruit "), strict=True):
        np.testing.assert_allclose(answer["embedding"], vectors.embed([prefix + text for text in TEXTS]), atol=1e-5)
    expected = scorer.predict(["fig"] * 3 + ["lime"] * 3, TEXTS + TEXTS[::-1])
    np.testing.assert_allclose(scored["score"], np.reshape([each["score"] for each in expected], (2, 3)), atol=1e-5)
    assert unscored == {"score": [[], []]}


def test_mistakes_are_refused(embedder, reranker, cli, tmp_path):
    pairs = samples.write_jsonl(tmp_path / "pairs.jsonl", samples.pairs())
    same = samples.write_jsonl(tmp_path / "same.jsonl", [row | {"passage": "fig"} for row in samples.pairs()])
    flags = {"model": embedder, "train": pairs, "output": tmp_path / "out"}
    cli("finetune", "--retrieval", "--ranking", **flags).refused("--retrieval does not go with --ranking")
    cli("finetune", "--retrieval", "--regression", **flags).refused("--regression does not go with --retrieval")
    cli("finetune", "--retrieval", **flags, batch_size=1).refused("no negative")
    cli("finetune", "--retrieval", **flags, metric="accuracy").refused("--metric")
    cli("finetune", "--ranking", **flags, query_prompt="query: ").refused("--query_prompt")
    cli("finetune", "--ranking", **flags | {"train": same}).refused("nothing to tell apart")
    cli("finetune", **flags, negatives=1).refused("--negatives goes with")
    cli("embed", model=embedder, input=pairs, text_column="query", prompt="qeury").refused("Did you mean 'query'")
    cli("export", model=reranker, prompt="query", output=tmp_path / "out").refused("--prompt is for an embedding model")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_student_gives_its_teachers_vectors_under_its_prompts(embedder, tmp_path):
    texts = [{"text": f"{row['query']} {row['passage']}"} for row in samples.graded()]
    sizes = helpers.ONE_BLOCK | helpers.NO_DROPOUT | {"hidden_size": 20}
    student = bert_zoo.distill(
        model=embedder, input=texts, student="origin", set=sizes, steps=200, learning_rate=0.005, output=tmp_path
    )
    assert json.loads((tmp_path / "distillation.json").read_text())["agreement"] > 0.98
    for prompt in ("query", "passage"):
        taught, learned = (model.embed(texts, prompt=prompt) for model in (bert_zoo.load(embedder), student))
        assert np.sum((learned - taught) ** 2) < 0.5 * np.sum((taught - taught.mean(axis=0)) ** 2)
