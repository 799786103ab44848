"""Predictions in the formats of GLUE's and CLUE's leaderboards, and the check on their zip."""

import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.inputs.tasks import Task
from bert_zoo.workflows.benchmark.suites import Leaderboard

Answer = Mapping[str, Any]  # a line of `predict`

_GLUE_HEADER = "index\tprediction\n"


class PredictionFile(NamedTuple):
    """One file of the zip."""

    task: Task
    rows: int  # of the test file that it answers
    path: Path


def as_text(leaderboard: Leaderboard, task: Task, answers: Iterable[Answer]) -> str:
    """One test file's predictions. Leaderboards pair lines by position, so none is skipped or moved."""
    if leaderboard == "glue":
        lines = [f"{index}\t{_glue_prediction(task, answer)}\n" for index, answer in enumerate(answers)]
        return _GLUE_HEADER + "".join(lines)
    return _clue_text(task, list(answers))


def write(path: Path, predictions: Mapping[str, PredictionFile]) -> None:
    """Zips the files under the given names, and checks what it reads back before the zip takes its own name."""
    with files.staged(path) as temporary:
        with temporary.open("wb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, prediction in predictions.items():
                archive.writestr(name, prediction.path.read_bytes())
        with temporary.open("rb") as written, zipfile.ZipFile(written) as archive:
            for name, prediction in predictions.items():
                try:
                    _check(archive.read(name).decode(), prediction)
                except (ValueError, KeyError, TypeError, IndexError) as error:
                    message = f"{prediction.path}: not fit to submit ({error}). Remove it, and run again."
                    raise UserError(message) from None


def _glue_prediction(task: Task, answer: Answer) -> str:
    if task.labels:
        return answer["label"]
    low, high = task.score_range
    return f"{min(max(answer['score'], low), high):.3f}"


def _clue_text(task: Task, answers: Sequence[Answer]) -> str:
    if task.reading is None:
        return _json_lines({"id": index, "label": answer["label"]} for index, answer in enumerate(answers))
    if task.reading.style == "span":
        return _json_object({answer["id"]: answer["answer"] for answer in answers})
    if task.reading.style == "question":
        return _json_lines({"id": answer["id"], "label": answer["choice"]} for answer in answers)
    # ChID comes in two layouts: CLUE's names its blanks like #idiom000378#, and FewCLUE's numbers its rows.
    if str(answers[0]["id"]).startswith("#idiom"):
        return _json_object({answer["id"]: answer["choice"] for answer in answers})
    return _json_lines({"id": answer["id"], "answer": answer["choice"]} for answer in answers)


def _json_object(values: Mapping[str, Any]) -> str:
    return json.dumps(values, ensure_ascii=False, indent=0) + "\n"


def _json_lines(rows: Iterable[Mapping[str, Any]]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _check(text: str, prediction: PredictionFile) -> None:
    """Raises a ValueError unless the text has one possible answer for each row of the test."""
    values = _read_back(text)
    if len(values) != prediction.rows:
        raise ValueError(f"it has {len(values):,} predictions for {prediction.rows:,} rows; test ids must be distinct")
    for value in values:
        if not _is_an_answer(value, prediction.task):
            raise ValueError(f"{value!r} is not an answer of this task")


def _read_back(text: str) -> list[Any]:
    """The predicted values in a file of any of the formats that `as_text` gives."""
    if text.startswith(_GLUE_HEADER):
        rows = [line.split("\t") for line in text.removeprefix(_GLUE_HEADER).splitlines()]
        if [index for index, _ in rows] != [str(index) for index in range(len(rows))]:
            raise ValueError("its rows are not numbered from 0")
        return [value for _, value in rows]
    if text.startswith("{\n"):
        return list(json.loads(text).values())
    return [row.get("label", row.get("answer")) for row in map(json.loads, text.splitlines())]


def _is_an_answer(value: Any, task: Task) -> bool:
    if task.reading:
        return isinstance(value, str if task.reading.style == "span" else int)
    if task.labels:
        return value in task.labels
    low, high = task.score_range
    return low <= float(value) <= high
