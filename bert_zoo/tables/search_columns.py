"""Finds the query, passage, relevance and negatives in a table for search."""

from typing import NamedTuple

from bert_zoo.errors import UserError
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import column_names
from bert_zoo.tables.column_names import plain
from bert_zoo.tables.columns import Columns, Sample, find_top
from bert_zoo.tables.rows import Table

YES_AND_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_KNOWN = {*column_names.KNOWN, *column_names.QUERIES, *column_names.PASSAGES, *column_names.RELEVANCES, "negative"}
_RELEVANCE_WORDS = {*column_names.RELEVANCES, "rating", "judgement", "judgment"}


class SearchColumns(NamedTuple):
    """`columns` has the query and the passage as its texts, and the relevance as its label."""

    columns: Columns
    negatives: list[int]


def find(table: Table, settings: FileSettings) -> SearchColumns:
    """A flag decides first, then a well-known name, and last the order: query, passage, negatives."""
    flags = {name: getattr(settings, name) for name in ("text_column", "pair_column", "label_column")}
    flagged_names = {plain(name) for name in flags.values() if name and not name.lstrip("-").isdigit()}
    first_line, names, rows = find_top(table, _KNOWN | flagged_names, settings.header)
    sample = Sample(table.path, names, [row.cells for row in rows])
    query, passage, label = (sample.from_flag(value, flag) for flag, value in flags.items())

    def left_over() -> list[int]:
        return [index for index in range(sample.width) if index not in (query, passage, label, *negatives)]

    def by_name(likely_names: tuple[str, ...]) -> int | None:
        return next((index for index in sample.all_named(likely_names, ()) if index in left_over()), None)

    negatives: list[int] = []
    negatives += [index for index in left_over() if column_names.NEGATIVE.fullmatch(sample.name(index) or "")]
    query = by_name(column_names.QUERIES) if query is None else query
    passage = by_name(column_names.PASSAGES) if passage is None else passage
    label = by_name(column_names.RELEVANCES) if label is None else label

    texts = [index for index in left_over() if _holds_texts(sample, index)]
    missing = [query, passage].count(None)
    if missing and not names and len(texts) > missing == 2:
        texts, negatives = texts[:2], texts[2:]
    if missing and len(texts) != missing:
        role, flag = ("query", "text_column") if query is None else ("passage", "pair_column")
        raise UserError(
            f"{table.path}: cannot tell which column holds the {role}. Call it '{role}', or name it with --{flag}. "
            f"Its columns: {sample.listing()}."
        )
    query = texts.pop(0) if query is None else query
    passage = texts.pop(0) if passage is None else passage
    if label is None:
        label = _unnamed_label(sample, left_over())
    if len({query, passage, label}) < 3:
        raise UserError(f"{table.path}: the query, passage and label columns must be different ones.")
    return SearchColumns(Columns(first_line, sample.width, names, (query, passage), label), negatives)


def _holds_texts(sample: Sample, index: int) -> bool:
    is_id = not sample.name_words(index).isdisjoint({"id", "qid", "pid"})
    return sample.has_data(index) and sample.has_words(index) and not (is_id or _is_yes_or_no(sample, index))


def _is_yes_or_no(sample: Sample, index: int) -> bool:
    values = set(map(plain, sample.strings(index)))
    return bool(values) and values <= {"0", "1", "0.0", "1.0", *YES_AND_NO}


def _unnamed_label(sample: Sample, left_over: list[int]) -> int | None:
    """With no label every passage counts as relevant, so a column that may hold one is never passed over."""
    candidates = [index for index in left_over if sample.has_data(index)]
    if sample.names:
        candidates = [
            index
            for index in candidates
            if _is_yes_or_no(sample, index) or not sample.name_words(index).isdisjoint(_RELEVANCE_WORDS)
        ]
    elif candidates == [sample.width - 1] and not _holds_texts(sample, candidates[0]):
        return candidates[0]
    if candidates:
        raise UserError(
            f"{sample.path}: column {candidates[0]} may say how relevant each passage is. If so, name it with "
            f"--label_column, and if every passage is relevant, remove it. Its columns: {sample.listing()}."
        )
    return None
