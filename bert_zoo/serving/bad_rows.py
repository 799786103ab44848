"""Finds the rows of a request that an export cannot answer, and marks them in the answer. All in the graph.

An op that failed on such a row would fail every request that the server had put in the same batch.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import tensorflow as tf

from bert_zoo.formatting.long_texts import MOST_WINDOWS
from bert_zoo.formatting.template import Formatter, slot_count
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.kinds.base import Tensors
from bert_zoo.serving import server_batching
from bert_zoo.tokenization.tokenizer import Tokenizer

# For each fault, as it ends the sentence "Rows were not answered, as they have ...", which rows [B] have it.
Faults = dict[str, tf.Tensor]


class Checked(NamedTuple):
    """A request as the model takes it, and what is wrong with its rows."""

    inputs: Tensors
    faults: Faults


def answer_others(compute: Callable[[Tensors], Tensors], request: Checked, sample: Tensors) -> Tensors:
    """The answer to the sound rows of a request, with a mark in place of each bad row's. The causes go to the log.

    Args:
        compute: Gives a row of each output for each row of its inputs.
        request: Has at least one row.
        sample: Sound inputs, for `compute` to run on if no row is sound.
    """
    if not request.faults:
        return compute(request.inputs)
    faults = tf.stack(list(request.faults.values()), axis=1)  # [B, kinds of fault]
    is_sound = ~tf.reduce_any(faults, axis=1)
    causes = tf.boolean_mask(list(request.faults), tf.reduce_any(faults, axis=0))
    message = "Rows were not answered, as they have " + tf.strings.reduce_join(causes, separator="; or ")
    tf.cond(tf.reduce_all(is_sound), tf.no_op, lambda: tf.print(message))

    sound_rows = {name: tf.boolean_mask(values, is_sound) for name, values in request.inputs.items()}
    outputs = compute(tf.cond(tf.reduce_any(is_sound), lambda: sound_rows, lambda: constants(sample)))
    answer_index = tf.maximum(tf.cumsum(tf.cast(is_sound, tf.int32)) - 1, 0)

    def marked(values: tf.Tensor) -> tf.Tensor:
        is_kept = tf.reshape(is_sound, [-1] + [1] * (values.shape.rank - 1))
        return tf.where(is_kept, tf.gather(values, answer_index), _mark(values.dtype))

    return {name: marked(values) for name, values in outputs.items()}


def constants(request: Tensors) -> Tensors:
    """Eager tensors as constants of the graph that is being traced."""
    return {name: tf.constant(value.numpy()) for name, value in request.items()}


def _mark(dtype: tf.DType) -> tf.Tensor:
    """A value that no answer has. The boolean outputs are `abstained` and `no_answer`."""
    if dtype.is_floating:
        return tf.constant(math.nan, dtype)
    return tf.constant({tf.string: "", tf.bool: True}.get(dtype, -1), dtype)


def in_texts(inputs: Tensors) -> Checked:
    """Checks a request of texts. Any string is a sound text, so only its `choices` [B, K] can be at fault."""
    if "choices" not in inputs:
        return Checked(inputs, {})
    return Checked(inputs, {"no choices": tf.reduce_all(inputs["choices"] == "", axis=1)})


def in_examples(examples: tf.Tensor, names: Sequence[str], optional: Collection[str]) -> Checked:
    """Parses `tf.train.Example`s [B] into the features `names`, of which `optional` ones may be left out."""
    parsed = tf.io.parse_example(examples, dict.fromkeys((*names, "text_pair"), tf.io.RaggedFeature(tf.string)))
    inputs, faults = {}, {}
    for name, values in parsed.items():
        if name == "choices":
            inputs[name] = values.to_tensor("")
        elif name not in names:
            faults[f"a {name}, which the model does not take"] = tf.strings.reduce_join(values, axis=1) != ""
        else:
            inputs[name] = values.to_tensor("", shape=[None, 1])[:, 0]
            faults[f"more than one {name}"] = values.row_lengths() > 1
            if name not in optional:
                faults[f"no {name}"] = values.row_lengths() == 0
    return Checked(inputs, faults | in_texts(inputs).faults)


def in_ids(inputs: Tensors, model: LoadedModel, formatter: Formatter) -> Checked:
    """Checks a request of ids, and takes the server's padding out of its mask.

    A CPU would fail on an id that has no embedding, and a GPU would look up zeros.
    """
    card, config = model.card, model.card.encoder
    if formatter.window:
        longest = MOST_WINDOWS * formatter.window
    else:
        longest = max(config.max_position_embeddings, formatter.max_length)
    width = tf.maximum(tf.shape(inputs["token_ids"])[1], 1)
    ids = _with_width(inputs["token_ids"], width, -1)
    segments = _with_width(inputs["segment_ids"], width, -1)
    mask = _with_width(inputs["padding_mask"], width, 1) != 0
    is_token, faults = _checked_tokens("token_ids", ids, mask, card.tokenizer, config.vocab_size, longest)

    is_described = tf.range(width) < tf.minimum(tf.shape(inputs["segment_ids"])[1], tf.shape(inputs["padding_mask"])[1])
    faults["fewer segment_ids or values of padding_mask than token_ids"] = tf.reduce_any(is_token & ~is_described, 1)
    if config.use_token_type and config.type_vocab_size > 1:
        faults |= _out_of_range("segment_ids", segments, is_token, config.type_vocab_size)
    if slots := slot_count(formatter.template):
        masks = tf.math.count_nonzero(is_token & (ids == card.tokenizer.special["mask"]), axis=1)
        faults[f"another number of mask tokens than the template's {slots}"] = masks != slots
    checked = {"token_ids": ids, "segment_ids": segments, "padding_mask": tf.cast(is_token, tf.int32)}
    checked = {name: values[:, :longest] for name, values in checked.items()}

    if card.embedder:
        tokenizer, sizes = card.embedder.card.tokenizer, card.embedder.card.encoder
        ids = _with_width(inputs["embedder_ids"], tf.maximum(tf.shape(inputs["embedder_ids"])[1], 1), -1)
        is_token, its_faults = _checked_tokens(
            "embedder_ids", ids, ids >= 0, tokenizer, sizes.vocab_size, sizes.max_position_embeddings
        )
        checked["embedder_ids"] = tf.where(is_token, ids, -1)
        faults |= its_faults
    return Checked(checked, faults)


def _checked_tokens(
    name: str, ids: tf.Tensor, mask: tf.Tensor, tokenizer: Tokenizer, vocab_size: int, longest: int
) -> tuple[tf.Tensor, Faults]:
    """Which of `ids` [B, L] are tokens, and the faults of their rows."""
    is_token, is_doubtful = server_batching.unpadded(ids, mask, tokenizer)
    faults = {
        f"no {name}": ~tf.reduce_any(is_token, axis=1),
        f"{name} past the length {longest}": tf.reduce_any(is_token[:, longest:], axis=1),
        f"{name} whose end cannot be told from the server's padding": is_doubtful,
    }
    return is_token, faults | _out_of_range(name, ids, is_token, vocab_size)


def _out_of_range(name: str, values: tf.Tensor, is_token: tf.Tensor, count: int) -> Faults:
    return {f"{name} outside 0 to {count - 1}": tf.reduce_any(is_token & ((values < 0) | (values >= count)), axis=1)}


def _with_width(values: tf.Tensor, width: tf.Tensor, filler: int) -> tf.Tensor:
    """Cuts or pads [B, L] to [B, width]."""
    return tf.pad(values, [[0, 0], [0, tf.maximum(width - tf.shape(values)[1], 0)]], constant_values=filler)[:, :width]
