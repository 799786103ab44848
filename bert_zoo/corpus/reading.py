"""Reads a corpus as documents, in flat memory. It loads no TensorFlow.

A file of a corpus is one of three things: text with a blank line between documents, WikiExtractor's text with a
`<doc>` tag around each, or a table with a document in each row.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from bert_zoo.corpus import sentences
from bert_zoo.errors import UserError
from bert_zoo.fileio import files, paths
from bert_zoo.fileio.compression import binary_format
from bert_zoo.fileio.paths import locate
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs.text_column import column_texts, is_table

Lines = list[str]  # the lines of one document, stripped, and none of them empty

_JUDGED_TOGETHER = 1_000_000  # characters of one file, whose lines are all taken for paragraphs or all for sentences
_OPENING_TAG = re.compile(r'<doc id="[^"]*"[^>\n]*?(?: title="(?P<title>.*)")?>')
_CLOSING_TAG = "</doc>"


class Options(NamedTuple):
    """How to tell the format of a corpus's files. None means that it is detected.

    Attributes:
        encoding: The files' encoding.
        text_column: The name or number of a table's column of text.
        sheet: The name or number of a workbook's sheet.
    """

    encoding: str | None = None
    text_column: str | None = None
    sheet: str | None = None


class CorpusFile(NamedTuple):
    """A file whose format and encoding have been worked out, once for all passes over it and all workers."""

    path: str
    format: Literal["text", "articles", "table"]
    encoding: str | None
    text_column: str | None = None
    sheet: str | None = None

    def lines(self) -> Iterator[str]:
        """Its text, with a blank line wherever a document ends."""
        if self.format == "table":
            return _table_lines(column_texts(self.path, self.encoding, self.text_column, self.sheet))
        lines = TextFile(self.path, self.encoding).lines()
        return _article_lines(lines) if self.format == "articles" else lines


def corpus_files(patterns: str, *not_text: str) -> list[Path]:
    """The files that comma-separated paths, globs and folders name.

    Args:
        patterns: What the user typed.
        not_text: The command's other paths, such as its output. If they lie in a folder of the corpus, they are no
            part of it. Nor is the file in which `vocab` records a vocabulary's casing.
    """
    names = [patterns] if locate(patterns).exists() else patterns.split(",")
    named = {locate(name) for name in names}
    found = [path for path in files.expand(patterns) if not path.name.endswith(".casing.json")]
    for folder in (path for path in named if path.is_dir()):
        for other in map(locate, not_text):
            if paths.relative_name(other.resolve(), folder.resolve()):
                found = [path for path in found if path in named or not _lies_in(path, other)]
    if not found:
        raise UserError(f"{patterns}: no file matches.")
    return found


def _lies_in(path: Path, folder: Path) -> bool:
    return paths.relative_name(path.parent.resolve() / path.name, folder.resolve()) is not None


def open_files(corpus: Sequence[Path], options: Options) -> list[CorpusFile]:
    """Works out the format and the encoding of each file."""
    opened = [_open_file(path, options) for path in corpus]
    if options.text_column is not None and not any(file.format == "table" for file in opened):
        raise UserError(
            f"--text_column has no effect on {corpus[0]}, which is read as plain text. "
            "Leave the flag out or, if the file is a table, end its name in .csv or .tsv."
        )
    return opened


def _open_file(path: Path, options: Options) -> CorpusFile:
    if binary_format(path):
        return CorpusFile(str(path), "table", options.encoding, options.text_column, options.sheet)
    file = TextFile(path, options.encoding)
    if is_table(path, file.encoding):
        return CorpusFile(str(path), "table", file.encoding, options.text_column)
    has_tags = _OPENING_TAG.match(file.start.lstrip()) is not None
    return CorpusFile(str(path), "articles" if has_tags else "text", file.encoding)


def texts(corpus: Sequence[Path], options: Options) -> Iterator[str]:
    """Every line of text, for counting words."""
    for file in open_files(corpus, options):
        yield from file.lines()


def documents(corpus: Iterable[CorpusFile], split_sentences: bool | None, limit: int) -> Iterator[Lines]:
    """Yields the sentences of each document.

    Args:
        corpus: The files. The end of a file ends a document.
        split_sentences: Whether to split each line into sentences. None does so where the lines are paragraphs.
        limit: A document also ends with the line that brings it to so many characters.
    """
    for file in corpus:
        unsplit = _between_blank_lines(file.lines(), limit)
        if split_sentences is False:
            yield from unsplit
            continue
        for group in in_groups(unsplit, _JUDGED_TOGETHER):
            if split_sentences or sentences.are_paragraphs([line for lines in group for line in lines]):
                group = [[sentence for line in lines for sentence in sentences.split(line)] for lines in group]
            yield from group


def in_groups(documents: Iterable[Lines], size: int) -> Iterator[list[Lines]]:
    """Groups documents into lists of about `size` characters. A last group under half that joins the one before."""
    previous: list[Lines] = []
    group: list[Lines] = []
    characters = 0
    for document in documents:
        group.append(document)
        characters += sum(map(len, document))
        if characters >= size:
            if previous:
                yield previous
            previous, group, characters = group, [], 0
    if 2 * characters < size:
        previous, group = previous + group, []
    yield from (last for last in (previous, group) if last)


def _table_lines(cells: Iterable[str]) -> Iterator[str]:
    for cell in cells:
        yield from filter(str.strip, cell.split("\n"))  # in a cell, a blank line only parts two paragraphs
        yield ""


def _article_lines(lines: Iterable[str]) -> Iterator[str]:
    """WikiExtractor's articles without their tags, and without the title that is repeated after the opening tag."""
    title = None
    for line in filter(None, map(str.strip, lines)):
        opening_tag = _OPENING_TAG.fullmatch(line)
        if opening_tag or line == _CLOSING_TAG:
            yield ""
        elif title is None or html.unescape(line) != html.unescape(title):
            yield line
        title = opening_tag["title"] if opening_tag else None


def _between_blank_lines(lines: Iterable[str], limit: int) -> Iterator[Lines]:
    document: Lines = []
    characters = 0
    for raw_line in lines:
        line = raw_line.strip()
        if line:
            document.append(line)
            characters += len(line)
        if document and (not line or characters >= limit):
            yield document
            document, characters = [], 0
    if document:
        yield document
