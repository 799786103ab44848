"""One version of an export, loaded as TF Serving loads it: in a graph-mode session, and known by its signatures."""

import contextlib
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401 (registers the tokenizers' ops)

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import faults, files, paths
from bert_zoo.serving import saved_model

Arrays = Mapping[str, np.ndarray]

_GRAPH = "saved_model.pb"


def version_number(folder: Path) -> int | None:
    return int(folder.name) if re.fullmatch("[0-9]+", folder.name) else None


def newest_version(source: Path) -> Path | None:
    """`source` if it is a SavedModel; or else its highest numbered one; or else None, as it is no export."""
    if (source / _GRAPH).is_file():
        return source
    numbered = (child for child in paths.children(source) if version_number(child) is not None)
    whole = (child for child in numbered if (child / _GRAPH).is_file())
    return max(whole, key=lambda child: int(child.name), default=None)


class Servable:
    """A loaded SavedModel. Any thread may run it, and a `with` block frees its memory at the end.

    Args:
        folder: The folder that holds its saved_model.pb.
        name: What clients call it.

    Attributes:
        version: The number that is the folder's name, or else 1.
        signatures: Each `SignatureDef`, by its key.
        labels: The names of the classes, if the export lists them.
    """

    def __init__(self, folder: Path, name: str) -> None:
        number = version_number(folder)
        self.name = name
        self.version = 1 if number is None else number
        self.labels = _read_labels(folder / saved_model.DESCRIPTION)
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with _blaming(folder):
            with self._session.graph.as_default(), _without_deprecation_notes():
                meta_graph = tf.compat.v1.saved_model.load(self._session, [tf.saved_model.SERVING], str(folder))
            self.signatures: dict[str, Any] = dict(meta_graph.signature_def)
            self._warm_up(folder / saved_model.WARM_UP)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._session.close()

    def run(self, signature: Any, inputs: Arrays) -> Arrays:
        """Every output of one of `signatures`, by name. Strings are `bytes`, going in and coming out."""
        feeds = {signature.inputs[name].name: values for name, values in inputs.items()}
        fetches = {name: signature.outputs[name].name for name in sorted(signature.outputs)}
        return self._session.run(fetches, feeds)

    def _warm_up(self, path: Path) -> None:
        """Answers the export's own sample request, so that the first client need not wait for the graph's preparation.

        Only the default signature is prepared, since in int8 each one takes seconds and much memory.
        """
        from tensorflow_serving.apis import prediction_log_pb2  # slow to import

        if not path.is_file():
            return
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            if request.model_spec.signature_name == saved_model.DEFAULT:
                inputs = {name: tf.make_ndarray(values) for name, values in request.inputs.items()}
                self.run(self.signatures[saved_model.DEFAULT], inputs)


def _read_labels(path: Path) -> list[str]:
    if not path.is_file():
        return []
    with files.versioned_json(path, saved_model.FORMAT_VERSION) as description:
        return [str(label) for label in description.get("labels") or ()]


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
def _blaming(folder: Path) -> Iterator[None]:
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
