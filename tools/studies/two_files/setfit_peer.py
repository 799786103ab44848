"""SetFit (Tunstall et al. 2022) with its paper's settings, on the labelled rows that `sflm train` gets. It resumes.

    python -m tools.studies.two_files.setfit_peer --data=data --output=setfit.json --cases=waimai --model=NAME

It needs the extra `setfit`.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
import setfit
import torch
from absl import app, flags

from tools.studies import runner
from tools.studies.two_files.cases import CASES, records

_DATA = flags.DEFINE_string("data", None, "The folder above intents, own and lm-bff.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file for each run's figures.", required=True)
_CASES = flags.DEFINE_list("cases", None, "Which data sets of single texts to run.", required=True)
_SEEDS = flags.DEFINE_list("seeds", ["13"], "Each seed draws labelled rows.")
_MODEL = flags.DEFINE_string("model", None, "The sentence encoder on the Hugging Face hub.", required=True)

_PAPERS_SETTINGS = {"num_iterations": 20, "batch_size": 16, "num_epochs": 1, "max_length": 256}
_PAPERS_RATE = 2e-5  # as in its scripts; its text says 1e-3


def _measure(case: str, seed: int, model: str) -> dict[str, Any]:
    """On a CPU, the time is that of loading the encoder and training it, with the libraries already imported."""
    rows = CASES[case](Path(_DATA.value), seed)
    train = datasets.Dataset.from_list(records(rows.train))
    started = time.process_time()
    with tempfile.TemporaryDirectory() as work:
        arguments = setfit.TrainingArguments(
            work, body_learning_rate=_PAPERS_RATE, seed=seed, save_strategy="no", report_to="none", **_PAPERS_SETTINGS
        )
        trainer = setfit.Trainer(setfit.SetFitModel.from_pretrained(model), arguments, train)
        trainer.train()
    cpu_seconds = round(time.process_time() - started)
    where = {"device": torch.cuda.get_device_name()} if torch.cuda.is_available() else {"cpu_seconds": cpu_seconds}
    given = trainer.model.predict([row.text for row in rows.test])
    right = sum(label == row.label for label, row in zip(given, rows.test, strict=True))
    return {"accuracy": int(right) / len(rows.test)} | where


def main(_: Sequence[str]) -> None:
    runs = ({"case": name, "seed": int(seed), "model": _MODEL.value} for seed in _SEEDS.value for name in _CASES.value)
    runner.run(Path(_OUTPUT.value), runs, _measure, setfit=setfit.__version__)


if __name__ == "__main__":
    app.run(main)
