"""Process-wide settings that a command makes, and a library must leave to the program that imports it.

The exceptions are `full_float32`, which the library makes for the length of a call, and `importing`.
"""

import contextlib
import ctypes
import gc
import importlib
import logging
import os
import platform
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator

_NOISE = re.compile(rb"^(WARNING: All log messages before|[IW]\d{4} ).*\n", re.MULTILINE)
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # the options of mallopt, from glibc's malloc.h


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """Import TensorFlow inside this block, and it starts sooner, says less and runs faster on a CPU."""
    _keep_freed_memory()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or the process takes all of a GPU's memory at once
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with _quiet(), _fast_matrix_multiply(), _without_extras(), _no_collection():
        yield


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """If this block is the first to import TensorFlow, it gets a command's matrix kernels, and its notes are hidden."""
    with contextlib.nullcontext() if "tensorflow" in sys.modules else _quiet(), _fast_matrix_multiply():
        yield


class _FullFloat32:
    """In a `with` block, products of float32 keep all their bits. Enter it once TensorFlow is loaded.

    By default, an A100 or a later GPU rounds their inputs to the 10 bits of TF32, and a TPU to bfloat16. The switch is
    one for the whole process, so it is put back when the last block of any thread ends.
    """

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._open_blocks = 0
        self._must_restore = False

    def __enter__(self) -> None:
        tf = sys.modules.get("tensorflow")
        with self._turn:
            self._open_blocks += 1
            config = getattr(tf, "config", None)  # another thread may be importing TensorFlow
            if config is not None and config.experimental.tensor_float_32_execution_enabled():
                config.experimental.enable_tensor_float_32_execution(False)
                self._must_restore = True

    def __exit__(self, *error: object) -> None:
        with self._turn:
            self._open_blocks -= 1
            if self._must_restore and not self._open_blocks:
                sys.modules["tensorflow"].config.experimental.enable_tensor_float_32_execution(True)
                self._must_restore = False


full_float32 = _FullFloat32()


def hide_gpus() -> None:
    """Leaves the GPUs' memory to other processes. Call it before TensorFlow starts."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def start_helper() -> None:
    """Loads TensorFlow in a worker process of `data`. The worker ignores Ctrl-C, since its parent stops it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    hide_gpus()
    with _quiet(), _without_extras(), _no_collection():
        importlib.import_module("tensorflow_text")


@contextlib.contextmanager
def _without_extras() -> Iterator[None]:
    """Hides some slow packages that Keras imports if it can. They can still be imported afterwards."""
    hidden = [name for name in ("sklearn", "matplotlib", "pandas") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Pauses the garbage collector. What is imported stays for good, so going through it would only waste time."""
    if "tensorflow" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _keep_freed_memory() -> None:
    """Stops glibc from handing each large tensor back to the kernel, which would zero it again on the next step."""
    library, _ = platform.libc_ver()
    if library != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_ARENA_MAX, 1)


@contextlib.contextmanager
def _fast_matrix_multiply() -> Iterator[None]:
    """Switches oneDNN on, and its fused kernels off.

    TensorFlow leaves oneDNN off without AVX-512, though its matrix multiply is faster on AVX2 too. The kernel that
    fuses the multiply with a bias runs at half that speed.
    """
    is_x86_linux = (sys.platform, platform.machine()) == ("linux", "x86_64")
    is_decided = "TF_ENABLE_ONEDNN_OPTS" in os.environ or "tensorflow" in sys.modules
    if is_decided or not is_x86_linux:
        yield
        return
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    yield
    tf = sys.modules.get("tensorflow")
    if tf is not None and not tf.config.list_physical_devices("GPU"):
        tf.config.optimizer.set_experimental_options({"remapping": False})


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Hides TensorFlow's notes, unless the user has set TF_CPP_MIN_LOG_LEVEL."""
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    # Some notes are written before that level is read, straight to the file descriptor.
    with tempfile.TemporaryFile() as captured, open(os.dup(2), "wb") as stderr:
        os.dup2(captured.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            captured.seek(0)
            stderr.write(_NOISE.sub(b"", captured.read()))
