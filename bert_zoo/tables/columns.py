"""Finds a table's text, pair and label columns.

A flag decides first, then the names that a model was trained with, then well-known names, and last the cells
themselves. Where two columns fit, the user is asked.
"""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any

from bert_zoo import scripts
from bert_zoo.errors import UserError, shorten, some
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import column_names
from bert_zoo.tables.column_names import plain
from bert_zoo.tables.header import find_header
from bert_zoo.tables.rows import SAMPLE_ROWS, Row, Table, check_width, is_blank, take_sample

_MOST_DISTINCT_LABELS = 0.67  # as a share of the rows
# Thai, Japanese and Chinese leave no spaces, so there two characters count as a word. Indic vowel signs are letters.
_WORD = re.compile(rf"[{scripts.WITHOUT_SPACES}]{{2}}|(?<!\S)(?:[^\W\d_]|[\u0900-\u0dff])+[,.!?]?(?!\S)")


class UnclearDelimiter(UserError):
    """The character between the columns may be the punctuation of a single column."""


@dataclasses.dataclass(frozen=True)
class Columns:
    """Where a table's examples are.

    Attributes:
        first_line: Rows that start above this line are a title or the header.
        width: How many columns the table has.
        names: Their names, if it has any.
        texts: The indices of the text and, for pairs, of the second text.
        label: The index of the label, or None if no labels are read.
    """

    first_line: int
    width: int
    names: list[str] | None
    texts: tuple[int, ...]
    label: int | None

    def describe(self, index: int) -> str:
        return f"'{shorten(self.names[index], 60)}'" if self.names else f"column {index}"


def find_columns(
    table: Table, settings: FileSettings, labelled: bool, text_count: int | None, hints: Sequence[str]
) -> Columns:
    """Finds the header and the columns from the table's first rows.

    Args:
        table: The table.
        settings: The flags that name its columns.
        labelled: Whether a label is needed.
        text_count: How many texts a row must give, or None if either one or two will do.
        hints: The names of the columns that a model was trained with: its texts, and then its label.
    """
    first_line, names, sample = find_top(table, _likely_names(settings, hints), settings.header)
    if table.delimiter_in_doubt and len(names or ()) < 2 and settings.text_column is None:
        raise UnclearDelimiter(
            f"{table.path}: cannot tell whether '{table.delimiter}' stands between columns or is part of the text. "
            f"Pass --delimiter='{table.delimiter}' for columns, or --delimiter=none for whole lines."
        )

    if labelled and settings.label_column is None and _has_words_and_tags(names, sample):
        raise UserError(
            f"{table.path}: this is tagging data, with a list of words and a list of their tags in each row, but a "
            "label for each whole text is needed. To find entities, use `finetune --tagging`. If a column holds such "
            "labels, name it with --label_column."
        )

    chooser = _Chooser(Sample(table.path, names, [row.cells for row in sample]), settings, text_count, hints)
    texts, label = chooser.choose(labelled)
    return Columns(first_line, len(names or sample[0].cells), names, texts, label)


def find_top(table: Table, known_names: set[str], has_header: bool | None) -> tuple[int, list[str] | None, list[Row]]:
    """The `first_line` and the `names` of `Columns`, and the first rows below them. The rest is as in `find_header`."""
    sample = take_sample((row for row in table.rows() if not is_blank(row.cells)), _characters_in)
    if not sample:
        raise UserError(f"{table.path}: it has no rows with any text.")
    check_width(len(sample[0].cells), table.path)

    names = table.keys
    first_line = 0 if table.unit == "row" else 1
    if names is None:
        header = find_header(table, sample, known_names, has_header)
        names = header.names
        if header.row_count:
            first_line = sample[header.row_count - 1].line + 1
            sample = sample[header.row_count :]
    if not sample:
        raise UserError(f"{table.path}: the file has a header but no rows.")
    return first_line, names, sample


def _characters_in(row: Row) -> int:
    return len(row.cells) + sum(len(cell) for cell in row.cells if cell)


