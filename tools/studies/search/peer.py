"""sentence-transformers' trainers on the study's data, scored by pytrec_eval. Nothing here uses our code."""

import collections
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import datasets
import pytrec_eval
import sentence_transformers as library
import torch
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

# Beside these, the trainers keep their defaults, such as a learning rate of 5e-5.
_ARGUMENTS: dict[str, Any] = {
    "num_train_epochs": 1,
    "per_device_train_batch_size": 32,
    "warmup_steps": 0.1,
    "save_strategy": "no",
    "report_to": "none",
    "disable_tqdm": True,
    "use_cpu": True,
}


def filings(folder: Path, model_name: str, seed: int) -> dict[str, float]:
    """One epoch of in-batch negatives, in batches that hold no text twice."""
    torch.set_num_threads(1)
    train, test = (json.loads((folder / f"{name}_dataset.json").read_text()) for name in ("train", "val"))
    pairs = [
        {"query": query, "passage": train["corpus"][passage]}
        for name, query in train["queries"].items()
        for passage in train["relevant_docs"][name]
    ]
    model = library.SentenceTransformer(model_name, device="cpu")
    with tempfile.TemporaryDirectory() as output:
        arguments = library.SentenceTransformerTrainingArguments(
            output, seed=seed, batch_sampler="no_duplicates", **_ARGUMENTS
        )
        rows, loss = datasets.Dataset.from_list(pairs), MultipleNegativesRankingLoss(model)
        seconds = _timed(library.SentenceTransformerTrainer(model, arguments, train_dataset=rows, loss=loss))
    queries, passages = (model.encode(list(test[part].values()), batch_size=8) for part in ("queries", "corpus"))
    found = zip(test["queries"], model.similarity(queries, passages).tolist(), strict=True)
    run = {name: dict(zip(test["corpus"], scores, strict=True)) for name, scores in found}
    judged = {name: dict.fromkeys(passages, 1) for name, passages in test["relevant_docs"].items()}
    return {"score": _mean("ndcg_cut_10", judged, run), "training_cpu_seconds": seconds}


def wikiqa(folder: Path, model_name: str, seed: int) -> dict[str, float]:
    """One epoch of binary cross-entropy, on the questions that have an answer."""
    torch.set_num_threads(1)
    train, test = (_answerable(folder / f"{name}.txt") for name in ("train", "test"))
    model = library.CrossEncoder(model_name, device="cpu")
    with tempfile.TemporaryDirectory() as output:
        arguments = library.CrossEncoderTrainingArguments(output, seed=seed, **_ARGUMENTS)
        rows, loss = datasets.Dataset.from_list(train), BinaryCrossEntropyLoss(model)
        seconds = _timed(library.CrossEncoderTrainer(model, arguments, train_dataset=rows, loss=loss))
    judged, run = collections.defaultdict[str, Any](dict), collections.defaultdict[str, Any](dict)
    for row, score in zip(test, model.predict([(row["query"], row["passage"]) for row in test]), strict=True):
        judged[row["query"]][row["passage"]] = int(row["label"])
        run[row["query"]][row["passage"]] = float(score)
    return {"score": _mean("map", judged, run), "training_cpu_seconds": seconds}


def _answerable(path: Path) -> list[dict[str, Any]]:
    cells = [line.split("\t") for line in path.read_text().rstrip("\n").split("\n")]
    answered = {query for query, _, label in cells if label == "1"}
    return [
        {"query": query, "passage": passage, "label": float(label)}
        for query, passage, label in cells
        if query in answered
    ]


def _timed(trainer: Any) -> float:
    started = time.process_time()
    trainer.train()
    return round(time.process_time() - started, 1)


def _mean(measure: str, judged: Any, run: Any) -> float:
    by_query = pytrec_eval.RelevanceEvaluator(judged, {measure}).evaluate(run)
    return statistics.mean(scores[measure] for scores in by_query.values())
