"""Tells by its first bytes whether a file is compressed or binary, and reads a compressed one as if it were not."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from bert_zoo.errors import UserError

# A compressed file is refused once it has passed both limits. Real text shrinks by a factor of 3 to 20.
MAX_EXPANSION = 500
MAX_EXPANDED_BYTES = 1 << 30

_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_BINARY_FORMATS = {
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "Arrow",
    b"PK\x03\x04": "zip or Excel",
    b"\xd0\xcf\x11\xe0": "Excel 97 (.xls)",
    b"\x28\xb5\x2f\xfd": "Zstandard",
}


def binary_format(path: Path) -> str | None:
    """The name of the file's format, if its first bytes are those of a well-known one that is not text."""
    with path.open("rb") as file:
        start = file.read(8)
    for magic, name in _BINARY_FORMATS.items():
        if start.startswith(magic):
            return name
    return None


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Opens a file for reading, through gzip, bzip2 or xz if it needs one."""
    with path.open("rb") as file:
        start = file.peek(10)
        for magic, decompress in _DECOMPRESSORS.items():
            if re.match(magic, start):
                with decompress(file) as unpacked:
                    yield io.BufferedReader(_CheckedDecompression(unpacked, path), 1 << 16)
                return
        yield file


class _CheckedDecompression(io.RawIOBase):
    """Passes on what a decompressor reads. It refuses a damaged file, and one that expands beyond reason."""

    def __init__(self, unpacked: BinaryIO, path: Path) -> None:
        self._unpacked = unpacked
        self._path = path
        self._bytes_left = max(MAX_EXPANDED_BYTES, MAX_EXPANSION * path.stat().st_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._unpacked.read(len(buffer))
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):  # the disk or the network failed, and not the format
                raise
            raise UserError(f"{self._path}: the compressed file is damaged ({error}). Fetch it again.") from None
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise UserError(
                f"{self._path}: it expands to over {MAX_EXPANSION} times its size, which real text does not. "
                "If that is right, decompress it first."
            )
        buffer[: len(data)] = data
        return len(data)
