"""Reads JSON Lines, and JSON arrays of objects, one object at a time."""

import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from bert_zoo.errors import UserError
from bert_zoo.fileio.files import nesting_depth
from bert_zoo.fileio.text_file import MAX_LINE_CHARACTERS, TextFile
from bert_zoo.tables.rows import MAX_NESTING, SAMPLE_ROWS, Row, Spelled, Table, collect_keys

MAX_DOCUMENT_CHARACTERS = 10**9  # SQuAD is one value of 30 million

# Numbers stay as they were spelled, since they may be labels. NaN is a missing value.
_DECODER = json.JSONDecoder(parse_int=Spelled, parse_float=Spelled, parse_constant=lambda _: None)
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_TOO_DEEP = f"lists and objects are nested over {MAX_NESTING} deep"


def looks_like_json(file: TextFile) -> bool:
    """Whether a file with no telling name starts as JSON Lines or an array of objects does."""
    if re.match(r'\s*\[\s*\{\s*"[^"\n]*"\s*:', file.start):
        return True
    if not re.match(r'\s*\{\s*"[^"\n]*"\s*:', file.start):
        return False
    first_line = next(filter(str.strip, file.lines()))
    return first_line.rstrip().endswith("}")


def open_json(file: TextFile, name: str, scan_all_keys: bool) -> Table:
    """A table with a column for each key. Without `scan_all_keys`, only the first objects' keys count."""
    objects = (value for _, value in json_objects(file))
    keys = collect_keys(objects if scan_all_keys else itertools.islice(objects, SAMPLE_ROWS), name)
    rows = functools.partial(_rows, file, keys)
    return Table(name, "json_array" if _is_array(file) else "json_lines", rows, keys=keys, encoding=file.encoding)


def _rows(file: TextFile, keys: list[str]) -> Iterator[Row]:
    for line, value in json_objects(file):
        cells = [value.get(key) for key in keys]
        yield Row(line, [Spelled(json.dumps(cell)) if isinstance(cell, bool) else cell for cell in cells])


def json_texts(file: TextFile) -> Iterator[tuple[int, str]]:
    """The line that each object starts on, and its text as it stands in the file."""
    if _is_array(file):
        return _ArrayReader(file).items()
    return ((number, line) for number, line in enumerate(file.lines(), 1) if line.strip())


def json_objects(file: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """The line that each object starts on, and the object, with its numbers as strings."""
    for line, text in json_texts(file):
        place = f"{file.path}, line {line}"
        try:
            value = _DECODER.decode(text)
        except json.JSONDecodeError as error:
            raise UserError(f"{place}: not valid JSON ({error.msg}). JSON Lines has one object a line.") from None
        except RecursionError:
            raise UserError(f"{place}: {_TOO_DEEP}.") from None
        match value:
            case [str(text_of_pair), {"entities": _} | {"cats": _} as annotations]:  # as spaCy's examples are written
                value = {"text": text_of_pair, **annotations}
        if not isinstance(value, dict):
            raise UserError(f'{place}: expected one JSON object a line, like {{"text": "...", "label": "..."}}.')
        if text.count("[") + text.count("{") > MAX_NESTING and nesting_depth(value) > MAX_NESTING:
            raise UserError(f"{place}: {_TOO_DEEP}.")
        yield line, value


def json_document(file: TextFile) -> Any:
    """The value of a file that is one JSON value. It is held in memory."""
    blocks = []
    size = 0
    for block in file.blocks():
        blocks.append(block)
        size += len(block)
        if size > MAX_DOCUMENT_CHARACTERS:
            raise UserError(f"{file.path}: over {MAX_DOCUMENT_CHARACTERS:,} characters. Split it into several files.")
    try:
        value = json.loads("".join(blocks))
    except json.JSONDecodeError as error:
        raise UserError(f"{file.path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except ValueError:
        raise UserError(f"{file.path}: it holds a number with thousands of digits.") from None
    except RecursionError:
        raise UserError(f"{file.path}: {_TOO_DEEP}.") from None
    if nesting_depth(value) > MAX_NESTING:
        raise UserError(f"{file.path}: {_TOO_DEEP}.")
    return value


def _is_array(file: TextFile) -> bool:
    return re.match(r"\s*\[\s*[{\[\]]", file.start) is not None


class _ArrayReader:
    """Walks through a JSON array, holding only a window of its text.

    The `json` module parses each item. Streaming parsers such as ijson give neither an item's line nor the spelling
    of its numbers, and they refuse the NaN that Python writes.
    """

    def __init__(self, file: TextFile) -> None:
        self._path = file.path
        self._blocks = file.blocks()
        self._window = ""
        self._position = 0  # in the window
        self._line = 1  # of that position

    def items(self) -> Iterator[tuple[int, str]]:
        self._take("[")
        separator = self._take("]") if self._peek() == "]" else ","
        while separator == ",":
            self._peek()
            line = self._line
            yield line, self._read_item()
            separator = self._take(",]")
        if self._peek():
            raise self._invalid("more text follows the array", self._line)

    def _read_item(self) -> str:
        while True:
            try:
                _, end = _DECODER.raw_decode(self._window, self._position)
                return self._advance_to(end)
            except RecursionError:
                raise UserError(f"{self._path}, line {self._line}: {_TOO_DEEP}.") from None
            except json.JSONDecodeError as error:
                # The item may just go on past the window, so the error stands only once no more can be read.
                cause = error.msg
                line = self._line + self._window.count("\n", self._position, error.pos)
                if len(self._window) - self._position > MAX_LINE_CHARACTERS:
                    cause += f", or an item of over {MAX_LINE_CHARACTERS:,} characters"
                elif self._extend_window():
                    continue
                raise self._invalid(cause, line) from None

    def _peek(self) -> str:
        """Skips white space, and returns the next character, or "" at the end of the file."""
        while not (found := _NOT_SPACE.search(self._window, self._position)):
            self._advance_to(len(self._window))
            if not self._extend_window():
                return ""
        self._advance_to(found.start())
        return found[0]

    def _take(self, allowed: str) -> str:
        """Consumes the next character, which must be one of `allowed`."""
        character = self._peek()
        if not character:
            raise self._invalid("the file ends inside the array", self._line)
        if character not in allowed:
            raise self._invalid(f"expected {' or '.join(map(repr, allowed))}", self._line)
        return self._advance_to(self._position + 1)

    def _advance_to(self, end: int) -> str:
        passed = self._window[self._position : end]
        self._line += passed.count("\n")
        self._position = end
        return passed

    def _extend_window(self) -> bool:
        block = next(self._blocks, "")
        self._window = self._window[self._position :] + block
        self._position = 0
        return bool(block)

    def _invalid(self, cause: str, line: int) -> UserError:
        return UserError(f"{self._path}, line {line}: not valid JSON ({cause}).")
