"""Finds what limits the gain of pre-training Origin from scratch on TNEWS, with one change at a time.

    python -m tools.studies.pretraining_gain --data=data --work=runs/gain --output=pretraining-gain.json

The unchanged recipe is that of the table of encoders from scratch. Each start is pre-trained once, and is then
fine-tuned with each rate and seed.
"""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import numpy as np
from absl import app, flags

import bert_zoo
from bert_zoo import kinds
from bert_zoo.fileio import files
from bert_zoo.inputs import tasks
from bert_zoo.inputs.examples import Example
from bert_zoo.workflows.compare import significance
from tools.accelerator import studies
from tools.studies import runner

STARTS = (studies.CONTROL, "unchanged", "with_headlines", "twice_the_steps")

_DATA = flags.DEFINE_string("data", None, "A folder with the layout of the tests' data/.", required=True)
_WORK = flags.DEFINE_string("work", None, "A folder for the records and the models.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file of results, from which the study resumes.", required=True)
_STARTS = flags.DEFINE_list("starts", list(STARTS), "How the encoder is pre-trained.")
_RATES = flags.DEFINE_list("rates", ["3e-4"], "The rates of fine-tuning.")
_SEEDS = flags.DEFINE_list("seeds", ["0", "1", "2"], "The seeds of fine-tuning.")

_PRECISION: Final = "bfloat16"


def _tnews(data: Path, split: str) -> Sequence[Example]:
    task = tasks.load("clue/tnews")
    return kinds.of_task(task).read_task(task, str(data / "clue" / "tnews"), split).examples


def _corpus(data: Path) -> str:
    return str(data / "corpus" / "zh" / "*.txt")


def _records(data: Path, work: Path, with_headlines: bool) -> Path:
    """The records of the corpus. The headlines are TNEWS's training texts, each as a document with no label."""
    inputs = _corpus(data)
    if with_headlines:
        documents = (" ".join(row.texts[0].split()) + "\n\n" for row in _tnews(data, "train"))
        files.write_text(work / "headlines.txt", "".join(documents))
        inputs += f",{work / 'headlines.txt'}"
    output = work / ("with_headlines" if with_headlines else "own_vocabulary")
    bert_zoo.data(input=inputs, vocab=work / "vocab.txt", max_length=64, next_sentence=False, output=output)
    return output


def _pretrained(data: Path, work: Path, start: str, recipe: studies.Flags) -> Path:
    """The folder of the model that `recipe` gives with the change that `start` names."""
    steps = recipe["steps"] * (2 if start == "twice_the_steps" else 1)
    changes = {"data": _records(data, work, start == "with_headlines"), "steps": steps}
    output = work / f"pretrained-{start}"
    bert_zoo.pretrain(**recipe | changes, precision=_PRECISION, output=output)
    return output


def _measure(data: Path, work: Path, start: str, learning_rate: float, seed: int) -> dict[str, Any]:
    """One run's accuracy on the dev rows as its `score`, and its accuracies with each group of them `left_out`."""
    pretraining, finetuning = studies.stages_from_scratch("origin", data, work)
    if start != studies.CONTROL:
        for flag in ("encoder", "set", "vocab"):
            del finetuning[flag]
        finetuning["model"] = _pretrained(data, work, start, pretraining)
    finetuning |= {"learning_rate": learning_rate, "seed": seed, "precision": _PRECISION}
    model = bert_zoo.finetune(**finetuning, output=work / f"tnews-{start}-{learning_rate:g}-{seed}")

    rows = _tnews(data, "dev")
    answers = model.predict([row.texts[0] for row in rows])
    is_right = np.array([answer["label"] == row.label for answer, row in zip(answers, rows, strict=True)])
    left_out = significance.left_out(lambda kept: round(is_right[kept].mean(), 6), len(rows))
    return {"score": is_right.mean(), "left_out": left_out}


def main(_: list[str]) -> None:
    if unknown := set(_STARTS.value) - set(STARTS):
        raise app.UsageError(f"--starts has {sorted(unknown)}, but takes only {', '.join(STARTS)}.")
    data, work = Path(_DATA.value), Path(_WORK.value)
    if not (work / "vocab.txt").exists():
        bert_zoo.vocab(input=_corpus(data), size=6000, output=work / "vocab.txt")
    cases = (
        {"start": start, "learning_rate": float(rate), "seed": int(seed)}
        for start, rate, seed in itertools.product(_STARTS.value, _RATES.value, _SEEDS.value)
    )
    runner.run(Path(_OUTPUT.value), cases, functools.partial(_measure, data, work))


if __name__ == "__main__":
    app.run(main)
