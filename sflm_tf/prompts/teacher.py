"""A larger language model that helps to label a pool. It reads each row once, and is neither trained nor served.

In the shapes below, U is the number of rows in the pool and C that of classes.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Rows
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf.data import Data
from sflm_tf.linear_head import discriminant, vectors
from sflm_tf.prompts.start import untrained
from sflm_tf.settings import TrainSettings


def votes(settings: TrainSettings, data: Data, start: StartingPoint, pool: Sequence[Example]) -> list[np.ndarray]:
    """Two opinions of the pool, each as logits [U, C]: that of the label words, and that of a head on the mask's state.

    The words know what the classes mean. The head still works where they are poor words.

    Args:
        settings: Give the seed and the precision.
        data: The labelled rows.
        start: The teacher, with the run's prompt.
        pool: The rows to answer.
    """
    word_logits, states = _read(settings, start, [*data.labelled_rows, *pool])
    classes = np.array(data.classes())
    labelled_logits, pool_logits = np.split(word_logits, [len(classes)])
    # The model favours some words whatever the text. The pool would not show by how much, as it may be skewed.
    head_start = np.mean([labelled_logits[classes == label].mean(axis=0) for label in np.unique(classes)], axis=0)

    problem = vectors.of_states(states, data)
    return [pool_logits - head_start, discriminant.supervised(problem).logits(problem.pool)]


def _read(settings: TrainSettings, start: StartingPoint, examples: Sequence[Example]) -> list[np.ndarray]:
    """The label words' logits [rows, C], and the states at the first mask [rows, N], from one pass."""
    model, formatter = untrained(settings, start)
    backbone = model.backbone

    def logits_and_states(rows: Rows) -> tf.Tensor:
        states = backbone.states_at(batching.pad(rows), rows["slots"], backbone.dropout(False))
        logits = model.class_logits(states, backbone.embeddings.word_table())
        return tf.concat([logits, tf.cast(states[:, 0], tf.float32)], axis=1)

    both = vectors.in_order("The teacher", Runner(logits_and_states), batching.encode(formatter, examples, None))
    return np.split(both, [len(start.card.labels)], axis=1)
