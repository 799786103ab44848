"""Keeps what a model made of a pool, so that the next round of labelling need not compute it again.

The files lie in Hugging Face's folder for other libraries' caches, which `HF_HOME` moves. They hold no texts, only
their owner can read them, and any of them may be deleted at any time.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.formatting.template import Rows
from bert_zoo.layers.base import named_weights

_FEWEST_ROWS = 200  # fewer are computed about as quickly as the weights are hashed
_MOST_FILES = 20
_NAMES = "[0-9a-f]" * 64 + ".npy"
_CANNOT_USE = (OSError, ValueError, EOFError, UserError)  # a cache that fails only costs time


def fetch(model: keras.layers.Layer, about: object, rows: Rows, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The result of `compute`, or that of an earlier call for the same weights and tokens.

    Args:
        model: Holds every weight that the result depends on. Its pooler does not count, as a new one is random.
        about: Whatever else the result depends on, in plain JSON values.
        rows: The tokenized rows.
        compute: Gives an array [rows, N].
    """
    if rows["token_ids"].nrows() < _FEWEST_ROWS:
        return compute()
    name = f"{_key(model, about, rows)}.npy"
    with contextlib.suppress(*_CANNOT_USE):
        vectors = np.load(_folder() / name)
        (_folder() / name).touch()
        return vectors
    vectors = compute()
    with contextlib.suppress(*_CANNOT_USE):
        with files.staged(_folder() / name) as temporary:
            np.save(temporary, vectors)
        for unused in sorted(_folder().glob(_NAMES), key=lambda path: path.stat().st_mtime)[:-_MOST_FILES]:
            unused.unlink()
    return vectors


def _folder() -> Path:
    folder = huggingface_hub.cached_assets_path("bert_zoo", "vectors")
    folder.chmod(0o700)
    return folder


def _key(model: keras.layers.Layer, about: object, rows: Rows) -> str:
    digest = hashlib.sha256(json.dumps([about, model.compute_dtype], sort_keys=True).encode())
    weights = [weight for name, weight in named_weights(model).items() if "pooler/" not in name]
    for values in [*weights, *tf.nest.flatten(rows, expand_composites=True)]:
        digest.update(np.ascontiguousarray(values.numpy()).data)
    return digest.hexdigest()
