"""A SavedModel, loaded as TF Serving loads it: in a graph-mode session, and known by its signatures."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401 (registers the tokenizers' ops)

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import faults

Arrays = Mapping[str, np.ndarray]


class ExportSession:
    """A loaded SavedModel. Any thread may run it, and a `with` block frees its memory at the end.

    Args:
        folder: The folder that holds its saved_model.pb.

    Attributes:
        signatures: Each `SignatureDef`, by its key.
    """

    def __init__(self, folder: Path) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with blaming(folder), self._session.graph.as_default(), _without_deprecation_notes():
            meta_graph = tf.compat.v1.saved_model.load(self._session, [tf.saved_model.SERVING], str(folder))
        self.signatures: dict[str, Any] = dict(meta_graph.signature_def)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._session.close()

    def run(self, signature: Any, inputs: Arrays) -> Arrays:
        """Every output of one of `signatures`, by name. Strings are `bytes`, going in and coming out."""
        feeds = {signature.inputs[name].name: values for name, values in inputs.items()}
        fetches = {name: signature.outputs[name].name for name in sorted(signature.outputs)}
        return self._session.run(fetches, feeds)


@contextlib.contextmanager
def _without_deprecation_notes() -> Iterator[None]:
    """TensorFlow advises its eager loader in place of the graph-mode one, which is nothing that a user can act on."""

    def is_kept(record: logging.LogRecord) -> bool:
        return "is deprecated" not in record.getMessage()

    tf.get_logger().addFilter(is_kept)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(is_kept)


@contextlib.contextmanager
def blaming(folder: Path) -> Iterator[None]:
    """TensorFlow's loader raises errors of many classes for a damaged folder. Here they become one that names it."""
    try:
        yield
    except Exception as error:
        if faults.is_passing(error):
            raise
        raise UserError(f"{folder}: the export cannot be loaded: {shorten(first_cause(error))}.") from error


def first_cause(error: BaseException) -> str:
    """The cause of an error in one line. A session wraps the graph's own error in one that adds a traceback."""
    while isinstance(error, tf.errors.OpError) and isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    return faults.cause(error)
