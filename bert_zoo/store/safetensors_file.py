"""Opens a file of weights, local or remote, without reading more of it than is asked for."""

import functools
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio.paths import is_remote
from bert_zoo.store.weight_names import ReadTensor

_FLOAT_TYPES = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


def open_tensors(path: Path) -> dict[str, ReadTensor]:
    """For each tensor's name, a function that reads it as float32."""
    try:
        return _open_remote(path) if is_remote(path) else _open_local(path)
    except FileNotFoundError:
        raise UserError(f"{path}: no such file. Copy or download the whole model folder again.") from None
    except safetensors.SafetensorError as error:
        cause = shorten(error)
        raise UserError(f"{path}: the weights are damaged or cut short ({cause}). Fetch the file again.") from None


def _open_local(path: Path) -> dict[str, ReadTensor]:
    def read(name: str) -> np.ndarray:
        with safetensors.safe_open(path, "numpy") as file:
            _check_type(path, name, file.get_slice(name).get_dtype())
            return file.get_tensor(name).astype(np.float32, copy=False)

    if path.is_dir():
        raise FileNotFoundError(path)
    path.open("rb").close()  # safetensors says "no such file" whatever keeps it from opening one
    with safetensors.safe_open(path, "numpy") as file:
        names = file.keys()
    return {name: functools.partial(read, name) for name in names}


def _open_remote(path: Path) -> dict[str, ReadTensor]:
    """A remote file cannot be mapped into memory, so it is fetched whole."""
    entries = dict(safetensors.deserialize(path.read_bytes()))

    def read(name: str) -> np.ndarray:
        entry = entries[name]
        _check_type(path, name, entry["dtype"])
        values = np.frombuffer(entry["data"], _FLOAT_TYPES[entry["dtype"]])
        return values.reshape(entry["shape"]).astype(np.float32, copy=False)

    return {name: functools.partial(read, name) for name in entries}


def _check_type(path: Path, name: str, stored_type: str) -> None:
    if stored_type not in _FLOAT_TYPES:
        raise UserError(
            f"{path}: the tensor '{name}' is of type {stored_type}. Quantized weights cannot be read, so use the "
            "model's float32, float16 or bfloat16 weights."
        )
