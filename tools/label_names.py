"""`sflm train` given only label names, beside sentence embeddings plus logistic regression on the same rows.

    python tools/label_names.py --data_dir=DATA --output=runs/names

DATA holds lm-bff/ and clue/. It needs the extra `parity`, and resumes from OUTPUT/results.json.
"""

import csv
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from absl import app, flags
from sklearn.linear_model import LogisticRegression

from bert_zoo import files
from bert_zoo.inputs import labelled, tasks
from bert_zoo.inputs.examples import Example
from sflm_tf import splits


class Case(NamedTuple):
    task: str
    folder: str
    names: str  # in the task's label order
    mu: int  # pool rows for each labelled row; TREC's smallest class allows 3
    model: str
    embedder: str


_ENGLISH = ("hf://distilbert/distilroberta-base", "sentence-transformers/all-MiniLM-L6-v2")
_CHINESE = ("hf://google-bert/bert-base-chinese", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
_CHANNELS = "故事 文化 娱乐 体育 财经 房产 汽车 教育 科技 军事 旅游 国际 股票 农业 游戏"
CASES = {
    "mr": Case("fewshot/mr", "lm-bff/mr", "negative positive", 4, *_ENGLISH),
    "trec": Case("fewshot/trec", "lm-bff/trec", "description entity abbreviation human location number", 3, *_ENGLISH),
    "tnews": Case("clue/tnews", "clue/tnews", _CHANNELS, 4, *_CHINESE),
}

DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder above lm-bff and clue.", required=True)
OUTPUT = flags.DEFINE_string("output", None, "The folder for models and results.json.", required=True)
TASKS = flags.DEFINE_list("tasks", list(CASES), "Which cases to run.")
SEEDS = flags.DEFINE_list("seeds", ["13"], "A split for each.")
SCORE_ROWS = flags.DEFINE_integer("score_rows", 2000, "Most rows to score, sampled as `sflm experiment` does.")


def command(module: str, *arguments: str) -> str:
    return subprocess.run(
        [sys.executable, "-m", module, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def ours(case: Case, names: dict[str, str], rows: dict[str, Sequence[Example]], work: Path, seed: int) -> float:
    """As a user would run it: two files and a model, with no dev rows."""
    work.mkdir(parents=True, exist_ok=True)
    for part in ("train", "pool", "test"):
        with (work / f"{part}.csv").open("w", encoding="utf-8", newline="") as file:
            table = [("text", "label"), *((row.texts[0], names[str(row.label)]) for row in rows[part])]
            csv.writer(file).writerows(line[:1] if part == "pool" else line for line in table)
    inputs = (f"--model={case.model}", f"--train={work / 'train.csv'}", f"--unlabeled={work / 'pool.csv'}")
    command("sflm_tf", "train", *inputs, f"--seed={seed}", f"--output={work / 'model'}")
    scores = command("bert_zoo", "evaluate", f"--model={work / 'model'}", f"--input={work / 'test.csv'}")
    return json.loads(scores)["accuracy"]


def peer(case: Case, rows: dict[str, Sequence[Example]]) -> float:
    """Unit-length mean embeddings. The regression's strength is chosen on the dev rows, which ours goes without."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(case.embedder)
    model = transformers.AutoModel.from_pretrained(case.embedder).eval()

    def embed(texts: list[str]) -> np.ndarray:
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=128, return_tensors="pt")
        with torch.no_grad():
            total = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        return torch.nn.functional.normalize(total).numpy()

    data = {}
    for part in ("train", "dev", "test"):
        own = sorted(rows[part], key=lambda row: len(row.texts[0]))
        vectors = [embed([row.texts[0] for row in own[at : at + 64]]) for at in range(0, len(own), 64)]
        data[part] = np.concatenate(vectors), [row.label for row in own]
    fitted = (LogisticRegression(C=strength, max_iter=1000).fit(*data["train"]) for strength in (1, 10, 100))
    return float(max(fitted, key=lambda one: one.score(*data["dev"])).score(*data["test"]))


def run(name: str, seed: int) -> dict[str, Any]:
    case, work = CASES[name], Path(OUTPUT.value) / f"{name}-{seed}"
    task, folder = tasks.load(case.task), str(Path(DATA_DIR.value) / case.folder)
    split = splits.draw(labelled.read_task(task, folder, "train"), (), 16, case.mu, seed)
    test = labelled.read_task(task, folder, task.report).examples
    sample = [test[index] for index in np.sort(np.random.RandomState(0).permutation(len(test))[: SCORE_ROWS.value])]
    rows: dict[str, Sequence[Example]] = {"train": split.train, "dev": split.dev, "pool": split.pool, "test": sample}
    names = dict(zip(task.labels, case.names.split(), strict=True))
    scores = {"sflm": ours(case, names, rows, work, seed), "embeddings": peer(case, rows)}
    return {
        "task": name,
        "seed": seed,
        "examples": len(sample),
        "model": case.model,
        "embedder": case.embedder,
    } | scores


def main(_: Sequence[str]) -> None:
    path = Path(OUTPUT.value) / "results.json"

    def done() -> list[dict[str, Any]]:
        return files.read_json(path)["runs"] if path.exists() else []

    for name, seed in ((name, int(seed)) for seed in SEEDS.value for name in TASKS.value):
        if not any((one["task"], one["seed"]) == (name, seed) for one in done()):
            outcome = run(name, seed)
            files.write_json(path, {"runs": [*done(), outcome]})
    print(*map(json.dumps, done()), sep="\n")


if __name__ == "__main__":
    app.run(main)
