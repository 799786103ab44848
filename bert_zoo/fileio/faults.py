"""Tells a fault of the disk, the network or the memory from a fault of the data, and names its cause."""

import contextlib
import errno
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from bert_zoo.errors import UserError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# TensorFlow's message about a local file is its path, a semicolon, and the system's own words.
_ERRNO_BY_WORDS = {os.strerror(number): number for number in errno.errorcode}
_SYSTEM_CAUSE = re.compile(rf"; ({'|'.join(map(re.escape, sorted(_ERRNO_BY_WORDS, reverse=True)))})")
# About a bucket, it has only the class of its error.
_ERRNO_BY_CLASS = {
    "UnavailableError": errno.EAGAIN,
    "AbortedError": errno.EAGAIN,  # TensorFlow has retried, and given up
    "DeadlineExceededError": errno.ETIMEDOUT,
    "PermissionDeniedError": errno.EACCES,
    "UnauthenticatedError": errno.EACCES,
}


def is_out_of_memory(error: BaseException) -> bool:
    """TensorFlow has one class of error for a lack of memory and for a full disk."""
    if _is_tensorflows(error) and type(error).__name__ == "ResourceExhaustedError":
        return _errno(error) in (None, errno.ENOMEM)
    return isinstance(error, MemoryError)


def is_passing(error: BaseException) -> bool:
    """Whether the disk, the network or the memory has failed, so that the error says nothing of a file's contents."""
    return is_out_of_memory(error) or _errno(error) not in (None, errno.ENOENT)


def cause(error: BaseException) -> str:
    """The error's own words, in one line."""
    if is_out_of_memory(error):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    message = str(getattr(error, "message", error)).strip()
    message = message.rpartition("\n\n")[2] if message.startswith("Graph execution error") else message
    return re.sub(r"^\{\{.*?\}\} | \[Op:.*", "", message.partition("\n")[0]).rstrip(".")


def hint(error: OSError) -> str:
    """A sentence to follow the cause of a failed write, with a space before it; empty if there is nothing to add."""
    return " Is the disk full?" if error.errno in NO_ROOM else ""


@contextlib.contextmanager
def file_errors(path: object) -> Iterator[None]:
    """For a block that only handles a file: what TensorFlow raises in it becomes the `OSError` that Python's would."""
    try:
        yield
    except Exception as error:
        if not _is_tensorflows(error):
            raise
        is_missing = type(error).__name__ == "NotFoundError"
        number = _errno(error) or (errno.ENOENT if is_missing else errno.EIO)
        raise OSError(number, cause(error), str(path)) from None


@contextlib.contextmanager
def named() -> Iterator[None]:
    """For a whole command: a passing fault that nothing in it has explained gets a message in place of a traceback."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise UserError(
                "The machine or its accelerator ran out of memory. Lower --batch_size or --max_length, or end other "
                "programs."
            ) from error
        if _is_tensorflows(error) and is_passing(error):
            raise OSError(_errno(error), cause(error)) from error
        raise


def _is_tensorflows(error: BaseException) -> bool:
    errors = getattr(sys.modules.get("tensorflow"), "errors", None)  # this must not load TensorFlow
    return errors is not None and isinstance(error, errors.OpError)


def _errno(error: Any) -> int | None:
    """The system's number for what went wrong, if the error tells it."""
    if not _is_tensorflows(error):
        return error.errno if isinstance(error, OSError) else None
    found = _SYSTEM_CAUSE.search(error.message)
    return _ERRNO_BY_WORDS[found[1]] if found else _ERRNO_BY_CLASS.get(type(error).__name__)
