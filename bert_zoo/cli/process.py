"""Process-wide settings that a command makes, and a library must leave to the program that imports it."""

import contextlib
import ctypes
import logging
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator

_NOISE = re.compile(rb"^(WARNING: All log messages before|[IW]\d{4} ).*\n", re.MULTILINE)


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which then has to zero it again on the next step."""
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """Wraps the import of TensorFlow, and hides its notes unless the user has set TF_CPP_MIN_LOG_LEVEL."""
    _keep_freed_memory()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):
        # TensorFlow leaves oneDNN off without AVX-512, though its matrix multiply is faster on AVX2 too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    # Some notes are written before that level is read, straight to the file descriptor.
    with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as real:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(real.fileno(), 2)
            held.seek(0)
            real.write(_NOISE.sub(b"", held.read()))
