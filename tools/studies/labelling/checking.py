"""How well a model tells texts of no class, and how well `--explain` finds the words that decide."""

import math
import os
import random
import time
from pathlib import Path
from typing import Any

import numpy as np

import bert_zoo
import sflm_tf
from bert_zoo.fileio import files
from bert_zoo.inference import explanation
from bert_zoo.inputs.examples import Example
from tools.studies.two_files import cases
from tools.studies.two_files.cases import Row

EXPLAINED = ("banking77", "ag_news")
_SMALL_ENCODER = "hf://sentence-transformers/all-MiniLM-L6-v2"
_EXPLAINED_ROWS = 150


def _with_outsiders(data: Path, case: str) -> tuple[list[Row], list[Row], list[Row], str]:
    """The labelled rows, the pool, the rows to score, and the label of those among them that have no class."""
    if case == "curekart":
        train, test = (cases.csv_rows(data / f"intents/curekart/{split}.csv")[1:] for split in ("train", "test"))
        return [Row(*cells) for cells in train], [], [Row(*cells) for cells in test], "NO_NODES_DETECTED"
    rows = cases.CASES[case](data, 13)
    return rows.train, rows.pool, rows.test + cases.clinc150_splits(data)["oos_test"], "oos"


def out_of_scope(data: Path, case: str) -> dict[str, Any]:
    """For Curekart, beside the top probability of a regression on the same encoder, at the best of three strengths."""
    train, pool, test, outside = _with_outsiders(data, case)
    model = sflm_tf.train(train=cases.records(train), unlabeled=cases.records(pool, with_labels=False) or None)
    scores = model.evaluate(cases.records(test), out_of_scope=outside)
    figures = {name: scores[name] for name in ("accuracy", "calibration_error", "out_of_scope_auroc")}
    if case != "curekart":
        return figures

    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    encoder = bert_zoo.load(model=files.read_json(Path(os.fspath(model), "zoo.json"))["origin"])
    known, unknown = (encoder.embed([row.text for row in rows]) for rows in (train, test))
    fits = (LogisticRegression(C=C, max_iter=1000).fit(known, [row.label for row in train]) for C in (1, 10, 100))
    is_inside = [row.label != outside for row in test]
    return figures | {"regression": max(roc_auc_score(is_inside, fit.predict_proba(unknown).max(1)) for fit in fits)}


def explanations(data: Path, case: str) -> dict[str, Any]:
    """The mean fall in the label's probability when a fifth of the words go: the heaviest, or any."""
    rows = cases.CASES[case](data, 13)
    model = sflm_tf.train(train=cases.records(rows.train), model=_SMALL_ENCODER, contrastive_steps=0)
    chance = random.Random(0)
    texts = [row.text for row in chance.sample(rows.test, _EXPLAINED_ROWS)]
    model.predict(texts[:2], explain=True)  # traces the model
    started = time.process_time()
    model.predict(texts)
    predicted = time.process_time()
    answers = model.predict(texts, explain=True)
    time_ratio = (time.process_time() - predicted) / (predicted - started)

    def fall(order_of: Any) -> float:
        shorter = []
        for text, answer in zip(texts, answers, strict=True):
            words = order_of(answer["explanation"])[: math.ceil(len(answer["explanation"]) / 5)]
            removed = sorted(explanation.Word(0, word["start"], word["end"]) for word in words)
            shorter.append(explanation.without(Example((text,)), removed).texts[0])
        pairs = zip(answers, model.predict(shorter), strict=True)
        return float(np.mean([was["confidence"] - now["probabilities"][was["label"]] for was, now in pairs]))

    return {
        "heaviest": fall(lambda words: sorted(words, key=lambda word: -word["weight"])),
        "random": float(np.mean([fall(lambda words: chance.sample(words, len(words))) for _ in range(3)])),
        "time_ratio": time_ratio,
    }
