"""Sets `distill --student=fastest` against its teacher, on SST-2 and on Banking77.

python -m tools.studies.fastest_student train --data=data --work=runs/students --output=fastest-student.json
python -m tools.studies.fastest_student time --data=data --work=runs/students --output=fastest-student-speed.json

`train` makes the teachers and the students, scores them, and resumes. `time` then races each student's exports against
its teacher in ONNX Runtime's int8. That needs the extra `onnx`, and an idle Linux machine.
"""

import functools
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from absl import app, flags

import bert_zoo
import sflm_tf
from bert_zoo.fileio import files
from tools.speed import race
from tools.speed.race import Contender
from tools.studies import runner
from tools.studies.two_files import cases
from tools.studies.two_files.cases import Row

_DATA = flags.DEFINE_string("data", None, "The folder that holds glue/, lm-bff/ and intents/.", required=True)
_WORK = flags.DEFINE_string("work", None, "A folder for the models.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file for the figures.", required=True)
_CASES = flags.DEFINE_list("cases", "sst2,banking77_minilm,banking77_mpnet", "The data sets, each with its teacher.")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "Timed rounds.", lower_bound=1)

_REQUESTS_IN_A_ROUND = 96
_PEER = "teacher, ONNX Runtime, int8"


class Case(NamedTuple):
    """A teacher, the rows whose texts the student learns from, and the rows that are scored."""

    teacher: Callable[[], Any]  # makes it, unless it is there already
    pool: list[Row]
    test: list[Row]


def _sst2(data: Path, folder: Path) -> Case:
    """The pool has whole sentences, as a user's would. GLUE's own training file is cut into phrases already."""

    def rows(path: Path) -> list[Row]:
        lines = (line.split("\t") for line in path.read_text("utf-8").splitlines()[1:])
        return [Row(text, ("NEGATIVE", "POSITIVE")[int(label)]) for text, label in lines]

    teacher = "hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return Case(lambda: teacher, rows(data / "lm-bff/SST-2/train.tsv"), rows(data / "glue/SST-2/dev.tsv"))


def _banking77(encoder: str, data: Path, folder: Path) -> Case:
    """The teacher is a linear head on a sentence `encoder`, fitted to the 20 validation rows of each class."""
    pool, labelled, test = (cases.parallel_lines(data / "intents/banking77" / s) for s in ("train", "valid", "test"))

    def teacher() -> Any:
        return sflm_tf.train(
            model=f"hf://sentence-transformers/{encoder}",
            method="embedding",
            contrastive_steps=0,
            train=cases.records(labelled),
            output=folder / "teacher",
        )

    return Case(teacher, pool, test)


_MAKERS: dict[str, Callable[[Path, Path], Case]] = {
    "sst2": _sst2,
    "banking77_minilm": functools.partial(_banking77, "all-MiniLM-L6-v2"),
    "banking77_mpnet": functools.partial(_banking77, "all-mpnet-base-v2"),
}


def _case(name: str) -> tuple[Case, Path]:
    """A case, and the folder of its models."""
    folder = Path(str(_WORK.value), name)
    return _MAKERS[name](Path(str(_DATA.value)), folder), folder


def train(case: str) -> dict[str, Any]:
    """Makes a case's teacher and student, and gives their scores."""
    (make_teacher, pool, test), folder = _case(case)
    teacher, texts = make_teacher(), cases.records(pool, with_labels=False)
    student = bert_zoo.distill(model=teacher, input=texts, student="fastest", output=folder / "student")
    report = files.read_json(folder / "student" / "distillation.json")
    figures = {"texts": len(pool), "scored": len(test), "agreement": round(report["agreement"], 4)}
    for name, model in (("teacher", teacher), ("student", student)):
        accuracy = bert_zoo.evaluate(model=model, input=cases.records(test))["accuracy"]
        figures[name] = {"accuracy": round(accuracy, 4), "parameters": report[name]["parameters"]}
    return figures


def time(case: str) -> dict[str, Any]:
    """Races a case's contenders on requests of one row. The student's exports are made anew, and are scored too."""
    (make_teacher, _, test), folder = _case(case)
    checkpoint, student = folder / "checkpoint", bert_zoo.load(folder / "student")
    if not checkpoint.exists():
        bert_zoo.convert(model=make_teacher(), to="hf", output=checkpoint)
    texts = [row.text for row in test]
    job = {"work": "serve", "steps": _REQUESTS_IN_A_ROUND, "batch_size": 1}
    job["texts"] = random.Random(0).sample(texts, _REQUESTS_IN_A_ROUND)

    with tempfile.TemporaryDirectory() as scratch, (folder / "race.log").open("a") as log:
        dev = Path(scratch, "dev.json")
        files.write_json(dev, {"texts": texts, "targets": [student.labels.index(row.label) for row in test]})

        def exported(name: str, **options: Any) -> Contender:
            version = student.export(Path(scratch, name), signatures=["text"], **options)
            paths = {"export": str(version), "dev": str(dev)}
            return Contender(name, sys.executable, "ours", job | paths, race.ONEDNN_ON)

        peer = Contender(_PEER, sys.executable, "onnx_runtime", job | {"checkpoint": str(checkpoint), "int8": True})
        timings = race.run([peer, exported("student"), exported("student, int8", quantize="int8")], _ROUNDS.value, log)

    for each in timings.values():
        speeds = [theirs / own for theirs, own in zip(timings[_PEER]["seconds"], each["seconds"], strict=True)]
        each["ms"] = round(1000 * statistics.median(each["seconds"]), 2)
        each["speed"] = round(statistics.median(speeds), 1)
    return timings


def main(arguments: list[str]) -> None:
    steps = {"train": train, "time": time}
    if len(arguments) != 2 or arguments[1] not in steps:
        raise app.UsageError("Name one step: train or time.")
    step = steps[arguments[1]]
    about = race.machine() if step is time else {}
    runner.run(Path(str(_OUTPUT.value)), ({"case": name} for name in _CASES.value), step, format_version=1, **about)


if __name__ == "__main__":
    app.run(main)
