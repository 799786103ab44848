"""SetFit (Tunstall et al. 2022) with its paper's settings, beside `sflm train` with the same encoder. It resumes.

    python -m tools.studies.two_files.setfit_peer --data=data --output=setfit.json --cases=waimai --model=NAME

It needs the extra `setfit`.
"""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
import setfit
import torch
from absl import app, flags
from sentence_transformers.base.losses.merged_forward import embed_columns
from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss

from bert_zoo.devices import hardware
from tools.studies import runner
from tools.studies.two_files import lean_encoder, ours
from tools.studies.two_files.cases import CASES, Case, records

_DATA = flags.DEFINE_string("data", None, "The folder above intents, own and lm-bff.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file for each run's figures.", required=True)
_CASES = flags.DEFINE_list("cases", None, "Which data sets of single texts to run.", required=True)
_SEEDS = flags.DEFINE_list("seeds", ["13"], "Each seed draws labelled rows.")
_MODEL = flags.DEFINE_string("model", None, "The sentence encoder on the Hugging Face hub.", required=True)
_LEAN = flags.DEFINE_bool("lean", False, "Run SetFit alone, and spare it needless work. Its time is then not its own.")

_PAPERS_SETTINGS = {"num_iterations": 20, "batch_size": 16, "num_epochs": 1, "max_length": 256}
_PAPERS_RATE = 2e-5  # as in its scripts; its text says 1e-3


class _InOnePass(CosineSimilarityLoss):
    """SetFit's loss, with both sides of the pairs in one batch."""

    def forward(self, sentence_features: Any, labels: torch.Tensor) -> torch.Tensor:
        vectors = embed_columns(self.model, sentence_features, separate_first=False)
        return self.compute_loss_from_embeddings(vectors, labels)


def _peer(case: Case, seed: int, model: str) -> dict[str, Any]:
    """The time is that of loading the encoder and training it, with the libraries already imported.

    It trains in mixed bfloat16 where the CPU has instructions for that.
    """
    train = datasets.Dataset.from_list(records(case.train))
    has_bfloat16 = hardware.cpu_has_bfloat16()
    started = time.process_time()
    # The cache would hold the first step's weights for the whole run.
    with tempfile.TemporaryDirectory() as work, torch.autocast("cpu", enabled=has_bfloat16, cache_enabled=False):
        arguments = setfit.TrainingArguments(
            work, body_learning_rate=_PAPERS_RATE, seed=seed, save_strategy="no", report_to="none", **_PAPERS_SETTINGS
        )
        arguments.loss = _InOnePass if _LEAN.value else CosineSimilarityLoss
        trainer = setfit.Trainer(setfit.SetFitModel.from_pretrained(model, device="cpu"), arguments, train)
        texts, labels = trainer.dataset_to_parameters(train)
        with _lean(trainer.model.model_body, texts) if _LEAN.value else contextlib.nullcontext():
            trainer.train_embeddings(texts, labels)
        trainer.train_classifier(texts, labels)
    cpu_seconds = round(time.process_time() - started)
    given = trainer.model.predict([row.text for row in case.test])
    right = sum(label == row.label for label, row in zip(given, case.test, strict=True))
    return {"accuracy": int(right) / len(case.test), "cpu_seconds": cpu_seconds, "bfloat16": has_bfloat16}


def _lean(body: Any, texts: list[str]) -> contextlib.AbstractContextManager[None]:
    token_ids = itertools.chain([body.tokenizer.pad_token_id], *body.tokenizer(texts)["input_ids"])
    return lean_encoder.training_on(body[0].auto_model, token_ids)


def _measure(case: str, seed: int, encoder: str) -> dict[str, Any]:
    rows = CASES[case](Path(_DATA.value), seed)
    if _LEAN.value:
        return {"setfit": _peer(rows, seed, encoder)}
    with tempfile.TemporaryDirectory() as work:
        figures = ours.figures(rows, Path(work), f"--model=hf://{encoder}", "--method=embedding")
    return figures | {"setfit": _peer(rows, seed, encoder)}


def main(_: Sequence[str]) -> None:
    encoder = _MODEL.value
    runs = ({"case": name, "seed": int(seed), "encoder": encoder} for seed in _SEEDS.value for name in _CASES.value)
    runner.run(Path(_OUTPUT.value), runs, _measure, setfit=setfit.__version__)


if __name__ == "__main__":
    app.run(main)
