"""Five labelled rows that are awkward to store, and ways to write them."""

import csv
import io
import json

import pyarrow

ROWS = [
    ("Crème brûlée, to go; please", "yes"),
    ('"No," she said', "no"),
    ("two\nlines", "yes"),
    ("n/a", "no"),
    ("a fine day out", "yes"),
]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


CLEAN = as_csv([("text", "label"), *ROWS])


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def label_studio_task(text, *results):
    """A task with one annotation for each list of results."""
    return {"id": 1, "data": {"review_body": text}, "annotations": [{"result": each} for each in results]}


def with_class_names(columns, key, names):
    """An Arrow table with the metadata that `datasets` writes for a `ClassLabel`, or for a list of them."""
    feature = {"names": names, "_type": "ClassLabel"}
    if isinstance(columns[key][0], list):
        feature = {"feature": feature, "_type": "List"}
    return pyarrow.table(columns, metadata={"huggingface": json.dumps({"info": {"features": {key: feature}}})})
