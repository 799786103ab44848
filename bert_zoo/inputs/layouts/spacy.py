"""spaCy's training rows, whose `cats` give each class a 0 or a 1. `json_rows` reads its pairs of a text and a dict."""

from bert_zoo.inputs.layouts import python_lists, zero_one
from bert_zoo.inputs.layouts.base import Convert, Record, Records, Wanted


def converter(records: Records, wanted: Wanted) -> Convert | None:
    first = records.first[0]
    has_cats = isinstance(python_lists.parsed(first.get("cats")), dict)
    if wanted.labels != "classes" or not has_cats or wanted.label_column not in (None, "cats"):
        return None
    if "label" in first and not wanted.label_column:
        return None

    def convert(record: Record) -> Record:
        labels = zero_one.marked(python_lists.parsed(record.pop("cats")))
        return record | {wanted.label_column or "label": labels}

    return convert
