"""What a model that is not being trained makes of a run's rows, as a problem for a linear head."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from bert_zoo import console
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs import duplicates
from bert_zoo.inputs.examples import Example
from sflm_tf import label_names
from sflm_tf.data import Data
from sflm_tf.linear_head import discriminant, vector_cache

_BATCH_SIZE = 32
_CHUNK_ROWS = 256  # between reports of progress


class Encoder:
    """Gives each row a vector. This one pools the row's tokens as a classifier does.

    Args:
        backbone: The model. Its current weights are used.
        formatter: Gives the texts their special tokens.
    """

    title = "Sentence vectors"

    def __init__(self, backbone: Backbone, formatter: Formatter) -> None:
        self.backbone, self.formatter = backbone, formatter
        self._runner = Runner(lambda rows: tf.cast(self._compute(rows), tf.float32))

    def _compute(self, rows: Rows) -> tf.Tensor:
        return self.backbone.summary_state(batching.pad(rows), self.backbone.dropout(False))

    def __call__(self, examples: Sequence[Example], source: str | None = None) -> np.ndarray:
        """The vectors [rows, N]. `source` names the rows in the log."""
        if not examples:
            return np.zeros((0, self.backbone.config.hidden_size), np.float32)
        return in_order(self.title, self._runner, batching.encode(self.formatter, examples, source))

    def of_pool(self, pool: Sequence[Example]) -> np.ndarray:
        """The same for a pool, whose vectors are kept for later commands."""
        if not pool:
            return self(pool)
        rows = batching.encode(self.formatter, pool, "The pool")
        about = [self.title, self.backbone.config.to_dict()]
        return vector_cache.fetch(self.backbone, about, rows, lambda: in_order(self.title, self._runner, rows))


class MaskEncoder(Encoder):
    """Gives the state at each row's first mask. Its formatter fills a prompt's template."""

    title = "Prompt vectors"

    def _compute(self, rows: Rows) -> tf.Tensor:
        return self.backbone.states_at(batching.pad(rows), rows["slots"], self.backbone.dropout(False))[:, 0]


def in_order(title: str, runner: Callable[[Rows, int], np.ndarray], rows: Rows) -> np.ndarray:
    """What `runner` gives for each row, [rows, N], with a progress bar of this `title`."""
    chunks = list(batching.by_length(rows, _CHUNK_ROWS))
    counted = console.counting(title, chunks, len(chunks)) if len(chunks) > 1 else chunks
    parts = [runner(batching.take(rows, chunk), _BATCH_SIZE) for chunk in counted]
    return np.concatenate(parts)[np.argsort(np.concatenate(chunks))]


def of_sentences(encoder: Encoder, data: Data, pool: Sequence[Example]) -> discriminant.Problem:
    """The vectors of the labelled rows, of each label's name, and of the unlabeled rows in `pool`."""
    labelled, name_rows = data.labelled_rows, names_as_rows(data)
    return discriminant.Problem(
        labelled=encoder(labelled, data.train.path if data.train else None),
        classes=np.array(data.classes(), int),
        pool=encoder.of_pool(pool),
        names=encoder(name_rows) if name_rows else None,
        groups=duplicates.token_groups(encoder.formatter.tokenizer, labelled),
        from_names=is_from_names(data),
    )


def is_from_names(data: Data) -> bool:
    """Whether `--classes` has given names that can stand in for labelled rows."""
    return bool(data.descriptions and names_as_rows(data))


def names_as_rows(data: Data) -> list[Example]:
    """Each class's description or name as a text. There are none if the names are codes, or the rows are pairs."""
    names = data.descriptions or label_names.as_words(data.labels)
    names_mean_something = data.text_count == 1 and sum(map(label_names.is_code, names)) < len(names) / 2
    return [Example((name,)) for name in names] if names_mean_something else []


def at_mask(backbone: Backbone, formatter: Formatter, data: Data, pool: Sequence[Example]) -> discriminant.Problem:
    """The states at the masks of the labelled rows and of `pool`. `formatter` fills a prompt's template."""
    states = MaskEncoder(backbone, formatter)([*data.labelled_rows, *pool], "The labelled rows and the pool")
    return of_states(states, data)


def of_states(states: np.ndarray, data: Data) -> discriminant.Problem:
    """The problem for a language model's `states` [rows, N]: those of the labelled rows, and then those of a pool."""
    labelled, unlabeled = np.split(standardised(states), [len(data.labelled_rows)])
    return discriminant.Problem(labelled, np.array(data.classes()), unlabeled)


def standardised(states: np.ndarray) -> np.ndarray:
    """Gives each feature of `states` [rows, N] one spread. A few of a language model's would drown the rest."""
    return states / (states.std(axis=0) + 1e-6)
