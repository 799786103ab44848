"""Makes one call to the file system fail, as a disk or a bucket does now and then."""

import contextlib
import errno
import io
import itertools
import os

import pytest
import tensorflow as tf
from tensorflow.python.lib.io import _pywrap_file_io

LOCAL_CALLS = [(io, "open")] + [
    (os, name) for name in ("stat", "lstat", "listdir", "scandir", "open", "mkdir", "rmdir", "unlink", "replace")
]
# These lie below `tf.io.gfile`, so what that does with an error is part of the test.
BUCKET_CALLS = [
    (_pywrap_file_io, name)
    for name in (
        *("FileExists", "IsDirectory", "Stat", "GetChildren", "RecursivelyCreateDir", "DeleteFile", "RenameFile"),
        *("BufferedInputStream", "WritableFile"),
    )
]


def unavailable():
    return tf.errors.UnavailableError(None, None, "Error executing an HTTP request: HTTP response code 503")


def out_of_memory():
    """TensorFlow retries for ten seconds before it raises a real one."""
    return tf.errors.ResourceExhaustedError(
        None, None, "OOM when allocating tensor with shape[768,3072] and type float"
    )


@contextlib.contextmanager
def at_call(number, folder, act):
    """Calls `act(path)` before that call, counted from 0, of those about `folder`. Yields the calls that it met."""
    count, met, is_acting = itertools.count(), [], False

    def wrap(name, function):
        def call(path, *arguments, **keywords):
            nonlocal is_acting
            text = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
            if not is_acting and text.startswith(str(folder)) and next(count) == number:
                met.append(f"{name} {text}")
                is_acting = True
                act(text)
            return function(path, *arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module, name in BUCKET_CALLS if "://" in str(folder) else LOCAL_CALLS:
            patch.setattr(module, name, wrap(name, getattr(module, name)))
        yield met


def fail(path, number=errno.ESTALE):
    raise unavailable() if "://" in path else OSError(number, os.strerror(number), path)
