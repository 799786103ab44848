"""A student of no blocks, whose answer is a linear function of the mean of its word vectors.

As in model2vec, the vectors start as principal components of the teacher's. So it suits any language that the teacher
reads, and needs no download.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.models.base import HeadedModel
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.store.stored_model import ModelCard, StoredModel
from bert_zoo.training.starting_point import StartingPoint

_WIDTH = 128  # that of the narrowest published BERT
_SPREAD = 0.05  # of a value in the table, as in a trained BERT's. With it fixed, one learning rate suits every teacher.
_ARCHITECTURE = {
    "num_hidden_layers": 0,
    "num_attention_heads": 1,
    "intermediate_size": 4 * _WIDTH,
    "use_token_type": False,
    "use_pooler": False,
    "classifier_pooling": "mean",
    "classifier_normalize": True,  # or the logits would shrink as a text grows longer
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _FromTeachersWords(StartingPoint):
    """A start from scratch, but for the word vectors."""

    teacher: StoredModel

    def build(
        self, make: Callable[[Backbone], HeadedModel], settings: TrainingSettings, strategy: tf.distribute.Strategy
    ) -> HeadedModel:
        model = super().build(make, settings, strategy)
        embeddings = model.backbone.embeddings
        table = self.teacher.tensors["encoder/embeddings/words"]()
        embeddings.words.assign(principal_components(table, self.card.encoder.embedding_width))
        assert embeddings.positions is not None
        embeddings.positions.assign(tf.zeros(embeddings.positions.shape))  # random ones would only blur the words
        return model


def start(teacher: StoredModel, changes: Mapping[str, Any]) -> StartingPoint:
    """The student of `teacher`, with its tokenizer. `changes` is `--set`."""
    taught = teacher.card.encoder
    if "vocab_size" in changes:
        raise UserError("--set: vocab_size cannot change, as the student starts from the teacher's word vectors.")
    sizes = {
        "vocab_size": taught.vocab_size,
        "hidden_size": min(_WIDTH, taught.embedding_width),
        "max_position_embeddings": taught.max_position_embeddings,
    }
    encoder = encoder_settings.resolve("origin", {**_ARCHITECTURE, **sizes, **changes})
    return _FromTeachersWords(ModelCard(encoder=encoder, tokenizer=teacher.card.tokenizer), None, teacher=teacher)


def principal_components(table: np.ndarray, width: int) -> np.ndarray:
    """The rows of a table [V, E] along the `width` directions in which they differ most, as float32 [V, width].

    Any columns past the first E are zero.
    """
    centred = table.astype(np.float32) - table.mean(axis=0, dtype=np.float32)
    _, directions = np.linalg.eigh(centred.T @ centred)  # in rising order of variance
    components = centred @ directions[:, ::-1][:, :width]
    return np.pad(components * (_SPREAD / components.std()), [(0, 0), (0, width - components.shape[1])])
