"""Prodigy's `db-out`. Each row has the annotator's `answer`, and only an accepted row is an example."""

from bert_zoo.errors import UserError, shorten
from bert_zoo.inputs.layouts.base import Convert, LeftOut, Record, Records, Wanted
from bert_zoo.tables.column_names import plain

_LEFT_OUT = {"reject": "rejected row(s)", "ignore": "ignored row(s)"}
_ANSWERS = ("accept", *_LEFT_OUT)


def converter(records: Records, wanted: Wanted) -> Convert | None:
    answers = [plain(record["answer"]) for record in records.first if record.get("answer")]
    if not wanted.labels or 2 * sum(answer in _ANSWERS for answer in answers) <= len(answers):
        return None
    keys = records.table.keys or ()
    if wanted.labels == "classes" and (wanted.literal or not {"label", "accept"}.intersection(keys)):
        return None
    answer_is_label = plain(wanted.label_column) == "answer"
    if wanted.labels == "classes" and not answer_is_label:
        _refuse_one_question(records)

    def convert(record: Record) -> Record:
        answer = plain(record.pop("answer") or "accept")
        if answer not in _ANSWERS:
            raise UserError(f"the answer '{shorten(answer)}' is not accept, reject or ignore.")
        if answer in _LEFT_OUT and not wanted.literal and not (answer_is_label and answer == "reject"):
            raise LeftOut(_LEFT_OUT[answer])
        if answer_is_label:
            return record | {"answer": answer}
        if wanted.labels == "entities" and "spans" in keys:  # a row with no entity has no `spans`
            return record | {"spans": record["spans"] or []}
        if record.get("accept") is not None and not record.get("label"):  # the options that were ticked
            return record | {"label": record["accept"]}
        return record

    return convert


def _refuse_one_question(records: Records) -> None:
    """Where every row proposes the same label, the rejected rows are the other class."""
    label, *others = {str(record.get("label") or "") for _, record in records}
    if label and not others:
        raise UserError(
            f"{records.table.path}: every row asks whether '{shorten(label)}' applies. "
            "To learn Prodigy's accept and reject as the two classes, pass --label_column=answer."
        )