def _has_words_and_tags(names: list[str] | None, sample: list[Row]) -> bool:
    """Whether the text is a list of words, and another list is as long as it in every row."""
    list_lengths = {}  # by column, for those that hold a list in every row
    for index, name in enumerate(map(plain, names or ())):
        if all(index < len(cells) and isinstance(cells[index], list) for _, cells in sample):
            list_lengths[name] = [len(cells[index]) for _, cells in sample]
        elif name in column_names.TEXTS:  # the whole text is there too
            return False
    for name in ("tokens", "words", *column_names.TEXTS):
        if name in list_lengths:
            word_counts = list_lengths.pop(name)
            return word_counts in list_lengths.values()
    return False


def _likely_names(settings: FileSettings, hints: Sequence[str]) -> set[str]:
    given = (settings.text_column, settings.pair_column, settings.label_column, *hints)
    return column_names.KNOWN | {plain(name) for name in given if name and not name.lstrip("-").isdigit()}


class Sample:
    """A table's first rows, and what can be told of each column from them. Columns are known by their index."""

    def __init__(self, path: str, names: list[str] | None, rows: list[list[Any]]) -> None:
        self.path = path
        self.names = names
        self.rows = rows
        self.width = len(names or rows[0])

    def name(self, index: int) -> str | None:
        return plain(self.names[index]) if self.names else None

    def name_words(self, index: int) -> set[str]:
        return column_names.words(self.names[index] if self.names else "")

    def named(self, name: str, skip: Sequence[int | None] = ()) -> int | None:
        """The column of that name, in any case."""
        matches = [index for index in range(self.width) if self.name(index) == plain(name) and index not in skip]
        if not name or not matches:
            return None
        if len(matches) > 1:
            raise UserError(f"{self.path}: several columns are named '{name}'. Choose one by its number.")
        return matches[0]

    def from_flag(self, value: str | None, flag: str) -> int | None:
        """The column that a flag names, by its name or by its number."""
        if value is None:
            return None
        index = self.named(value)
        if index is not None:
            return index
        if re.fullmatch(r"-?[0-9]{1,9}", value) and -self.width <= int(value) < self.width:
            return int(value) % self.width
        raise UserError(f"{self.path}: --{flag}={value} is not one of its columns: {self.listing()}.")

    def all_named(self, names: Iterable[str], skip: Sequence[int | None]) -> list[int]:
        found = (self.named(name, skip) for name in names)
        return [index for index in found if index is not None]

    def cells(self, index: int) -> list[Any]:
        return [row[index] for row in self.rows if index < len(row)]

    def strings(self, index: int) -> list[str]:
        """The column's cells that hold one value and are not blank."""
        return [cell for cell in self.cells(index) if isinstance(cell, str) and cell.strip()]

    def has_data(self, index: int) -> bool:
        """Whether the column is neither a row number nor empty."""
        if self.name(index) == "text":
            return True
        if self.name(index) in column_names.IDS:
            return False
        return any(cell.strip() if isinstance(cell, str) else cell for cell in self.cells(index))

    def has_words(self, index: int) -> bool:
        """Whether the column holds anything but numbers. Lists of words count too."""
        lists = [cell for cell in self.cells(index) if isinstance(cell, list)]
        items = [item for cell in lists for item in cell if isinstance(item, str)]
        return not all(map(column_names.is_number, self.strings(index) + items))

    def is_prose(self, index: int) -> bool:
        """Whether most cells have three words or more, unlike links, dates and codes."""
        strings = self.strings(index)
        return 2 * sum(len(_WORD.findall(cell[:200])) >= 3 for cell in strings) > len(strings)

    def characters(self, index: int) -> int:
        return sum(map(len, self.strings(index)))

    def distinct(self, *indices: int) -> int:
        """How many different values a column has, or how many combinations several have."""
        return len({str([row[index] for index in indices]) for row in self.rows if max(indices) < len(row)})

    def is_categorical(self, index: int) -> bool:
        return 1 < self.distinct(index) <= _MOST_DISTINCT_LABELS * len(self.rows)

    def group_rows_alike(self, first: int, second: int) -> bool:
        """Whether two columns only spell the same classes differently, as `category` and `category_id` do."""
        return 1 < self.distinct(first) == self.distinct(second) == self.distinct(first, second)

    def listing(self) -> str:
        if self.names:
            return some((f"{index} '{shorten(name, 40)}'" for index, name in enumerate(self.names)), 20)
        return f"{self.width} with no header, numbered from 0"


