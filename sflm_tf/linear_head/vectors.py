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
from sflm_tf.linear_head import discriminant

_BATCH_SIZE = 32
_CHUNK_ROWS = 256  # between reports of progress


def of_sentences(backbone: Backbone, formatter: Formatter, data: Data, pool: Sequence[Example]) -> discriminant.Problem:
    """Each row's pooled vector, and that of each label's name.

    Args:
        backbone: A sentence encoder.
        formatter: Gives the texts their special tokens.
        data: The labelled rows.
        pool: The unlabeled rows to use.
    """

    def embed(rows: Rows) -> tf.Tensor:
        return backbone.summary_state(batching.pad(rows), backbone.dropout(False))

    name_rows = names_as_rows(data)
    labelled, unlabeled, of_names = _vectors("Sentence vectors", embed, formatter, data, pool, name_rows)
    assert data.train is not None
    groups = duplicates.groups(duplicates.by_tokens(formatter.tokenizer, data.train.examples))
    return discriminant.Problem(
        labelled, np.array(data.classes()), unlabeled, of_names if name_rows else None, groups=groups
    )


def names_as_rows(data: Data) -> list[Example]:
    """Each label's name as a text, in class order. There are none if the names are codes, or the rows are pairs."""
    names = label_names.as_words(data.labels)
    names_mean_something = data.text_count == 1 and sum(map(label_names.is_code, names)) < len(names) / 2
    return [Example((name,)) for name in names] if names_mean_something else []


def at_mask(backbone: Backbone, formatter: Formatter, data: Data, pool: Sequence[Example]) -> discriminant.Problem:
    """The state at each row's first mask. The arguments are as above, but `formatter` fills a prompt's template."""

    def state_at_mask(rows: Rows) -> tf.Tensor:
        return backbone.states_at(batching.pad(rows), rows["slots"], backbone.dropout(False))[:, 0]

    labelled, unlabeled, _ = _vectors("Prompt vectors", state_at_mask, formatter, data, pool, [])
    # A few of a language model's features are far larger than the rest, and would drown them.
    spread = np.concatenate([labelled, unlabeled]).std(axis=0) + 1e-6
    return discriminant.Problem(labelled / spread, np.array(data.classes()), unlabeled / spread)


def _vectors(
    title: str,
    compute: Callable[[Rows], tf.Tensor],
    formatter: Formatter,
    data: Data,
    pool: Sequence[Example],
    others: Sequence[Example],
) -> list[np.ndarray]:
    """The vectors of the labelled rows, of `pool` and of `others`, each as [rows, N]."""
    assert data.train is not None
    labelled = data.train.examples
    rows = batching.encode(formatter, [*labelled, *pool, *others], data.train.path + (" and the pool" if pool else ""))
    runner = Runner(lambda batch: tf.cast(compute(batch), tf.float32))
    chunks = list(batching.by_length(rows, _CHUNK_ROWS))
    parts = [runner(batching.take(rows, chunk), _BATCH_SIZE) for chunk in console.counting(title, chunks, len(chunks))]
    in_order = np.concatenate(parts)[np.argsort(np.concatenate(chunks))]
    return np.split(in_order, [len(labelled), len(labelled) + len(pool)])
