"""Hidden folders in which files are written before they get their names, and the clearing of abandoned ones."""

import contextlib
import os
import re
import shutil
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

from bert_zoo.fileio import faults, paths

_NAME = re.compile(r"\.(?P<target>.+)\.[0-9a-f]{8}\.partial")
_LONGEST_STEM = 50  # characters, so that the hidden name fits wherever the target's does
# Where there are no locks to tell a live writer from a dead one, as in a bucket, age tells.
_SECONDS_UNTIL_ABANDONED = 24 * 3600


def is_scratch(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def hidden_name(target: Path) -> Path:
    """A new name beside `target` that marks what bears it as half-written."""
    return target.with_name(f".{target.name[:_LONGEST_STEM]}.{uuid.uuid4().hex[:8]}.partial")


@contextlib.contextmanager
def lock(path: Path, shared: bool = False) -> Iterator[bool]:
    """Locks a file or folder until the block or the process ends.

    Yields:
        Whether a lock is held. Buckets, Windows and some network file systems have none.

    Raises:
        BlockingIOError: Somebody else holds the lock.
    """
    if paths.is_remote(path) or os.name != "posix":
        yield False
        return
    import fcntl

    handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        try:
            fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            is_locked = True
        except BlockingIOError:
            raise
        except OSError:
            is_locked = False
        yield is_locked
    finally:
        os.close(handle)


@contextlib.contextmanager
def turn(target: Path) -> Iterator[bool]:
    """Yields whether this process is now the only one on its machine to work on `target`. In a bucket it always is."""
    if paths.is_remote(target):
        yield True
        return
    marker = target.with_name(f".{target.name[:_LONGEST_STEM]}.{zlib.crc32(target.name.encode()):08x}.partial")
    marker.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lock(marker))
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        else:
            is_ours = True
            stack.callback(paths.delete, marker)
        yield is_ours


@contextlib.contextmanager
def folder_for(target: Path) -> Iterator[Path]:
    """Yields an empty local folder, on the disk of `target` if that is local, and removes it afterwards."""
    beside = paths.locate(tempfile.gettempdir()) / target.name if paths.is_remote(target) else target
    with contextlib.ExitStack() as stack:
        try:
            folder = _new_locked_folder(beside, stack)
        except OSError as error:
            error.filename = str(target)  # the hidden name would mean nothing to the user
            raise
        stack.callback(paths.delete, folder)
        try:
            yield folder
        except OSError as error:
            if error.errno in faults.NO_ROOM and not error.filename:  # a failed write names no file
                error.filename = str(target)
            raise
        except Exception as error:
            if folder.name not in str(error):  # the block may also compute, or read other files
                raise
            with faults.file_errors(target):
                raise


def ready_to_rename(source: Path, target: Path) -> Path:
    """Takes a finished file in `folder_for(target)`, and returns a path from which one rename makes it `target`."""
    if paths.is_remote(target):
        uploaded = hidden_name(target)
        upload(source, uploaded)
        return uploaded
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    return source


def upload(source: Path, target: Path) -> None:
    with source.open("rb") as local, target.open("wb") as remote:
        shutil.copyfileobj(local, remote)


def _new_locked_folder(beside: Path, stack: contextlib.ExitStack) -> Path:
    while True:
        folder = hidden_name(beside)
        folder.mkdir()
        # Until it is locked, another process may take it for abandoned and remove it.
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            stack.enter_context(lock(folder))
            if folder.exists():
                return folder


def clear_abandoned(folder: Path, target: str | None = None) -> None:
    """Removes what killed runs left half-written in `folder`, or only their attempts at the file named `target`."""
    for path in paths.children(folder):
        found = _NAME.fullmatch(path.name)
        if found is None or path.is_symlink():
            continue
        if target is not None and found["target"] not in (target, target[:_LONGEST_STEM]):
            continue
        # Its writer is alive, or has just finished, or is another user.
        with contextlib.suppress(BlockingIOError, FileNotFoundError, PermissionError), lock(path) as is_locked:
            if is_locked or time.time() - path.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                paths.delete(path)
