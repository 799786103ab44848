"""Writes numbered SavedModels that take raw text."""

from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import tensorflow as tf

from bert_zoo import files
from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError, some
from bert_zoo.models.embedder import embeddings
from bert_zoo.settings import ExportSettings
from bert_zoo.text.template import Formatter, Rows
from bert_zoo.workflows.heads import Head

FORMAT_VERSION = 1


def write_classifier(model: Head, formatter: Formatter, labels: Sequence[str], settings: ExportSettings) -> Path:
    def answer(rows: Rows) -> dict[str, tf.Tensor]:
        answers = model.answers(rows)
        if not labels:
            return {"score": answers[:, 0]}
        return {"label": tf.gather(tf.constant(labels), tf.argmax(answers, 1)), "probabilities": answers}

    return _write(model, formatter, answer, labels, settings)


def write_embedder(backbone: Backbone, formatter: Formatter, settings: ExportSettings) -> Path:
    log.warning("%s has no task head, so its export gives `embedding` and no `label`.", settings.model)
    return _write(backbone, formatter, lambda rows: {"embedding": embeddings(backbone, "mean", rows)}, (), settings)


def _write(
    model: keras.Model,
    formatter: Formatter,
    answer: Callable[[Rows], dict[str, tf.Tensor]],
    labels: Sequence[str],
    settings: ExportSettings,
) -> Path:
    version = _next_version(settings)
    names = ("text", "text_pair")[: formatter.texts]

    def serve(*texts: tf.Tensor) -> dict[str, tf.Tensor]:
        # One empty text is added and its answer dropped, since the encoder cannot run on no rows at all.
        empty = tf.cast(tf.size(texts[0]) == 0, tf.int32)
        outputs = answer(formatter([tf.pad(text, [[0, empty]], constant_values="") for text in texts]))
        return {name: value[empty:] for name, value in outputs.items()}

    signature = tf.function(serve, autograph=False).get_concrete_function(
        *(tf.TensorSpec([None], tf.string, name) for name in names)
    )
    # Holding the bare variables, and not the Keras model, stores each once and nothing of training.
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.resources = formatter.resources()
    with files.staged(version) as temporary:
        tf.saved_model.save(module, str(temporary), signatures={"serving_default": signature})
        about = {"format_version": FORMAT_VERSION, "labels": list(labels), "max_length": formatter.max_length}
        files.write_json(temporary / "assets.extra" / "zoo_export.json", about)
    log.info("Exported %s: serving_default takes %s.", version, " and ".join(names))
    return version


def _next_version(settings: ExportSettings) -> Path:
    folder = Path(settings.output).expanduser()
    if folder.is_file():
        raise UserError(f"{settings.output}: this is a file, but --output must be a folder.")
    names = sorted(child.name for child in folder.glob("[!.]*"))
    versions = [name for name in names if name.isascii() and name.isdigit()]
    if (others := [name for name in names if name not in versions]) and not settings.overwrite:
        raise UserError(
            f"{settings.output}: it holds more than numbered versions ({some(others, 3)}). "
            "Choose another --output, or pass --overwrite to export beside them."
        )
    return folder / str(1 + max(map(int, versions), default=0))
