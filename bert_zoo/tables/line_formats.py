"""Formats with no delimiter: plain lines and fastText's lines. Also recognises tagging data, to refuse it."""

import itertools
import re
from collections.abc import Iterator

from bert_zoo.fileio.text_file import TextFile
from bert_zoo.tables.rows import Row

FASTTEXT_KEYS = ["text", "label"]

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
# With a tab or a comma right beside the label, the file is an ordinary table.
_FASTTEXT_LINE = re.compile(r"^__label__[^\s,;|]+ |[^,;|\t] __label__[^\s,;|]+\s*$")
_SPAN_TAG = re.compile(r"[BIELMSU]-\w[\w.-]*")


def whole_lines(file: TextFile) -> Iterator[Row]:
    for number, line in enumerate(file.lines(), 1):
        yield Row(number, [line.removesuffix("\n")])


def is_fasttext(sample: list[str]) -> bool:
    """Whether most lines are like "__label__positive What a film"."""
    labelled = sum("__label__" in line and _FASTTEXT_LINE.search(line) is not None for line in sample)
    return 2 * labelled > len(sample)


def fasttext_rows(file: TextFile) -> Iterator[Row]:
    """Each line's text, and its label, or the list of its labels if it has several or none."""
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            text = FASTTEXT_LABEL.sub("", line).strip()
            labels = FASTTEXT_LABEL.findall(line)
            yield Row(number, [text, labels[0] if len(labels) == 1 else labels])


def is_tagging_data(file: TextFile) -> bool:
    """Whether the file has a word and its tag on each line, as CoNLL's files do."""
    lines = [line.strip() for line in file.start[:100_000].split("\n")]
    words_and_tags = [re.split(r"[\s,]+", line) for line in lines if line and not line.startswith("#")]
    if not words_and_tags:
        return False
    if words_and_tags[0][0] == "-DOCSTART-":
        return True

    # Entities and chunks are tagged like B-LOC, I-LOC and O. A few other fields may stand before the tag.
    tags = [fields[-1] for fields in words_and_tags if 2 <= len(fields) <= 6]
    span_tags = sum(_SPAN_TAG.fullmatch(tag) is not None for tag in tags)
    if "O" in tags and span_tags + tags.count("O") >= 0.9 * len(words_and_tags):
        return True

    # Parts of speech have no such form. There a full stop has a line of its own, with a blank line after it.
    sentence_ends = 0
    for line, next_line in itertools.pairwise(lines):
        if not next_line and re.fullmatch(r"[.!?。！？]\s+\S+", line):
            sentence_ends += 1
    two_fields = sum(len(line.split()) == 2 for line in lines)
    return sentence_ends >= 2 and two_fields >= 0.9 * len(words_and_tags)
