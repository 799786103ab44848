"""The scores of a search, against NIST's trec_eval."""

import dataclasses
import tracemalloc

import numpy as np
import pytest

import bert_zoo
from bert_zoo.inference import search
from bert_zoo.inputs.search.judged import Query, name_of
from bert_zoo.store import loading, model_folder
from tests.search import samples


def trec_scores(judged, run):
    """trec_eval has no MRR at a depth, but that follows from its reciprocal rank."""
    measures = {"ndcg_at_10": "ndcg_cut_10", "mrr_at_10": "recip_rank", "recall_at_10": "recall_10", "map": "map"}
    evaluator = pytest.importorskip("pytrec_eval").RelevanceEvaluator(judged, set(measures.values()))
    results = list(evaluator.evaluate(run).values())
    for result in results:
        result["recip_rank"] *= result["recip_rank"] >= 0.1
    return {ours: np.mean([result[theirs] for result in results]) for ours, theirs in measures.items()}


def test_graded_scores_with_ties_are_trec_evals_in_blocks_of_any_size(monkeypatch):
    rng = np.random.default_rng(0)
    names = [f"d{number}" for number in rng.permutation(60)]
    query_vectors, passage_vectors = (rng.integers(-2, 3, (rows, 3)).astype(np.float32) for rows in (25, 60))
    judged = {
        str(number): {names[place]: int(rng.integers(4)) for place in rng.choice(60, 1 + number)} | {names[number]: 1}
        for number in range(25)
    }
    queries = [Query((name,), grades, 0) for name, grades in judged.items()]
    scores = (query_vectors @ passage_vectors.T).tolist()
    run = {query: dict(zip(names, row, strict=True)) for query, row in zip(judged, scores, strict=True)}
    monkeypatch.setattr(search, "_SCORES_IN_A_BLOCK", 7 * 60)
    assert search.retrieval_scores(queries, query_vectors, names, passage_vectors) == pytest.approx(
        trec_scores(judged, run)
    )

    own = {query: {name: run[query][name] for name in grades} for query, grades in judged.items()}
    pair_scores = np.array([score for each in own.values() for score in each.values()])
    assert search.ranking_scores(queries, pair_scores) == pytest.approx(trec_scores(judged, own))


def test_a_search_never_holds_all_scores(monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(20_000, 64)).astype(np.float32)
    names = [str(number) for number in range(len(vectors))]
    queries = [Query(("",), {name: 1}, 0) for name in names[:500]]
    monkeypatch.setattr(search, "_SCORES_IN_A_BLOCK", 2**17)
    tracemalloc.start()
    scores = search.retrieval_scores(queries, vectors[:500], names, search.comparable(vectors, "cosine"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert scores["map"] == 1
    assert peak < vectors.nbytes / 2  # all scores would take eight times the vectors' memory


def judgements(rows):
    judged = {}
    for row in rows:
        judged.setdefault(row["query"], {})[name_of(row["passage"])] = row.get("label", 1)
    return judged


def test_evaluate_searches_a_corpus_with_each_sides_prompt(embedder, tmp_path):
    rows, model = samples.pairs(), bert_zoo.load(embedder)
    corpus = list(dict.fromkeys([row["passage"] for row in rows + samples.graded()]))
    (tmp_path / "corpus.txt").write_text("\n".join(corpus))
    queries = [row["query"] for row in rows]
    scores = model.embed([f"it is {text}" for text in queries]) @ model.embed([f"fruit {text}" for text in corpus]).T
    run = {
        query: dict(zip(map(name_of, corpus), row, strict=True))
        for query, row in zip(queries, scores.tolist(), strict=True)
    }
    given = model.evaluate(rows, retrieval=True, corpus=tmp_path / "corpus.txt")
    assert given == pytest.approx({"examples": 60, **trec_scores(judgements(rows), run)})

    judged = judgements(samples.graded())
    own = {query: {name: run[query][name] for name in grades} for query, grades in judged.items()}
    assert model.evaluate(samples.graded(), ranking=True) == pytest.approx({"examples": 60, **trec_scores(judged, own)})


def test_evaluate_orders_each_querys_passages_by_a_rerankers_score(reranker):
    rows, model, run = samples.graded(), bert_zoo.load(reranker), {}
    answers = model.predict([row["query"] for row in rows], [row["passage"] for row in rows])
    for row, answer in zip(rows, answers, strict=True):
        run.setdefault(row["query"], {})[name_of(row["passage"])] = answer["score"]
    assert model.evaluate(rows, ranking=True) == pytest.approx({"examples": 60, **trec_scores(judgements(rows), run)})


def test_scores_that_would_mean_nothing_are_refused(embedder, reranker, cli, tmp_path):
    pairs = samples.write_jsonl(tmp_path / "pairs.jsonl", samples.pairs())
    cli("evaluate", "--ranking", model=reranker, input=pairs).refused("any order would be right")
    cli("evaluate", "--retrieval", model=reranker, input=pairs).refused("needs an embedding model")
    cli("evaluate", "--retrieval", "--per_class", model=embedder, input=pairs).refused("--per_class")
    cli("evaluate", model=reranker, input=pairs, corpus=pairs).refused("--corpus goes with --retrieval")


def test_a_model_that_asks_for_dot_products_is_searched_by_them(embedder, tmp_path):
    stored = loading.open_model(str(embedder))
    pipeline = dataclasses.replace(stored.card.sentence, normalize=False, similarity="dot")
    card = dataclasses.replace(stored.card, sentence=pipeline, named_prompts=None)
    model_folder.copy(tmp_path / "ours", dataclasses.replace(stored, card=card))
    published = bert_zoo.convert(model=tmp_path / "ours", to="hf", output=tmp_path / "hf")
    (published / "zoo_card.json").unlink()
    rows, model = samples.pairs(), bert_zoo.load(published)
    queries, corpus = ([row[column] for row in rows] for column in ("query", "passage"))
    scores = zip(queries, (model.embed(queries) @ model.embed(corpus).T).tolist(), strict=True)
    run = {query: dict(zip(map(name_of, corpus), row, strict=True)) for query, row in scores}
    assert model.evaluate(rows, retrieval=True) == pytest.approx({"examples": 60, **trec_scores(judgements(rows), run)})
