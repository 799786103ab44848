"""`sflm train` given only two files, beside sentence vectors with logistic regression on the same labelled rows.

    python -m tools.studies.two_files --data=data --output=runs/two-files --cases=banking77,yelp --seeds=13,21,42

`--data` has the layout of the tests' data/. The command needs the extra `parity`, and resumes in `--output`.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

from tools.studies import runner
from tools.studies.two_files import ours
from tools.studies.two_files.cases import CASES, Case

_DATA = flags.DEFINE_string("data", None, "The folder above intents, own and lm-bff.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The folder for the models and results.json.", required=True)
_CASES = flags.DEFINE_list("cases", list(CASES), "Which data sets to run.")
_SEEDS = flags.DEFINE_list("seeds", ["13"], "Each seed draws labelled rows and a pool.")
_PEERS = flags.DEFINE_list(
    "peers",
    ["all-MiniLM-L6-v2", "all-mpnet-base-v2", "paraphrase-multilingual-MiniLM-L12-v2"],
    "The sentence-transformers models to compare with.",
)
_CALIBRATE = flags.DEFINE_bool("calibrate", True, "Cross-validate a prompt. That takes time, and changes no label.")


@functools.cache  # every seed scores the same rows
def _peers_vectors(model_name: str, texts: tuple[str, ...]) -> Any:
    import sentence_transformers

    model = sentence_transformers.SentenceTransformer(f"sentence-transformers/{model_name}")
    return model.encode(list(texts), normalize_embeddings=True)


def _peer(case: Case, model_name: str) -> float:
    """The regression gets the best of three strengths on the scored rows themselves, which favours it."""
    from sklearn.linear_model import LogisticRegression

    train, test = (
        (_peers_vectors(model_name, tuple(row.text for row in rows)), [row.label for row in rows])
        for rows in (case.train, case.test)
    )
    return max(LogisticRegression(C=strength, max_iter=1000).fit(*train).score(*test) for strength in (1, 10, 100))


def _measure(case: str, seed: int) -> dict[str, Any]:
    rows = CASES[case](Path(_DATA.value), seed)
    sizes = {"labelled": len(rows.train), "pool": len(rows.pool), "scored": len(rows.test)}
    figures = ours.figures(rows, Path(_OUTPUT.value, f"{case}-{seed}"), f"--calibrate={_CALIBRATE.value}")
    peers = {"peers": {model: _peer(rows, model) for model in _PEERS.value}}
    return sizes | figures | peers


def main(_: Sequence[str]) -> None:
    cases = ({"case": name, "seed": int(seed)} for seed in _SEEDS.value for name in _CASES.value)
    runner.run(Path(_OUTPUT.value, "results.json"), cases, _measure)


if __name__ == "__main__":
    app.run(main)
