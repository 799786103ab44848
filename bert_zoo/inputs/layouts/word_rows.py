"""A word to a row, as CoNLL's files and many spreadsheets have it. Finds the words, the tags and the sentences."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from bert_zoo.errors import UserError, some
from bert_zoo.formatting import tags
from bert_zoo.inputs.layouts import class_numbers
from bert_zoo.inputs.layouts.base import Sentence
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import column_names
from bert_zoo.tables.column_names import plain
from bert_zoo.tables.rows import Row, Table, is_blank, typed

WORD_NAMES = ("word", "token", "words", "tokens", "form")
TAG_NAMES = ("tag", "ner_tag", "entity", "bio", "iob", *column_names.TAG_LISTS)

_SENTENCE_NAME = re.compile(r"(sentence|sent|doc|document|text)[ _.-]*(id|idx|index|no|nr|num|number|#)|sentence|sent")
_CHUNKS = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}

Column = list[str]


def sentences(table: Table, settings: FileSettings, labelled: bool) -> Iterator[Sentence]:
    """The table's sentences. One ends at a blank row, or where a column that numbers sentences or words says so."""
    blocks = [list(rows) for blank, rows in itertools.groupby(table.rows(), _is_blank_row) if not blank]
    rows = [row for block in blocks for row in block]
    if not rows:
        return
    width = _checked_width(table, rows, labelled)
    columns = [[_text(row.cells[index]) for row in rows] for index in range(width)]
    names = [plain(key) for key in table.keys or [""] * width]

    word_index = _from_flag(settings.text_column, "--text_column", table, width)
    tag_index = _from_flag(settings.label_column, "--label_column", table, width) if labelled else None
    if word_index is None:
        word_index = _word_column(columns, names, tag_index)
    word_tags: Column = []
    if labelled:
        if tag_index is None:
            tag_index = _tag_column(columns, names, word_index)
        if tag_index == word_index:
            raise UserError(f"{table.path}: the words and the tags must stand in different columns.")
        word_tags = _with_names(columns[tag_index], table, tag_index, rows)

    others = [index for index in range(width) if index not in (word_index, tag_index)]
    numbering = [index for index in others if _SENTENCE_NAME.fullmatch(names[index])]
    starts = set(itertools.accumulate(map(len, blocks), initial=0))
    if any(names[index].startswith("sent") and any(columns[index]) for index in numbering):
        starts = {0, len(rows)}  # the ids say where sentences end, and a blank row may be a slip
    if not numbering and len(blocks) == 1:
        numbering = [index for index in others if _is_numbers(columns[index]) or names[index] == "id"]
        numbering = [index for index in numbering if table.keys or index < word_index]
    for index in numbering:
        starts.update(_sentence_starts(columns[index], names[index]))

    ids = [index for index in numbering if _SENTENCE_NAME.fullmatch(names[index]) or _has_runs(columns[index])]
    for start, end in itertools.pairwise(sorted(starts)):
        sentence_id = typed(rows[start].cells[ids[-1]]) if ids else None
        lines = [row.line for row in rows[start:end]]
        yield Sentence(columns[word_index][start:end], word_tags[start:end], lines, sentence_id)


def _is_blank_row(row: Row) -> bool:
    return is_blank([cell or "" for cell in row.cells])


def _text(cell: Any) -> str:
    return cell if isinstance(cell, str) else "" if cell is None else str(cell)


def _checked_width(table: Table, rows: Sequence[Row], labelled: bool) -> int:
    width = max(len(rows[0].cells), 2 if labelled else 1)
    for line, cells in rows:
        if len(cells) != width:
            raise UserError(
                f"{table.place(line)}: expected {width} columns, but found {len(cells)}. Each line needs a word and "
                "its tag, with the same delimiter between them."
            )
    return width


def _from_flag(given: str | None, flag: str, table: Table, width: int) -> int | None:
    if given is None:
        return None
    names = [plain(key) for key in table.keys or ()]
    if plain(given) in names:
        return names.index(plain(given))
    if re.fullmatch(r"-?[0-9]{1,9}", given) and -width <= int(given) < width:
        return int(given) % width
    listing = some(table.keys) if table.keys else f"{width} with no names, numbered from 0"
    raise UserError(f"{table.path}: {flag}={given} is not one of its columns: {listing}.")


def _is_numbers(column: Column) -> bool:
    return all(cell.strip().isdecimal() or not cell for cell in column)


def _has_runs(column: Column) -> bool:
    """Whether most cells are empty or repeat the one above, as the id of a sentence does."""
    return 2 * sum(not cell or cell == above for above, cell in itertools.pairwise(column)) >= len(column)


def _is_tags(column: Column) -> bool:
    """Whether most cells are tags, and at least one is O or has a prefix."""
    return 2 * sum(tags.is_well_formed(cell.strip()) for cell in column) >= len(column)


def _word_column(columns: Sequence[Column], names: Sequence[str], tag_index: int | None) -> int:
    """The one named so, or else the first that neither numbers the words, nor names their sentence, nor tags them."""
    for name in (*WORD_NAMES, "text"):
        if name in names:
            return names.index(name)
    free = [index for index in range(len(columns)) if index != tag_index]
    before_tags = free[:-1] if tag_index is None and not _is_tags(columns[0]) else free
    for index in before_tags:
        if not (_is_numbers(columns[index]) or _has_runs(columns[index]) or _is_tags(columns[index])):
            return index
    return next((index for index in before_tags if not _is_numbers(columns[index])), free[0] if free else 0)


def _tag_column(columns: Sequence[Column], names: Sequence[str], word_index: int) -> int:
    """The last column of entities' tags, unless it only holds entities that are nested in those of an earlier one."""
    free = [index for index in range(len(columns)) if index != word_index]
    fitting = [index for index in free if _is_tags(columns[index])]
    fitting = fitting or [index for index in free if tags.OUTSIDE in columns[index]]
    named = [index for index in fitting or free if names[index] in TAG_NAMES]
    fitting = named or fitting or free[-1:]

    def is_chunks(index: int) -> bool:
        types = set(tags.types_of(list(set(columns[index]))))
        return bool(types) and 2 * len(types & _CHUNKS) > len(types)

    def inside(index: int) -> set[int]:
        return {row for row, tag in enumerate(columns[index]) if tag != tags.OUTSIDE}

    *earlier, best = [index for index in fitting if not is_chunks(index)] or fitting
    for index in reversed(earlier):
        inner, outer = inside(best), inside(index)
        if 2 * len(inner) <= len(outer) and 10 * len(inner - outer) <= len(inner):
            best = index
    return best


def _with_names(column: Column, table: Table, index: int, rows: Sequence[Row]) -> Column:
    """The tags, by name even if the file stores their numbers."""
    names = table.class_names.get(table.keys[index]) if table.keys else None
    if not names:
        return [tag.strip() for tag in column]
    return [class_numbers.named_at(names, tag, table.place(row.line)) for tag, row in zip(column, rows, strict=True)]


def _sentence_starts(column: Column, name: str) -> Iterator[int]:
    """The rows at which the id of the sentence changes, or at which the words are counted anew."""
    is_id = _SENTENCE_NAME.fullmatch(name) or _has_runs(column)
    counts_words = not is_id and _is_numbers(column) and any(word in name for word in ("id", "index", "pos", "num"))
    counts_words = counts_words or (not is_id and not name)
    filled = [(row, cell.strip()) for row, cell in enumerate(column) if cell.strip()]
    for (_, above), (row, cell) in itertools.pairwise(filled):
        if (is_id and cell != above) or (counts_words and cell in ("0", "1") and (len(above), above) >= (1, cell)):
            yield row
