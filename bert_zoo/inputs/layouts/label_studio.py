"""Label Studio's JSON export, in which a task has its `data` and its `annotations`, and the flat JSON-MIN and CSV."""

import collections
import json
from collections.abc import Iterator
from typing import Any

from bert_zoo.errors import UserError, some
from bert_zoo.inputs.layouts import python_lists
from bert_zoo.inputs.layouts.base import Convert, LeftOut, Record, Records, Wanted

# The types of result that hold each kind of label.
_TYPES = {"classes": ("choices", "taxonomy", "rating", "number"), "entities": ("labels",)}


def converter(records: Records, wanted: Wanted) -> Convert | None:
    first = records.first[0]
    if wanted.labels and {"annotation_id", "annotator"} <= first.keys():
        return _flat_converter(records, wanted)
    if not isinstance(first.get("data"), dict) or not {"annotations", "completions", "id"} & first.keys():
        return None
    if wanted.labels is None or (wanted.label_column in first["data"] and wanted.label_column != "label"):
        return _data_of
    if not {"annotations", "completions"} & first.keys():
        return None
    control = _control(records, wanted)
    key = wanted.label_column or ("label" if wanted.labels == "classes" else "entities")
    return lambda task: _data_of(task) | {key: _agreed_labels(task, control, _TYPES[str(wanted.labels)])}


def _data_of(task: Record) -> Record:
    """The task's `id` and its data. A lone field is the text, whatever the project calls it."""
    data = task["data"]
    fields = {"text": next(iter(data.values()))} if len(data) == 1 else data
    return ({"id": task["id"]} if "id" in task else {}) | fields


def _annotations(task: Record) -> list[Record]:
    """Those that were not skipped. One that is marked as the ground truth rules out the others."""
    given = task.get("annotations") or task.get("completions") or []
    finished = [each for each in given if not each.get("was_cancelled")]
    return [each for each in finished if each.get("ground_truth")] or finished


def _control(records: Records, wanted: Wanted) -> str:
    """The name of the question whose answers are the labels. A project may ask several."""
    path, types = records.table.path, _TYPES[str(wanted.labels)]
    names: dict[str, None] = {}
    for line, task in records:
        try:
            results = [result for each in _annotations(task) for result in each["result"]]
            names |= dict.fromkeys(result["from_name"] for result in results if result["type"] in types)
        except (AttributeError, LookupError, TypeError):
            raise UserError(f"{records.table.place(line)}: this is not a task as Label Studio writes it.") from None
    if wanted.label_column in names:
        return str(wanted.label_column)
    if not names:
        advice = "If they mark entities, use `finetune --tagging`." if wanted.labels == "classes" else ""
        raise UserError(f"{path}: none of Label Studio's annotations in it holds {wanted.labels}. {advice}".strip())
    if len(names) > 1 or wanted.label_column not in (None, "label"):
        raise UserError(f"{path}: its annotations answer {some(names)}. Name one of those with --label_column.")
    return next(iter(names))


def _agreed_labels(task: Record, control: str, types: tuple[str, ...]) -> list[Any]:
    """The labels that more than half of the task's annotators gave."""
    votes: collections.Counter[str] = collections.Counter()
    for annotation in _annotations(task):
        results = [each for each in annotation["result"] if each["type"] in types and each["from_name"] == control]
        labels = [label for result in results for label in _labels(result)]
        votes[json.dumps(sorted(labels, key=str))] += 1
    if not votes:
        raise LeftOut("task(s) with no annotation")
    ((winner, count),) = votes.most_common(1)
    if 2 * count <= votes.total():
        raise LeftOut("task(s) whose annotators disagree")
    return json.loads(winner)


def _labels(result: Record) -> Iterator[Any]:
    value = result["value"]
    answer = value[result["type"]]
    if result["type"] == "labels":
        yield {"start": value["start"], "end": value["end"], "labels": answer, "text": value.get("text")}
    elif result["type"] == "taxonomy":
        yield from ("/".join(path) for path in answer)
    else:
        yield from answer if isinstance(answer, list) else [answer]


def _flat_converter(records: Records, wanted: Wanted) -> Convert | None:
    """A flat export leaves an empty answer out, and writes several choices as {"choices": [...]}."""

    def convert(record: Record) -> Record:
        if not record["annotation_id"]:
            raise LeftOut("task(s) with no annotation")
        key = wanted.label_column or "label"
        if wanted.labels == "entities" and key in record:
            return record | {key: record[key] or []}
        return {name: _choices(cell) for name, cell in record.items()}

    return None if wanted.literal and wanted.labels == "classes" else convert


def _choices(cell: Any) -> Any:
    value = python_lists.parsed(cell)
    return value["choices"] if isinstance(value, dict) and value.keys() == {"choices"} else cell
