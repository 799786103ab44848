"""Process-wide settings that a command makes, and a library must leave to the program that imports it."""

import contextlib
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator

_NOISE = re.compile(rb"^(WARNING: All log messages before|[IW]\d{4} ).*\n", re.MULTILINE)


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """Wraps the import of TensorFlow, and hides its notes unless the user has set TF_CPP_MIN_LOG_LEVEL."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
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
