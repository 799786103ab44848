"""One kind of path for local files and for whatever `tf.io.gfile` reaches, such as gs://bucket/folder.

"Could not look" is never "absent" here. `exists`, `is_dir`, `is_file`, `children` and `glob` raise an `OSError` when
the disk or the bucket fails, where their namesakes in Python and TensorFlow would say that nothing is there.
"""

import contextlib
import dataclasses
import errno
import fnmatch
import io
import os
import re
import shutil
import stat
import types
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, cast

from bert_zoo.fileio.faults import file_errors

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+://")
_BUFFER_BYTES = 1 << 20
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def locate(path: str | os.PathLike[str]) -> Path:
    """Use this in place of `Path(...)` for whatever a user names."""
    text = os.fspath(path).removeprefix("file://")
    scheme = _SCHEME.match(text)
    if scheme:
        return cast(Path, RemotePath(scheme[0], PurePosixPath(text[scheme.end() :])))
    return LocalPath(os.path.expanduser(text))  # unlike Path.expanduser, it leaves a name such as ~$notes.xlsx alone


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def is_taken(path: Path) -> bool:
    """Whether anything bears this name, be it only a link that leads nowhere."""
    return path.exists() or path.is_symlink()


def children(folder: Path) -> list[Path]:
    """What a folder holds, in order; nothing if there is no such folder."""
    try:
        return sorted(folder.iterdir()) if folder.is_dir() else []
    except FileNotFoundError:  # another process has just removed it
        return []


def files_under(folder: Path, hidden: bool = True) -> Iterator[Path]:
    """Every file at any depth, in order. Links to folders are followed, but never round in a circle.

    Args:
        folder: Where to look.
        hidden: Whether to include files and folders whose names begin with a dot.
    """
    return (path for path, is_folder in _walk(folder, hidden) if not is_folder)


def _walk(folder: Path, hidden: bool, above: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, bool]]:
    """Everything under `folder`, each with whether it is a folder."""
    above |= {folder.resolve()}
    for child in children(folder):
        if child.name.startswith(".") and not hidden:
            continue
        if not child.is_dir():
            yield child, False
        elif child.resolve() not in above:
            yield child, True
            yield from _walk(child, hidden, above)


def glob(folder: Path, pattern: str) -> Iterator[Path]:
    """What matches a pattern that is relative to `folder`.

    As in the shell, a wildcard matches no hidden name, and `**` stands for any number of folders, or at the end for
    everything below.
    """
    first, _, rest = pattern.partition("/")
    if first == "**":
        matches = [folder, *(path for path, is_folder in _walk(folder, hidden=False) if is_folder)]
        rest = rest or "*"
    elif re.search(r"[*?[]", first):
        visible = (child for child in children(folder) if first.startswith(".") or not child.name.startswith("."))
        matches = [child for child in visible if fnmatch.fnmatchcase(child.name, first)]
    else:
        matches = [folder / first] if is_taken(folder / first) else []
    for match in matches:
        yield from glob(match, rest) if rest else [match]


def relative_name(path: Path, folder: Path) -> str | None:
    """`path` as seen from `folder`: "" for the folder itself, and None if it lies outside. Links are not followed."""
    inner, outer = (str(each) if is_remote(each) else each.absolute().as_posix() for each in (path, folder))
    if inner == outer:
        return ""
    prefix = outer.rstrip("/") + "/"
    return inner.removeprefix(prefix) if inner.startswith(prefix) else None


def delete(path: Path) -> None:
    """Deletes a file or a whole folder, whoever wrote it. Commands use `files.remove`, which spares users' files."""
    if path.is_dir() and not path.is_symlink() and not is_remote(path):
        shutil.rmtree(path)
        return
    if is_remote(path):
        for child in children(path):
            delete(child)
    path.unlink(missing_ok=True)


class LocalPath(type(Path())):  # type: ignore[misc]
    """A `pathlib.Path` that passes errors on. From Python 3.14, its own methods take any error for absence."""

    def _mode(self, follow_symlinks: bool) -> int:
        """The type and the permissions of what is there; 0 if nothing is."""
        try:
            return os.stat(self, follow_symlinks=follow_symlinks).st_mode
        except ValueError:  # no file can have such a name
            return 0
        except OSError as error:
            if error.errno not in _ABSENT:
                raise
            return 0

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return self._mode(follow_symlinks) != 0

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISDIR(self._mode(follow_symlinks))

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISREG(self._mode(follow_symlinks))

    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self._mode(follow_symlinks=False))

    def resolve(self, strict: bool = False) -> Path:
        return super().resolve(strict or self.exists())  # unless it is strict, it takes a failed look for no link


