"""Opens a text file however it was saved: compressed or not, in any common encoding."""

import contextlib
import functools
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import chardet

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio.compression import binary_format, open_bytes
from bert_zoo.fileio.files import existing_file

MAX_LINE_CHARACTERS = 10_000_000

# chardet chooses among these. Offered every code page, it takes a lone "½" or "É" in English for a rare one.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949", "cp874"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r"),
)
_LEAST_CONFIDENCE = 0.002  # one accent in a few words can score as little as 0.004
# For a Latin code page, chardet's confidence comes from the ASCII letters, and is as high if the other bytes are
# Chinese or damaged UTF-8. Such a guess is in doubt if it would give a long run of accents, or "Ã©" for "é".
_LATIN = ("cp1250", "cp1252", "cp1254", "cp1257", "iso8859-2")
_NOT_LATIN = re.compile(rb"[\x80-\xff]{8}|[\xc2\xc3][\x80-\xbf]|\xe2\x80")
_BLOCK_SIZE = 1 << 20

_UNDECODED = re.compile("[\udc80-\udcff]")  # what the "surrogateescape" handler makes of a bad byte


class TextFile:
    """A text file that can be read any number of times, in flat memory.

    Args:
        path: A local or remote file. It may be compressed with gzip, bzip2 or xz.
        encoding: The value of `--encoding`. If None, chardet detects it.
        warn: Whether to warn when the detected encoding is a legacy one.

    Attributes:
        encoding: The name of the codec in use.
        start: The first megabyte or so of the text.
        legacy_sample: Some decoded text if a legacy encoding was detected, and otherwise None.
    """

    def __init__(self, path: str | Path, encoding: str | None = None, warn: bool = True) -> None:
        self.path = existing_file(path)
        if name := binary_format(self.path):
            raise UserError(f"{path}: this is a file of the {name} format, not text. Save it as CSV or plain text.")
        self.legacy_sample: str | None = None
        with open_bytes(self.path) as file:
            head = file.read(_BLOCK_SIZE) + file.readline(_BLOCK_SIZE)  # so that no character is cut in two
        self.encoding = encoding or self._detect_encoding(head)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise UserError(f"--encoding: '{encoding}' is not a known text encoding.") from None
        if warn and self.legacy_sample:
            warn_of_legacy_encoding(str(self.path), self.encoding, self.legacy_sample)

        try:
            self.start = head.decode(self.encoding, "ignore").removeprefix("\ufeff")
        except UnicodeError:
            raise self._undecodable(1, or_later=True) from None
        # CR ends a line only in a file with no LF at all; elsewhere it is part of the text.
        self._newline = "\r" if "\r" in self.start and "\n" not in self.start else "\n"

    def lines(self, keep_crlf: bool = False) -> Iterator[str]:
        """Each line, ending in one LF unless it is the last. U+2028 and its kin do not end a line.

        With `keep_crlf`, a line that ends in CR and LF keeps both.
        """
        number = 1
        with self._open_text(self._newline) as file:
            try:
                while line := file.readline(MAX_LINE_CHARACTERS + 1):
                    if len(line) > MAX_LINE_CHARACTERS:
                        raise UserError(
                            f"{self.path}, line {number}: over {MAX_LINE_CHARACTERS:,} characters. Split the line."
                        )
                    if not line.isascii():
                        if _UNDECODED.search(line):
                            raise self._undecodable(number)
                        line = line.removeprefix("\ufeff")  # files that were joined have several marks
                    if line.endswith(("\r", "\n")) and not (keep_crlf and line.endswith("\n")):
                        line = line.rstrip("\r\n") + "\n"
                    yield line
                    number += 1
            except UnicodeError:
                raise self._undecodable(number, or_later=True) from None

    def blocks(self, keep_line_ends: bool = False) -> Iterator[str]:
        """The text in pieces of a million characters, for formats that are not made of lines.

        Lines end in LF, or with `keep_line_ends` as they do in the file.
        """
        number = 1
        with self._open_text("" if keep_line_ends else None) as file:
            try:
                first_block = file.read(_BLOCK_SIZE).removeprefix("\ufeff")
                for block in itertools.chain([first_block], iter(lambda: file.read(_BLOCK_SIZE), "")):
                    if bad_byte := _UNDECODED.search(block):
                        raise self._undecodable(number + block.count("\n", 0, bad_byte.start()))
                    yield block
                    number += block.count("\n")
            except UnicodeError:
                raise self._undecodable(number, or_later=True) from None

    def _undecodable(self, line: int, or_later: bool = False) -> UserError:
        """`or_later` is for UTF-16's codec, which raises while it reads ahead."""
        place = f"at or after line {line}" if or_later else f"line {line}"
        return UserError(
            f"{self.path}, {place}: not valid {self.encoding.removesuffix('-sig')}. "
            "Repair the line, or name the file's encoding with --encoding."
        )

    @contextlib.contextmanager
    def _open_text(self, newline: str | None) -> Iterator[TextIO]:
        with open_bytes(self.path) as file, io.TextIOWrapper(file, self.encoding, "surrogateescape", newline) as text:
            yield text

    def _detect_encoding(self, head: bytes) -> str:
        found = chardet.detect(head, max_bytes=2 * _BLOCK_SIZE, include_encodings=ENCODINGS, compat_names=False)
        encoding = found["encoding"]
        if encoding is None and b"\0" in head:
            raise UserError(f"{self.path}: this does not look like text. If it is, name its --encoding.")
        if encoding is None or encoding == "ascii":  # control characters make it None
            return "utf-8"
        if encoding.startswith("utf"):
            return encoding
        text = head.decode(encoding, "ignore")
        if found["confidence"] < _LEAST_CONFIDENCE or (encoding in _LATIN and _NOT_LATIN.search(head)):
            raise UserError(
                f"{self.path}: it is not valid UTF-8, and its encoding is in doubt. Read as {encoding}, it has "
                f'"{_excerpt(text)}". If that is right, pass --encoding={encoding}. If not, name another; '
                "--encoding=utf-8 finds a damaged line."
            )
        self.legacy_sample = _excerpt(text)
        return encoding


def _excerpt(text: str) -> str:
    """A few words from around the first character that is not ASCII."""
    first = next((index for index, character in enumerate(text) if not character.isascii()), 0)
    start = max(first - 20, text.rfind("\n", 0, first) + 1)
    shown = "".join(character if character.isprintable() else " " for character in text[start : start + 60])
    return " ".join(shown.split())


@functools.lru_cache(maxsize=1024)  # a command may open a file several times, and should warn once
def warn_of_legacy_encoding(name: str, encoding: str, sample: str) -> None:
    message = '%s is not UTF-8. Read as %s, it has "%s". If that looks wrong, name the right --encoding.'
    log.warning(message, name, encoding, sample)
