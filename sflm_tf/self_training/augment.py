"""The changes that make a strong view of an unlabeled row. All are stateless, so a seed fixes the result.

`crop`, `swap` and `deletion` take the token ids of one text of each row, [rows, (tokens)], before the template is
filled. `mask` takes rows whose template has been filled and padded.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from bert_zoo.formatting import masking
from bert_zoo.formatting.template import take_prefix
from bert_zoo.tokenization.tokenizer import Tokenizer
from sflm_tf.settings import RunSettings

View = dict[str, tf.Tensor]

_REMOVED_SHARE = 0.15  # of a sentence, by crop and by deletion
_SWAPS = 3


def crop(sentences: tf.RaggedTensor, seed: tf.Tensor) -> tf.RaggedTensor:
    """Keeps one span of 85% of each sentence."""
    lengths = sentences.row_lengths()
    kept_lengths = tf.cast(tf.round((1 - _REMOVED_SHARE) * tf.cast(lengths, tf.float64)), tf.int64)
    return random_spans(sentences, kept_lengths, seed)


def random_spans(sentences: tf.RaggedTensor, kept_lengths: tf.Tensor, seed: tf.Tensor) -> tf.RaggedTensor:
    """Keeps one span of each sentence, of `kept_lengths` [rows] tokens."""
    starts = _random_below(sentences.row_lengths() - kept_lengths + 1, seed)
    return take_prefix(sentences, kept_lengths, skip=starts)


def swap(sentences: tf.RaggedTensor, seed: tf.Tensor) -> tf.RaggedTensor:
    """Exchanges two different positions of each sentence, three times."""
    has_two_tokens = sentences.row_lengths() >= 2
    lengths = sentences.row_lengths()[has_two_tokens]
    starts = sentences.row_starts()[has_two_tokens]
    tokens = sentences.values
    seeds = tf.random.split(seed, 2 * _SWAPS)
    for turn in range(_SWAPS):
        first = _random_below(lengths, seeds[2 * turn])
        distance = 1 + _random_below(lengths - 1, seeds[2 * turn + 1])
        second = (first + distance) % lengths
        destinations = tf.concat([starts + first, starts + second], axis=0)
        sources = tf.concat([starts + second, starts + first], axis=0)
        tokens = tf.tensor_scatter_nd_update(tokens, destinations[:, None], tf.gather(tokens, sources))
    return sentences.with_values(tokens)


def deletion(sentences: tf.RaggedTensor, seed: tf.Tensor) -> tf.RaggedTensor:
    """Drops each token with probability 0.15, but keeps at least one token of each sentence."""
    uniform = tf.random.stateless_uniform(tf.shape(sentences.values), seed)
    highest_of_sentence = tf.reduce_max(sentences.with_values(uniform), axis=1)
    # The token with its sentence's highest draw always passes.
    cutoffs = tf.minimum(_REMOVED_SHARE, tf.gather(highest_of_sentence, sentences.value_rowids()))
    return tf.ragged.boolean_mask(sentences, sentences.with_values(uniform >= cutoffs))


# By their names in `--strong_view`.
REWRITES: dict[str, Callable[[tf.RaggedTensor, tf.Tensor], tf.RaggedTensor]] = {
    "crop": crop,
    "swap": swap,
    "deletion": deletion,
}


def mask(view: View, tokenizer: Tokenizer, settings: RunSettings, seed: tf.Tensor) -> View:
    """Corrupts tokens as BERT's pre-training does, but never the template's own masks.

    Args:
        view: Padded rows, with `token_ids`, `padding_mask` and `in_text` [rows, L], and `slots` [rows, K].
        tokenizer: Gives the mask token, and the tokens that may stand in for others.
        settings: Says how many tokens are selected, which may be, and what becomes of them.
        seed: A stateless seed.

    Returns:
        The view with corrupted `token_ids`, and the masked-LM targets: `masked_positions`, `masked_ids` and
        `masked_weights`, each [rows, P]. A row with fewer than P targets is filled up at weight 0.
    """
    token_ids = view["token_ids"]
    seeds = tf.random.split(seed)
    is_slot = tf.reduce_any(view["slots"][:, :, None] == tf.range(tf.shape(token_ids)[1]), axis=1)
    eligible = masking.maskable(token_ids, view["padding_mask"], tokenizer) & ~is_slot
    if settings.mask_text_only:
        eligible &= view["in_text"]
    selected = eligible & (tf.random.stateless_uniform(tf.shape(token_ids), seeds[0]) < settings.mask_rate)
    if settings.pure_masking:
        corrupted = tf.where(selected, tokenizer.special["mask"], token_ids)
    else:
        corrupted = _mask_replace_or_keep(token_ids, selected, tokenizer, seeds[1])

    is_target = tf.cast(selected, tf.float32)
    most_targets = tf.cast(tf.reduce_max(tf.reduce_sum(is_target, axis=1)), tf.int32)
    weights, positions = tf.math.top_k(is_target, tf.maximum(1, most_targets))
    return view | {
        "token_ids": corrupted,
        "masked_positions": positions,
        "masked_ids": tf.gather(token_ids, positions, batch_dims=1),
        "masked_weights": weights,
    }


def most_masked(length: int, rate: float) -> int:
    """Room for a row's masked-LM targets where shapes are fixed: six standard deviations above their mean."""
    mean = length * rate
    deviation = math.sqrt(mean * (1 - rate))
    return min(length, math.ceil(mean + 6 * deviation) + 1)


def _mask_replace_or_keep(
    token_ids: tf.Tensor, selected: tf.Tensor, tokenizer: Tokenizer, seed: tf.Tensor
) -> tf.Tensor:
    """80% of the selected tokens become the mask, 10% a random token that is not special, and 10% stay."""
    ordinary_ids = tf.constant(sorted(set(tokenizer.ids.values()) - tokenizer.special_ids))
    seeds = tf.random.split(seed)
    shape = tf.shape(token_ids)
    uniform = tf.random.stateless_uniform(shape, seeds[0])
    picks = tf.random.stateless_uniform(shape, seeds[1], 0, tf.size(ordinary_ids), tf.int32)
    return masking.corrupt(token_ids, selected, tokenizer.special["mask"], uniform, tf.gather(ordinary_ids, picks))


def _random_below(limits: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """For each limit, a uniform whole number from 0 to limit - 1."""
    uniform = tf.random.stateless_uniform(tf.shape(limits), seed, dtype=tf.float64)
    return tf.cast(uniform * tf.cast(limits, tf.float64), tf.int64)
