"""Flips some of SST-2's labels, and sees how many `relabel` finds and what correcting them gains.

python -m tools.studies.flipped_labels --model=MODEL --data_dir=glue/SST-2 --output=runs/flipped

A person is stood in for by the true labels, which are put back on the rows at the top of the list and on no others.
"""

import csv
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

import bert_zoo
from bert_zoo import tf_startup
from bert_zoo.fileio import files
from bert_zoo.settings import defaults

_MODEL = flags.DEFINE_string("model", None, "A pre-trained English model.", required=True)
_DATA = flags.DEFINE_string("data_dir", None, "GLUE's SST-2 folder.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A folder to work in. The same command resumes there.", required=True)
_SAMPLE = flags.DEFINE_integer("sample", 0, "Fixes which rows are drawn and flipped.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "Fine-tuning runs on each set of labels.")

ROWS = 3000
FLIPPED = 300
READ = 300  # rows at the top of the list, whose true labels are put back
_BASE_WIDTH = 768
HEADER = ("text", "label")


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> Path:
    with files.staged(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def draw_rows() -> tuple[list[tuple[str, int]], set[int]]:
    """A sample of SST-2's texts with their true labels, and the numbers of the rows to flip."""
    generator = random.Random(_SAMPLE.value)
    lines = Path(str(_DATA.value), "train.tsv").read_text().splitlines()[1:]
    rows = []
    for line in generator.sample(lines, ROWS):
        text, label = line.split("\t")
        rows.append((text, int(label)))
    return rows, set(generator.sample(range(ROWS), FLIPPED))


def correct(flipped_file: Path, true_labels: Sequence[int], output: Path) -> list[int]:
    """Ranks the rows, and writes them to `output` with the top ones' true labels. Returns the ranked row numbers."""
    suspects_file = output.with_name("suspects.csv")
    if not suspects_file.exists():
        bert_zoo.relabel(model=str(_MODEL.value), input=flipped_file, output=suspects_file)
    header, *suspects = csv.reader(suspects_file.read_text("utf-8-sig").splitlines())
    # A suspect's first cell is its row number, and its last is left for the correction.
    corrections = [[*cells[:-1], true_labels[int(cells[0])]] for cells in suspects[:READ]]
    corrections_file = write_csv(output.with_name("read.csv"), [header, *corrections])
    bert_zoo.relabel(input=flipped_file, corrections=corrections_file, output=output, overwrite=True)
    return [int(cells[0]) for cells in suspects]


def dev_accuracies(train_file: Path, learning_rate: float) -> list[float]:
    """Fine-tunes on the file once for each seed, and scores each model on SST-2's dev rows."""
    accuracies = []
    for seed in range(_SEEDS.value):
        model = bert_zoo.finetune(
            model=_MODEL.value,
            train=train_file,
            dev_fraction=0,
            learning_rate=learning_rate,
            seed=seed,
            output=train_file.with_name(f"{train_file.stem}-{seed}"),
        )
        accuracies.append(round(model.evaluate(task="glue/sst2", data_dir=_DATA.value)["accuracy"], 4))
    return accuracies


def main(_: list[str]) -> None:
    with tf_startup.starting():
        import tensorflow  # noqa: F401
    folder = Path(str(_OUTPUT.value))
    clean_rows, flipped = draw_rows()
    noisy_rows = [(text, 1 - label if number in flipped else label) for number, (text, label) in enumerate(clean_rows)]
    write_csv(folder / "clean.csv", [HEADER, *clean_rows])
    write_csv(folder / "flipped.csv", [HEADER, *noisy_rows])
    ranked = correct(folder / "flipped.csv", [label for _, label in clean_rows], folder / "corrected.csv")

    width = bert_zoo.load(str(_MODEL.value)).backbone.config.hidden_size
    rate = defaults.GOOGLE_RATE * _BASE_WIDTH / width
    results = {
        "model": _MODEL.value,
        "sample": _SAMPLE.value,
        "rows": ROWS,
        "flipped": FLIPPED,
        "listed": len(ranked),
        "read": READ,
        "flipped_among_read": len(flipped.intersection(ranked[:READ])),
        "dev": {name: dev_accuracies(folder / f"{name}.csv", rate) for name in ("flipped", "corrected", "clean")},
    }
    files.write_json(folder / "flipped-labels.json", results, compact=True)
    print(results)


if __name__ == "__main__":
    app.run(main)
