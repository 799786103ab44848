"""The folder that `record` writes and `replay` reads. It needs only NumPy.

A job is a JSON file in `jobs/`. It names files in `parts/` by a hash of their contents, so jobs share what is alike.
"""

import hashlib
import io
import json
import os
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Weight = dict[str, Any]  # says how to get a variable's first value

_HALVED_FROM = 65_536  # values in a weight, from which it is stored in float16
_TRUNCATED_AT = 2  # standard deviations


def digest(*arrays: np.ndarray) -> str:
    hashed = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        hashed.update(f"{array.dtype}{array.shape}".encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:20]


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def job_path(self, name: str) -> Path:
        return self.folder / "jobs" / f"{name}.json"

    def read_job(self, name: str) -> dict[str, Any]:
        return json.loads(self.job_path(name).read_text())

    def write_job(self, name: str, job: Mapping[str, Any]) -> None:
        write_whole(self.job_path(name), json.dumps(job).encode())

    def put_text(self, text: str) -> str:
        return self.put_arrays({"text": np.frombuffer(text.encode(), np.uint8)})

    def text(self, name: str) -> str:
        return self.arrays(name)["text"].tobytes().decode()

    def put_arrays(self, arrays: Arrays) -> str:
        """Stores the arrays, and returns the name to read them by."""
        name = f"{digest(*arrays.values())}.npz"
        self._put(name, lambda: _zipped(arrays))
        return name

    def arrays(self, name: str) -> Arrays:
        with np.load(self.folder / "parts" / name) as stored:
            return dict(stored)

    def put_weight(self, values: np.ndarray, draws: Mapping[str, Weight]) -> Weight:
        """Stores a variable's value, unless it can be described.

        Args:
            values: The value.
            draws: By its digest, the distribution of each array that an initializer has drawn. Such an array is not
                stored, but drawn anew by `weight`.
        """
        described: Weight = {"shape": values.shape, "dtype": values.dtype.name}
        if not values.any():
            return described
        if values.size < _HALVED_FROM:
            return described | {"exact": self.put_arrays({"values": values})}
        name = digest(values)
        if name in draws:
            return described | draws[name] | {"seed": int(name, 16)}
        self._put(name, lambda: _halved(values))
        return described | {"halved": name}

    def weight(self, described: Weight) -> np.ndarray:
        shape, dtype = described["shape"], described["dtype"]
        if "exact" in described:
            return self.arrays(described["exact"])["values"]
        if "halved" in described:
            planes = np.frombuffer(
                zlib.decompress((self.folder / "parts" / described["halved"]).read_bytes()), np.uint8
            )
            return np.stack(np.split(planes, 2), axis=1).view(np.float16).reshape(shape).astype(dtype)
        if "stddev" in described:
            return (_truncated_normal(shape, described["seed"]) * described["stddev"]).astype(dtype)
        if "maxval" in described:
            random = np.random.default_rng(described["seed"])
            return np.asarray(random.uniform(described["minval"], described["maxval"], shape), dtype)
        return np.zeros(shape, dtype)

    def _put(self, name: str, contents: Callable[[], bytes]) -> None:
        path = self.folder / "parts" / name
        if not path.exists():
            write_whole(path, contents())


def write_whole(path: Path, contents: bytes) -> None:
    """Gives the file its name only once it is whole. The GPU's machine may lack what `bert_zoo.fileio` needs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{os.getpid()}.{path.name}")
    unfinished.write_bytes(contents)
    unfinished.replace(path)


def _zipped(arrays: Arrays) -> bytes:
    zipped = io.BytesIO()
    np.savez_compressed(zipped, allow_pickle=False, **arrays)
    return zipped.getvalue()


def _halved(values: np.ndarray) -> bytes:
    """As float16, with all low bytes before all high bytes. The high ones hold the exponents, and so compress well."""
    planes = values.astype(np.float16).reshape(-1, 1).view(np.uint8).T
    compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return compressor.compress(planes.tobytes()) + compressor.flush()


def _truncated_normal(shape: list[int], seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    values = random.standard_normal(shape, np.float32)
    while (too_far := np.abs(values) > _TRUNCATED_AT).any():
        values[too_far] = random.standard_normal(too_far.sum(), np.float32)
    return values
