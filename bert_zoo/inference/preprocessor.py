"""`bert_zoo.Preprocessor`: a Keras layer from strings to a backbone's inputs."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter, Piece, Template
from bert_zoo.settings import schema
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.tokenization.tokenizer import Tokenizer

FORMAT_VERSION = 1

_SOURCE = "The saved Preprocessor"
_PAIRS = "Give pairs as a tuple of two batches: (texts, pairs)."
_DTYPES = {"token_ids": "int32", "segment_ids": "int32", "padding_mask": "bool"}


@keras.saving.register_keras_serializable("bert_zoo")
class Preprocessor(keras.layers.Layer):
    """Tokenizes a batch of strings as its model's training did. Get it from `Model.preprocessor`.

    It takes strings [B] or [B, 1], or for pairs a tuple of two such batches. It returns `token_ids`, `segment_ids`
    and `padding_mask`, each [B, L], where L is the length of the batch's longest example. As with KerasHub's
    preprocessors, labels and sample weights pass through, so `dataset.map(preprocessor)` works on labelled batches.

    Its config holds the whole tokenizer, so a `.keras` file needs no model folder.

    Args:
        tokenizer: the model's tokenizer.
        single_template: where the special tokens stand around one text.
        pair_template: the same for a pair.
        max_length: most tokens in an example. Longer texts lose their ends.

    Example:
        model = bert_zoo.load("runs/base")
        text = keras.Input((), dtype="string")
        pooled = model.backbone(model.preprocessor(text))["pooled_output"]
        classifier = keras.Model(text, keras.layers.Dense(2)(pooled))
    """

    def __init__(
        self, tokenizer: Tokenizer, single_template: Template, pair_template: Template, max_length: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.max_length = max_length
        self._tokenizer = tokenizer
        self._single_template, self._pair_template = single_template, pair_template
        self._tables = list(tokenizer.tables)  # so that a SavedModel of the user's own finds them
        self.supports_jit = False  # XLA has no string ops
        self.built = True

    def __call__(self, x: Any, y: Any = None, sample_weight: Any = None, **kwargs: Any) -> Any:
        """Keras takes only tensors, so lists and arrays of strings are converted first."""
        if _holds_strings(y):
            raise UserError(f"Preprocessor: the second argument is for labels, as numbers. {_PAIRS}")
        texts = tuple(map(_string_batch, x)) if _is_pair(x) else _string_batch(x)
        return keras.utils.pack_x_y_sample_weight(super().__call__(texts, **kwargs), y, sample_weight)

    def call(self, x: Any) -> dict[str, tf.Tensor]:
        texts = [tf.reshape(column, [-1]) for column in tf.nest.flatten(x)]
        template = self._pair_template if len(texts) == 2 else self._single_template
        batch = batching.pad(Formatter(self._tokenizer, template, self.max_length)(texts))
        return {name: batch[name] for name in _DTYPES}

    def compute_output_spec(self, x: Any) -> dict[str, keras.KerasTensor]:
        batch_size = tf.nest.flatten(x)[0].shape[0]
        return {name: keras.KerasTensor((batch_size, None), dtype) for name, dtype in _DTYPES.items()}

    def get_config(self) -> dict[str, Any]:
        files = self._tokenizer.files()
        return super().get_config() | {
            "format_version": FORMAT_VERSION,
            "tokenizer": tokenizer_files.describe(self._tokenizer),
            "tokenizer_files": {name: base64.b64encode(zlib.compress(data)).decode() for name, data in files.items()},
            "single_template": [piece.to_json() for piece in self._single_template],
            "pair_template": [piece.to_json() for piece in self._pair_template],
            "max_length": self.max_length,
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Preprocessor":
        keywords = dict(config)
        if keywords.pop("format_version") > FORMAT_VERSION:
            raise UserError(f"{_SOURCE} is from a newer release. Upgrade bert-zoo.")
        encoded_files = keywords.pop("tokenizer_files")
        files = {name: zlib.decompress(base64.b64decode(text)) for name, text in encoded_files.items()}
        keywords["tokenizer"] = tokenizer_files.build(keywords["tokenizer"], files, _SOURCE)
        for name in ("single_template", "pair_template"):
            keywords[name] = schema.convert(keywords[name], tuple[Piece, ...], _SOURCE)
        return cls(**keywords)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, keras.KerasTensor | tf.Tensor)


def _is_pair(x: Any) -> bool:
    """A list of two lists is no pair: it could as well be two rows."""
    if not isinstance(x, tuple | list) or len(x) != 2:
        return False
    return _is_tensor(x[0]) or (isinstance(x, tuple) and not isinstance(x[0], str | bytes))


def _holds_strings(value: Any) -> bool:
    if _is_tensor(value):
        return keras.backend.standardize_dtype(value.dtype) == "string"
    return all(isinstance(item, str | bytes) for item in np.array(value, dtype=object).flat)


def _string_batch(texts: Any) -> Any:
    """`texts` as a tensor of strings [B] or [B, 1], which may be one of Keras's symbolic ones."""
    if not _holds_strings(texts):
        raise UserError("Preprocessor: expected a batch of strings, but got other values.")
    if not _is_tensor(texts):
        texts = tf.constant(np.array(texts, dtype=object), tf.string)
    shape = tuple(texts.shape)
    if not shape:
        raise UserError("Preprocessor: expected a batch, but got one string. In tf.data, batch the rows first.")
    if shape[1:] not in ((), (1,)):
        raise UserError(f"Preprocessor: expected strings of shape [B] or [B, 1], but got {shape}. {_PAIRS}")
    return texts
