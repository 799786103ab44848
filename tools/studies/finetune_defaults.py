"""`finetune` with no flag but the model: its accuracy and its calibration error on test rows. It resumes.

    python -m tools.studies.finetune_defaults --data=data --output=runs/defaults --cases=imdb --model=NAME

`--data` has the layout of the tests' data/.
"""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

import bert_zoo
from bert_zoo.fileio import files
from tools.studies import runner
from tools.studies.two_files import cases
from tools.studies.two_files.cases import Row


def _banking77(data: Path) -> tuple[list[Row], list[Row]]:
    train, test = (cases.parallel_lines(data / "intents/banking77" / split) for split in ("train", "test"))
    return train, test


def _clinc150(data: Path) -> tuple[list[Row], list[Row]]:
    splits = cases.clinc150_splits(data)
    return splits["train"], splits["test"]


def _imdb(data: Path) -> tuple[list[Row], list[Row]]:
    return cases.film_reviews(data, "dev"), cases.film_reviews(data, "test")


def _three_a_class(data: Path) -> tuple[list[Row], list[Row]]:
    """Three of Banking77's rows for each class, and a few more of one, which alone could spare a dev row."""
    train, test = _banking77(data)
    few = cases.draw(train, test, seed=0, shots=3).train
    return few + [row for row in train if row.label == few[0].label and row not in few][:4], test


def _small_file(case: str, rows_a_class: int, data: Path) -> tuple[list[Row], list[Row]]:
    """Too few rows to spare 30 as dev."""
    source = cases.CASES[case](data, 13)
    return cases.draw(source.pool, [], seed=0, shots=rows_a_class).train, source.test


_CASES: dict[str, Callable[[Path], tuple[list[Row], list[Row]]]] = {
    "banking77": _banking77,
    "clinc150": _clinc150,
    "three_a_class": _three_a_class,
    "small_sst2": functools.partial(_small_file, "sst2", 100),
    "small_ag_news": functools.partial(_small_file, "ag_news", 15),
    "imdb": _imdb,
}

_DATA = flags.DEFINE_string("data", None, "The folder above intents and own.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The folder for the models and results.json.", required=True)
_NAMES = flags.DEFINE_list("cases", list(_CASES), "Which data sets to run.")
_MODEL = flags.DEFINE_string("model", "hf://google/bert_uncased_L-2_H-128_A-2", "The model to start from.")
_SEEDS = flags.DEFINE_list("seeds", ["0"], "The seeds to train with.")


def _measure(case: str, seed: int, model: str) -> dict[str, Any]:
    train, test = ([row._asdict() for row in rows] for rows in _CASES[case](Path(_DATA.value)))
    folder = Path(_OUTPUT.value, f"{case}-{seed}")
    started = time.process_time()
    trained = bert_zoo.finetune(model=model, train=train, seed=seed, output=folder)
    figures = {"rows": len(train), "core_seconds": round(time.process_time() - started)}
    card = files.read_json(folder / "zoo.json")
    return figures | {name: card[name] for name in ("max_length", "temperature")} | trained.evaluate(test)


def main(_: Sequence[str]) -> None:
    runs = ({"case": name, "seed": int(seed), "model": _MODEL.value} for seed in _SEEDS.value for name in _NAMES.value)
    runner.run(Path(_OUTPUT.value, "results.json"), runs, _measure)


if __name__ == "__main__":
    app.run(main)
