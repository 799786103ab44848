"""Times a classifier's exports beside ONNX Runtime and OpenVINO, from raw text, and scores each on a task's dev rows.

python -m tools.speed.serving --model=runs/sst2 --task=glue/sst2 --data_dir=SST-2 --output=serving.json

The model may also be a published classifier whose classes are in the task's order. It needs the extra `onnx`,
and an idle Linux machine.
"""

import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import bert_zoo
from bert_zoo import console
from bert_zoo.fileio import files
from bert_zoo.inputs import labelled, tasks
from bert_zoo.runs import output_file
from tools.speed import race, tables
from tools.speed.race import Contender

FORMAT_VERSION = 1
_REQUESTS_IN_A_ROUND = {1: 64, 32: 4}  # by the number of rows in a request
_CALIBRATION_TEXTS = 64

_MODEL = flags.DEFINE_string("model", None, "A classifier that was trained on the task.", required=True)
_STUDENTS = flags.DEFINE_list("students", [], "Model folders to time beside it, in int8.")
_TASK = flags.DEFINE_string("task", None, "A task of single texts.", required=True)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The task's folder.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A new JSON file for every round's time.", required=True)
_ROUNDS = flags.DEFINE_integer("rounds", 3, "Timed rounds.", lower_bound=1)
_MOST_ROWS = flags.DEFINE_integer("most_rows", 10_000, "The most dev rows to score.", lower_bound=128)


def make_contenders(work: Path, calibration: list[str]) -> list[Contender]:
    """Exports and converts the models into the folder `work`. `calibration` has texts on which to fix ranges."""
    model = str(_MODEL.value)

    def exported(name: str, source: str, **options: Any) -> Contender:
        version = bert_zoo.export(model=source, output=work / name, signatures=["text"], **options)
        return Contender(name, sys.executable, "ours", {"export": str(version)}, race.ONEDNN_ON)

    checkpoint = str(bert_zoo.convert(model=model, to="hf", output=work / "checkpoint"))
    return [
        exported("ours", model),
        exported("ours, int8", model, quantize="int8"),
        Contender("ONNX Runtime", sys.executable, "onnx_runtime", {"checkpoint": checkpoint, "int8": False}),
        Contender("ONNX Runtime, int8", sys.executable, "onnx_runtime", {"checkpoint": checkpoint, "int8": True}),
        Contender("OpenVINO, int8", sys.executable, "open_vino", {"checkpoint": checkpoint, "train": calibration}),
        *(exported(f"{Path(student).name}, int8", student, quantize="int8") for student in _STUDENTS.value),
    ]


def run(work: Path) -> None:
    """Times requests of each size, and stores the results. `work` is a folder for the exports."""
    output = output_file.claim(str(_OUTPUT.value), overwrite=False)
    task = tasks.load(str(_TASK.value))
    dev = labelled.read_task(task, _DATA_DIR.value, task.report)
    texts = [example.texts[0] for example in dev.examples][: _MOST_ROWS.value]
    files.write_json(work / "dev.json", {"texts": texts, "targets": list(dev.targets[: len(texts)])})
    train = labelled.read_task(task, _DATA_DIR.value, "train").examples
    calibration = [example.texts[0] for example in random.Random(0).sample(train, min(len(train), _CALIBRATION_TEXTS))]
    contenders = make_contenders(work, calibration)

    results = {"format_version": FORMAT_VERSION, **race.machine(), "model": _MODEL.value, "task": _TASK.value}
    results |= {"scored": len(texts), "rows": {}}
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.with_suffix(".log").open("a") as log, race.Races(log) as races:
        for size, requests in _REQUESTS_IN_A_ROUND.items():
            job = {"work": "serve", "steps": requests, "batch_size": size, "texts": texts[: size * requests]}
            if size > 1:
                job["dev"] = str(work / "dev.json")
            entrants = [
                each._replace(job=each.job | job | {"predictions": str(work / f"{each.name}.npy")})
                for each in contenders
            ]
            results["rows"][str(size)] = races.run(entrants, _ROUNDS.value)
    for name, scored in results["rows"]["32"].items():
        is_changed = np.load(work / f"{name}.npy") != np.load(work / "ours.npy")
        scored["changed"] = round(float(is_changed.mean()), 4)
    files.write_json(output, results, compact=True)
    print(console.table(tables.serving(results)), console.table(tables.loading(results)), sep="\n\n")


def main(_: list[str]) -> None:
    try:
        with tempfile.TemporaryDirectory() as work:
            run(Path(work))
    except bert_zoo.UserError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    app.run(main)