class _Chooser:
    """Gives the columns their roles. The arguments are those of `find_columns`."""

    def __init__(self, sample: Sample, settings: FileSettings, text_count: int | None, hints: Sequence[str]) -> None:
        self._sample = sample
        self._settings = settings
        self._text_count = text_count
        self._text_hints = hints[:text_count] if text_count else ()
        self._label_hints = hints[text_count:] if text_count else ()
        # The columns that flags name, or None.
        self._text = sample.from_flag(settings.text_column, "text_column")
        self._pair = sample.from_flag(settings.pair_column, "pair_column")
        self._label = sample.from_flag(settings.label_column, "label_column")

    def choose(self, labelled: bool) -> tuple[tuple[int, ...], int | None]:
        """The text columns, and the label column if `labelled`."""
        sample = self._sample
        if self._pair is not None and self._text_count == 1:
            raise UserError("--pair_column: this model takes single texts.")

        # A label column is looked for even if it is not needed, so that it is not taken for the text.
        label = self._label
        if label is None:
            label = self._label_by_name(ask=labelled)
        taken = (self._text, self._pair, label)
        free = [index for index in range(sample.width) if index not in taken and sample.has_data(index)]
        texts = self._texts_by_name(free)

        has_spare_column = not texts and len(free) > (self._text_count or 1)
        if label is None and (labelled or has_spare_column):
            label = self._label_by_cells([index for index in free if index not in texts], texts_known=bool(texts))
        has_only_a_text = sample.width == 1 and sample.name(0) != "label"
        if labelled and (label is None or has_only_a_text):
            raise self._cannot_tell("label")
        if not texts:
            texts = self._texts_by_cells([index for index in free if index != label])

        if label in texts or len(set(texts)) < len(texts):
            raise UserError(f"{sample.path}: the text, pair and label columns must be different ones.")
        return texts, label if labelled else None

    def _label_by_name(self, ask: bool) -> int | None:
        sample = self._sample
        texts = (self._text, self._pair)
        if hinted := sample.all_named(self._label_hints, texts):
            return hinted[0]

        if certain := sample.all_named(column_names.CERTAIN_LABELS, texts):
            best, *rivals = certain
        elif likely := sample.all_named(column_names.LIKELY_LABELS, texts):
            best, *rivals = likely
            others = [index for index in range(sample.width) if index not in (*texts, *likely)]
            rivals += [index for index in others if self._has_label_word(index) and sample.is_categorical(index)]
        else:
            return None
        rivals = [rival for rival in rivals if sample.has_data(rival) and not sample.group_rows_alike(best, rival)]
        if ask and rivals:
            raise self._either("label", best, rivals[0])
        return best

    def _has_label_word(self, index: int) -> bool:
        return not self._sample.name_words(index).isdisjoint(column_names.LABEL_WORDS)

    def _label_by_cells(self, candidates: list[int], texts_known: bool) -> int | None:
        """The only column that is left, or else the only one whose few values keep coming back."""
        sample = self._sample
        if texts_known and len(candidates) == 1:
            return candidates[0]
        fitting = [index for index in candidates if sample.is_categorical(index)]
        is_part_of_file = len(sample.rows) >= SAMPLE_ROWS - 10
        if not fitting and is_part_of_file:  # in a file sorted by label, the first rows all have the same one
            fitting = [index for index in candidates if sample.distinct(index) == 1]
        if len(fitting) == len(candidates) == 2 and not texts_known:  # the texts repeat too, but less
            most_values = max(map(sample.distinct, candidates))
            fitting = [index for index in fitting if 2 * sample.distinct(index) <= most_values]
        return fitting[0] if len(fitting) == 1 else None

    def _texts_by_name(self, free: list[int]) -> tuple[int, ...]:
        """The text columns as far as flags and names settle them all, and otherwise none."""
        text, pair = self._text, self._pair
        if text is not None and pair is not None:
            return (text, pair)
        if text is not None and self._text_count != 2:
            return (text,)

        if self._text_count != 1 and (named_pair := self._pair_by_name()):
            return named_pair
        if text is not None or (self._text_count == 2 and pair is None):
            return ()
        text = self._text_by_name(free)
        if text is None:
            return ()
        return (text,) if pair is None else (text, pair)

    def _pair_by_name(self) -> tuple[int, ...]:
        if len(self._text_hints) == 2 and (hinted := self._pair_named(*self._text_hints)):
            return hinted
        pairs = [pair for names in column_names.PAIRS if (pair := self._pair_named(*names))]
        rivals = [pair for pair in pairs if pair != pairs[0]]
        if rivals:
            raise UserError(
                f"{self._sample.path}: several pairs of columns could hold the texts. Name one with --text_column and "
                f"--pair_column. Its columns: {self._sample.listing()}."
            )
        return pairs[0] if pairs else ()

    def _pair_named(self, first_name: str, second_name: str) -> tuple[int, ...]:
        """The columns of these names, where no flag names another, or none if one is missing."""
        first = self._sample.named(first_name) if self._text is None else self._text
        second = self._sample.named(second_name) if self._pair is None else self._pair
        if first is None or second is None or first == second:
            return ()
        return (first, second)

    def _text_by_name(self, free: list[int]) -> int | None:
        sample = self._sample
        if self._text_count == 1 and self._text_hints:
            hinted = sample.named(self._text_hints[0])
            if hinted in free:
                return hinted
        candidates = [index for index in free if sample.name(index) in column_names.TEXTS]
        for index in candidates:
            if sample.name(index) == "text":
                return sample.named("text")
        if len(candidates) != 1:
            return None
        # A name such as `title` is weak evidence if another column holds longer sentences.
        (best,) = candidates
        best_length = sample.characters(best)
        for rival in free:
            if sample.characters(rival) > best_length and self._could_be_text(rival):
                raise self._either("text", best, rival)
        return best

    def _could_be_text(self, index: int) -> bool:
        """Labels can be long too, as in "I want to close my account", but they repeat more than texts do."""
        sample = self._sample
        has_text_word = not sample.name_words(index).isdisjoint(column_names.TEXTS)
        return sample.is_prose(index) and (has_text_word or not sample.is_categorical(index))

    def _texts_by_cells(self, free: list[int]) -> tuple[int, ...]:
        """The columns that hold words, if there are just as many as there are texts still to find."""
        sample = self._sample
        candidates = [index for index in free if sample.has_words(index)]
        if not candidates:  # the texts may be numbers
            is_one_text_column = sample.width == 1 and sample.name(0) != "label"
            candidates = [0] if is_one_text_column else free

        wants_pair = self._text_count == 2 or self._pair is not None
        given = [self._text, self._pair] if wants_pair else [self._text]
        if len(candidates) != given.count(None):
            lacks_first_text = not wants_pair or (self._text is None and len(candidates) > 1)
            raise self._cannot_tell("text" if lacks_first_text else "pair")
        remaining = iter(candidates)
        return tuple(next(remaining) if index is None else index for index in given)

    def _cannot_tell(self, role: str) -> UserError:
        holds = "second text" if role == "pair" else role
        return UserError(
            f"{self._sample.path}: cannot tell which column holds the {holds}. "
            f"Name it with --{role}_column. Its columns: {self._sample.listing()}."
        )

    def _either(self, role: str, best: int, rival: int) -> UserError:
        first, second = self._sample.name(best), self._sample.name(rival)
        return UserError(
            f"{self._sample.path}: both '{first}' and '{second}' could hold the {role}. "
            f"Name the right one with --{role}_column."
        )
