"""Opens a tagger's file as a table, and tells whether its rows are words, lists of words, or texts."""

import itertools

from bert_zoo.fileio.compression import binary_format
from bert_zoo.fileio.memory_table import MemoryTable, TableSource
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.formatting import tags
from bert_zoo.inputs.layouts import conll, conllu, python_lists
from bert_zoo.inputs.layouts.base import Records
from bert_zoo.inputs.layouts.word_rows import TAG_NAMES, WORD_NAMES
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import delimited, json_rows, line_formats, table
from bert_zoo.tables.column_names import SPAN_LISTS, SPAN_TEXTS, WORD_LISTS, plain
from bert_zoo.tables.rows import MOST_TITLE_ROWS, Row, Table, is_blank, take_sample

_FIRST_LINES = 1000


def open_tagged(source: TableSource, settings: FileSettings) -> Table:
    """The table. It has keys if the file names its columns, and then its rows begin below any header."""
    file = _plain_text(source, settings.encoding)
    if file is not None and settings.delimiter is None:
        lines = conll.open_conll(file, str(source))
        if not _is_csv(file, str(source)):
            header = _header(lines, settings)
            if header is None:
                return conllu.with_plain_columns(lines) if conllu.fits(lines) else lines
            if table.ending(str(source)) not in table.DELIMITED_ENDINGS:  # else its cells may be quoted
                return lines.below(header)
    opened = _open(source, settings)
    header = _header(opened, settings) if opened.keys is None else None
    return opened.below(header) if header else opened


def _is_csv(file: TextFile, name: str) -> bool:
    """Whether commas or the like stand between the columns. CoNLL's columns are sometimes saved as .csv too."""
    if table.ending(name) != "csv":
        return False
    sample = take_sample(filter(str.strip, file.lines()), len)
    delimiter = delimited.guess_delimiter(sample, ",", need_columns=True)
    return delimiter != "\t" and 2 * sum(delimiter in line for line in sample) >= len(sample)


def _open(source: TableSource, settings: FileSettings) -> Table:
    return table.open_table(source, settings.encoding, settings.delimiter, need_columns=False, sheet=settings.sheet)


def _plain_text(source: TableSource, encoding: str | None) -> TextFile | None:
    """The file, if `source` is text that is not JSON."""
    if isinstance(source, MemoryTable):
        return None
    (path,) = table.source_paths(source)
    if path.is_dir() or binary_format(path) or table.ending(source) in (*table.JSON_ENDINGS, "spacy"):
        return None
    file = TextFile(source, encoding)
    return None if json_rows.looks_like_json(file) else file


def _header(opened: Table, settings: FileSettings) -> Row | None:
    """The first row that names a column of words or texts and has no tag. A title may stand above it."""
    if settings.header is False:
        return None
    flagged = [plain(name) for name in (settings.text_column, settings.label_column) if name and not name.isdecimal()]
    text_names, label_names = {*WORD_NAMES, *SPAN_TEXTS, *flagged}, {*TAG_NAMES, *SPAN_LISTS, *flagged}
    rows = list(itertools.islice((row for row in opened.rows() if not is_blank(row.cells)), MOST_TITLE_ROWS))
    for number, row in enumerate(rows):
        if any(tags.is_well_formed(cell.strip()) for cell in row.cells):
            break
        names = {plain(cell).strip('"') for cell in row.cells}
        # Among CoNLL's lines, "word" alone may be just that.
        if names & text_names and (names & label_names or (number == 0 and opened.format != "conll")):
            return row
    return rows[0] if settings.header and rows else None


def has_a_word_a_row(opened: Table, settings: FileSettings) -> bool:
    """Whether a table from `open_tagged` has a row for each word, and not for each text."""
    if opened.keys is None:
        return True
    first = Records(opened).first
    with_lists = sum(any(isinstance(python_lists.parsed(cell), list | dict) for cell in row.values()) for row in first)
    if 2 * with_lists >= len(first):
        return False
    has_tags = any(tags.is_well_formed(str(cell).strip()) for row in first for cell in row.values())
    return has_tags or not set(map(plain, opened.keys)).isdisjoint(WORD_NAMES)


def holds_words(source: TableSource, settings: FileSettings) -> bool:
    """Whether `source` gives each text as words that are split already, with or without tags, and not as a string."""
    file = _plain_text(source, settings.encoding)
    if file is not None and table.ending(str(source)) not in table.DELIMITED_ENDINGS and settings.delimiter is None:
        return table.ending(str(source)) in conll.ENDINGS or _is_conll(file)

    opened = open_tagged(source, settings)
    if opened.keys is None:
        return file is not None and _is_conll(file)
    names = [plain(key) for key in opened.keys]
    first = next(iter(Records(opened).first), {})
    if settings.text_column is not None:
        cell = next((cell for key, cell in first.items() if plain(key) == plain(settings.text_column)), None)
        return isinstance(cell, list) or (plain(settings.text_column) in WORD_LISTS and _is_list(cell))
    if not set(names).isdisjoint(SPAN_TEXTS):
        return False
    word_cells = [cell for key, cell in first.items() if plain(key) in WORD_NAMES]
    if any(map(_is_list, word_cells)):
        return True
    # A column that is named `word` may also be a list of names to answer one by one, unless it has tags or sentences.
    return bool(word_cells) and any(name in TAG_NAMES or name.startswith("sent") for name in names)


def _is_list(cell: object) -> bool:
    return isinstance(python_lists.parsed(cell), list)


def _is_conll(file: TextFile) -> bool:
    """Whether the lines are words with tags, or numbered or lone words, with blank lines between sentences."""
    if line_formats.is_tagging_data(file):
        return True
    lines = conll.open_conll(file, str(file.path))
    rows = [cells for _, cells in itertools.islice(lines.rows(), _FIRST_LINES)]
    sentences = [list(group) for has_cells, group in itertools.groupby(rows, bool) if has_cells]
    words = [cells for sentence in sentences for cells in sentence]
    if len(sentences) < 2 or len(words) < 3 * len(sentences) or len({len(cells) for cells in words}) > 1:
        return False
    if len(words[0]) == 1:  # a list of names may have blank lines too, but no lines with only a full stop
        return 2 * sum(sentence[-1][0] in tuple(".!?。！？") for sentence in sentences) >= len(sentences)
    numbers = [[cells[0] for cells in sentence[:2]] for sentence in sentences]
    is_numbered = all(start in (["0"], ["1"], ["0", "1"], ["1", "2"]) for start in numbers)
    is_tagged = any(2 * column.count(tags.OUTSIDE) >= len(words) for column in zip(*words, strict=True))
    return (is_numbered or is_tagged) and 10 * sum(" " in "".join(cells) for cells in words) < len(words)
