"""CoNLL's files: a word on each line, with tabs or spaces between the columns, and a blank line after each sentence."""

import functools
import itertools
import re
from collections.abc import Iterator

from bert_zoo.fileio.text_file import TextFile
from bert_zoo.formatting import tags
from bert_zoo.tables.rows import SAMPLE_ROWS, Row, Table

ENDINGS = ("conll", "conllu", "conllup", "iob", "iob2", "bio", "bioes", "bmes")

_COMMENT = re.compile(r"#+[ \t]")
_NAMED_COMMENT = re.compile(r"#+ [\w. -]+ =( |$)")  # as in "# text = ..."


def open_conll(file: TextFile, name: str) -> Table:
    """A row for each line that is no comment. A blank line and a document's start are rows with no cells."""
    return Table(name, "conll", functools.partial(_rows, file), encoding=file.encoding)


def _rows(file: TextFile) -> Iterator[Row]:
    plain_lines = (line for line in file.lines() if line.strip() and not line.startswith("#"))
    usual = [_fields(line) for line in itertools.islice(plain_lines, SAMPLE_ROWS)]
    usual_ends = {(len(fields), fields[-1]) for fields in usual if not fields[0].isdecimal()}
    is_in_sentence = False
    for number, line in enumerate(file.lines(), 1):
        fields = _fields(line) if line.strip() else []
        if not is_in_sentence and _COMMENT.match(line):
            # A sentence may also begin with the word "#", whose line then ends as other words' lines do.
            is_word = (len(fields), fields[-1]) in usual_ends or tags.is_well_formed(fields[-1])
            if _NAMED_COMMENT.match(line) or not is_word:
                continue
        if fields[:1] == ["-DOCSTART-"]:
            fields = []
        is_in_sentence = bool(fields)
        yield Row(number, fields)


def _fields(line: str) -> list[str]:
    """Where there are tabs, a word may hold a space, or be one."""
    line = line.rstrip(" \t\n")
    if "\t" in line:
        return [field.strip(" ") for field in line.split("\t")]
    return re.split(" +", line.lstrip(" "))
