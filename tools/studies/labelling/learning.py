"""How much a model learns from names, from suggested labels and from rows with several labels."""

import dataclasses
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import sflm_tf
from bert_zoo.fileio import files
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs.examples import Example
from sflm_tf import defaults, label_names
from sflm_tf.labelling import suggest_command
from sflm_tf.linear_head import discriminant, vectors
from tools.studies import runner
from tools.studies.two_files import cases
from tools.studies.two_files.cases import Case, Row

_ROUNDS = 5  # of one suggested label a class
_RANDOM_BUDGETS = (1, 2, 3, 4, 5, 10)  # labels a class


def _case(data: Path, name: str) -> Case:
    """No labelled rows. The pool is the training texts, or for AG News those of the half that is not scored."""
    if name == "ag_news":
        news = cases.ag_news(data, seed=0)
        return news._replace(train=[])
    if name == "clinc150":
        splits = cases.clinc150_splits(data)
        return Case([], splits["train"], splits["test"])
    return Case([], *(cases.parallel_lines(data / "intents/banking77" / split) for split in ("train", "test")))


def _labels(case: Case) -> list[str]:
    return sorted({row.label for row in case.pool})


def _examples(rows: Sequence[Row]) -> list[Example]:
    return [Example((row.text,)) for row in rows]


def _trained(case: Case) -> tuple[Any, vectors.Encoder]:
    """The classifier from the names and the pool, and its encoder. That is not tuned, so its vectors are cached."""
    model = sflm_tf.train(classes=_labels(case), unlabeled=cases.records(case.pool, with_labels=False))
    loaded = LoadedModel(os.fspath(model))
    return loaded.predictor.model, vectors.Encoder(loaded.backbone, loaded.predictor.formatter)


def _accuracy(logits: Any, case: Case) -> float:
    return float(np.mean(np.array(_labels(case))[np.argmax(logits, axis=1)] == [row.label for row in case.test]))


def _names(encoder: vectors.Encoder, case: Case) -> np.ndarray:
    return encoder([Example((name,)) for name in label_names.as_words(_labels(case))])


def from_names(data: Path, case: str) -> dict[str, Any]:
    rows = _case(data, case)
    classifier, encoder = _trained(rows)
    test = encoder.of_pool(_examples(rows.test))
    nearest_name = _accuracy(test @ _names(encoder, rows).T, rows)
    return {"pool": len(rows.pool), "nearest_name": nearest_name, "ours": _accuracy(classifier.head(test), rows)}


def curves(data: Path, case: str, seed: int) -> dict[str, Any]:
    """The accuracy after each round. It calls the functions behind `suggest` and `train`, to save loading the model."""
    rows = _case(data, case)
    _, encoder = _trained(rows._replace(pool=list({row.label: row for row in rows.pool}.values())))
    sample = random.Random(0).sample(rows.pool, defaults.MOST_EMBEDDED_ROWS)
    pool, test = encoder.of_pool(_examples(sample)), encoder.of_pool(_examples(rows.test))
    classes = np.searchsorted(_labels(rows), [row.label for row in sample])
    unlabelled = discriminant.Problem(pool[:0], classes[:0], pool, _names(encoder, rows), from_names=True)

    def head_from(known: np.ndarray) -> discriminant.Head:
        return discriminant.self_trained(dataclasses.replace(unlabelled, labelled=pool[known], classes=classes[known]))

    chance, count = np.random.default_rng(seed), unlabelled.class_count
    known, chosen = np.zeros(0, int), {}
    for budget in range(_ROUNDS + 1):
        head, rest = head_from(known), np.setdiff1d(np.arange(len(pool)), known)
        chosen[budget] = _accuracy(head.logits(test), rows)
        if budget < _ROUNDS:
            picks = suggest_command.choose(pool[rest], head.logits(pool[rest]), pool[known], count, chance)
            known = np.concatenate([known, rest[np.concatenate(picks)]])
    order = chance.permutation(len(pool))
    drawn = {budget: _accuracy(head_from(order[: budget * count]).logits(test), rows) for budget in _RANDOM_BUDGETS}
    return {"suggested": chosen, "random": drawn}


def later_round(data: Path, case: str) -> dict[str, Any]:
    """The time of the two commands, once a first `train` has been run. Each sheet is filled with the true labels."""
    rows = _case(data, case)
    label_of = {row.text: row.label for row in rows.pool}
    with tempfile.TemporaryDirectory() as folder:
        files.write_text(Path(folder, "pool.txt"), "".join(f"{row.text}\n" for row in rows.pool))
        files.write_text(Path(folder, "classes.txt"), "\n".join(_labels(rows)))

        def timed(command: str) -> dict[str, float]:
            started, earlier = time.monotonic(), runner.cpu_seconds()
            subprocess.run([sys.executable, "-m", "sflm_tf", *command.split()], cwd=folder, check=True)
            return {"seconds": round(time.monotonic() - started), "cpu_seconds": round(runner.cpu_seconds() - earlier)}

        train = "train --classes=classes.txt --unlabeled=pool.txt --output=model --overwrite"
        timed(train)
        suggest = timed("suggest --model=model --unlabeled=pool.txt --output=sheet.jsonl")
        sheet = map(json.loads, Path(folder, "sheet.jsonl").read_text("utf-8").splitlines())
        filled = (json.dumps(row | {"label": label_of[row["text"]]}) for row in sheet)
        files.write_text(Path(folder, "sheet.jsonl"), "\n".join(filled))
        return {"pool": len(rows.pool), "suggest": suggest, "train": timed(f"{train} --train=sheet.jsonl")}


def large_pool(data: Path, lines: int) -> dict[str, Any]:
    """The peak memory of `train` with a pool of so many different lines."""
    texts = itertools.cycle(row.text for row in _case(data, "banking77").pool)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "pool.txt").open("w", encoding="utf-8") as pool:
            pool.writelines(f"{text} {number}\n" for number, text in zip(range(lines), texts, strict=False))
        line = f"train --classes=card,transfer --unlabeled=pool.txt --output=model --model={runner.TINY_ENCODER}"
        return {"megabytes": runner.peak_megabytes("sflm_tf.cli", line.split(), folder)}


def multi_label(data: Path, fold: int) -> dict[str, Any]:
    """NLU++ with one fold labelled. Folds 10 to 19 chose the settings, so they are only the pool and are not scored."""
    folder = data / "multi_label/nlupp_banking"
    folds = [json.loads((folder / f"fold{number}.json").read_text("utf-8")) for number in range(20)]
    rows = [[{"text": row["text"], "labels": row.get("intents", [])} for row in each] for each in folds]
    classes = sorted({label for each in rows for row in each for label in row["labels"]})
    pool = [{"text": row["text"]} for each in rows[10:] for row in each]
    test = [row for each in rows[:fold] + rows[fold + 1 : 10] for row in each]
    model = sflm_tf.train(train=rows[fold], unlabeled=pool, classes=classes, multi_label=True)
    return {"labelled": len(rows[fold]), "scored": len(test), "micro_f1": model.evaluate(test)["micro_f1"]}
