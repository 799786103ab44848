"""CoNLL-U: ten columns, of which the last, MISC, may hold a tag like `NER=B-PER` and `SpaceAfter=No`."""

import dataclasses
import itertools
import re
from collections.abc import Iterator

from bert_zoo.formatting import tags
from bert_zoo.inputs.layouts.base import Glued
from bert_zoo.tables.rows import Row, Table

_FORM, _MISC = 1, 9
_TAG_KEYS = ("ner", "name", "ne", "entity", "tag")
_NO_WORD = re.compile(r"\d+[-.]\d+")  # the id of a contraction, whose words follow, or of an empty node


def fits(table: Table) -> bool:
    rows = list(itertools.islice((cells for _, cells in table.rows() if cells), 100))
    return bool(rows) and all(len(cells) > _MISC and re.fullmatch(r"\d+([-.]\d+)?", cells[0]) for cells in rows)


def with_plain_columns(table: Table) -> Table:
    """The table with only its words' rows, and with a bare tag in place of MISC if that column holds tags."""
    attributes = (pair for _, cells in table.rows() for pair in _attributes(cells).items())
    tag_key = next((key for key, value in attributes if key in _TAG_KEYS and tags.is_well_formed(value)), None)

    def rows() -> Iterator[Row]:
        for line, cells in table.rows():
            if cells and _NO_WORD.fullmatch(cells[0]):
                continue
            misc = _attributes(cells)
            if misc.get("spaceafter") == "No":
                cells[_FORM] = Glued(cells[_FORM])
            if tag_key and len(cells) > _MISC:
                cells[_MISC] = misc.get(tag_key, tags.OUTSIDE)
            yield Row(line, cells)

    return dataclasses.replace(table, rows=rows)


def _attributes(cells: list[str]) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in cells[_MISC].split("|")) if len(cells) > _MISC else ()
    return {key.lower(): value for key, _, value in pairs}