@dataclasses.dataclass(frozen=True, order=True)
class RemotePath:
    """The part of `pathlib.Path` that this package uses. `etils.epath` knows only a fixed list of schemes."""

    scheme: str
    rest: PurePosixPath

    def __str__(self) -> str:
        return self.scheme + "/".join(self.rest.parts).replace("//", "/")

    __fspath__ = __str__

    def __getattr__(self, name: str) -> Any:
        if name not in ("name", "stem", "suffix", "suffixes", "parts"):
            raise AttributeError(name)
        return getattr(self.rest, name)

    def with_name(self, name: str) -> "RemotePath":
        return RemotePath(self.scheme, self.rest.with_name(name))

    def with_suffix(self, suffix: str) -> "RemotePath":
        return RemotePath(self.scheme, self.rest.with_suffix(suffix))

    def __truediv__(self, part: str) -> "RemotePath":
        return RemotePath(self.scheme, PurePosixPath(os.path.normpath(self.rest / part)))

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.scheme, self.rest.parent)

    def absolute(self) -> "RemotePath":
        return self

    resolve = absolute

    def _gfile(self, function: str, *arguments: Any) -> Any:
        import tensorflow as tf

        with file_errors(self):
            return getattr(tf.io.gfile, function)(str(self), *arguments)

    def exists(self) -> bool:
        return self._gfile("exists")

    def is_dir(self) -> bool:
        return self._is_directory() is True

    def is_file(self) -> bool:
        return self._is_directory() is False

    def _is_directory(self) -> bool | None:
        """None if nothing is there. `tf.io.gfile.isdir` would give False on any error."""
        if self.scheme == "hf://":  # it names a model on the hub, and no file system
            return None
        try:
            return self._gfile("stat").is_directory
        except FileNotFoundError:
            return None

    def is_symlink(self) -> bool:
        return False

    def stat(self) -> Any:
        found = self._gfile("stat")
        return types.SimpleNamespace(st_size=found.length, st_mtime=found.mtime_nsec / 1e9)

    def iterdir(self) -> Iterator["RemotePath"]:
        try:
            listed = self._gfile("listdir")
        except FileNotFoundError:  # `listdir` begins with `isdir`, and so says this after any error
            if self.is_dir():
                raise OSError(errno.EAGAIN, "the folder is there, but could not be listed", str(self)) from None
            raise
        names = {name.strip("/").partition("/")[0] for name in listed}
        return (self / name for name in sorted(names - {""}))

    def glob(self, pattern: str) -> Iterator[Path]:
        return glob(cast(Path, self), pattern)

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        if self.rest.parts:
            self.parent.mkdir()
            self._gfile("makedirs")

    def unlink(self, missing_ok: bool = True) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._gfile("remove")

    def rmdir(self) -> None:
        import tensorflow as tf

        self.unlink()
        with contextlib.suppress(FileNotFoundError), file_errors(self):
            tf.io.gfile.remove(f"{self}/")  # on GCS, an empty object of this name marks the folder

    def replace(self, target: "RemotePath") -> None:
        self._gfile("rename", str(target), True)

    def open(self, mode: str = "r", **options: Any) -> Any:
        raw = _Stream(self, self._gfile("GFile", f"{mode[0]}b"))
        file = io.BufferedReader(raw, _BUFFER_BYTES) if raw.readable() else io.BufferedWriter(raw, _BUFFER_BYTES)
        return file if "b" in mode else io.TextIOWrapper(file, **options)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def read_text(self) -> str:
        return self.read_bytes().decode()


class _Stream(io.RawIOBase):
    """A `tf.io.gfile.GFile` as a raw Python stream, which the usual buffers and decoders can wrap."""

    def __init__(self, path: RemotePath, file: Any) -> None:
        self._path, self._file = path, file
        if self.writable():
            self.write(b"")  # GFile makes the file only at the first write

    def readable(self) -> bool:
        return self._file.mode.startswith("r")

    def writable(self) -> bool:
        return not self.readable()

    def seekable(self) -> bool:
        return self.readable()

    def tell(self) -> int:
        with file_errors(self._path):
            return self._file.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with file_errors(self._path):
            self._file.seek(offset, whence)
        return self.tell()

    def readinto(self, buffer: Any) -> int:
        with file_errors(self._path):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        with file_errors(self._path):
            self._file.write(bytes(data))
        return len(data)

    def close(self) -> None:
        super().close()
        with file_errors(self._path):
            self._file.close()
