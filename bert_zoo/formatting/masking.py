"""Seeded, stateless masking for the masked-LM loss."""

import math

import tensorflow as tf

from bert_zoo.tokenization.tokenizer import Tokenizer

_ROUNDS = 4  # of passing over words that no longer fit, after which a quota is hardly ever unfilled


def maskable(token_ids: tf.Tensor, padding_mask: tf.Tensor, tokenizer: Tokenizer) -> tf.Tensor:
    """Every real token but [CLS] and [SEP]."""
    return padding_mask & (token_ids != tokenizer.special["cls"]) & (token_ids != tokenizer.special["sep"])


def corrupt(
    token_ids: tf.Tensor, chosen: tf.Tensor, mask_id: int, uniform: tf.Tensor, random_ids: tf.Tensor
) -> tf.Tensor:
    """Of the `chosen` tokens, 80% become [MASK], 10% become those of `random_ids`, and 10% stay.

    The tensors are [B, L], and the `uniform` numbers from 0 to 1 decide each token's fate.
    """
    unmasked = tf.where(uniform < 0.9, random_ids, token_ids)
    corrupted = tf.where(uniform < 0.8, mask_id, unmasked)
    return tf.where(chosen, corrupted, token_ids)


def slot_count(max_length: int, rate: float) -> int:
    """The most tokens that are predicted in one row."""
    return math.ceil(max_length * rate)


def mask_batch(
    batch: dict[str, tf.Tensor], tokenizer: Tokenizer, rate: float, max_length: int, uniform: tf.Tensor
) -> dict[str, tf.Tensor]:
    """Masks by Google's rule: each row has max(1, round(length * rate)) of its tokens predicted.

    Args:
        batch: `token_ids` and `padding_mask`, each [B, L]. If it also says which token `continues` a word, words
            are chosen whole.
        tokenizer: Gives the special tokens and the size of the vocabulary.
        rate: The share of the tokens to predict.
        max_length: The most tokens that a row can have.
        uniform: Random numbers [3, B, L] from 0 to 1.

    Returns:
        The batch with its `token_ids` corrupted, and with `masked_positions`, `masked_ids` and `masked_weights`, each
        [B, P]. A row that needs fewer than P slots has weight 0 in the rest.
    """
    batch = dict(batch)
    token_ids = batch["token_ids"]
    length = tf.shape(token_ids)[1]
    for_choice, for_fate, for_random_id = tf.unstack(uniform, 3)
    lengths = tf.reduce_sum(tf.cast(batch["padding_mask"], tf.float64), axis=1)
    quota = tf.maximum(1, tf.cast(tf.round(lengths * rate), tf.int32))

    eligible = maskable(token_ids, batch["padding_mask"], tokenizer)
    if "continues" in batch:
        eligible = _whole_words(batch.pop("continues") & eligible, eligible, quota[:, None], for_choice)
    slots = tf.minimum(slot_count(max_length, rate), length)
    draws, positions = tf.math.top_k(tf.where(eligible, for_choice, -1.0), slots)
    weights = tf.cast(tf.sequence_mask(quota, slots) & (draws >= 0), tf.float32)

    chosen = tf.einsum("bpl,bp->bl", tf.one_hot(positions, length), weights) > 0
    random_ids = tf.minimum(tf.cast(for_random_id * tokenizer.size, tf.int32), tokenizer.size - 1)
    return batch | {
        "token_ids": corrupt(token_ids, chosen, tokenizer.special["mask"], for_fate, random_ids),
        "masked_positions": positions,
        "masked_ids": tf.gather(token_ids, positions, batch_dims=1),
        "masked_weights": weights,
    }


def _whole_words(continues: tf.Tensor, eligible: tf.Tensor, quota: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Takes words in a random order, passing over any that would exceed the `quota` [B, 1] of tokens.

    The other arguments are [B, L], and so is the result, which marks the tokens of the words taken.
    """
    follows_eligible = tf.pad(eligible[:, :-1], [[0, 0], [1, 0]])
    starts_word = ~(continues & follows_eligible)  # a cut may have taken a word's first piece
    word_index = tf.cumsum(tf.cast(starts_word, tf.int32), axis=1) - 1
    word_sizes = tf.math.bincount(word_index, tf.cast(eligible, tf.int32), minlength=tf.shape(word_index)[1], axis=-1)

    order = tf.argsort(uniform)
    shuffled_sizes = tf.gather(word_sizes, order, batch_dims=1)
    taken = tf.zeros_like(eligible)
    for _ in range(_ROUNDS):
        room = quota - tf.reduce_sum(tf.where(taken, shuffled_sizes, 0), axis=1, keepdims=True)
        fitting_sizes = tf.where(~taken & (shuffled_sizes <= room), shuffled_sizes, 0)
        taken |= (fitting_sizes > 0) & (tf.cumsum(fitting_sizes, axis=1) <= room)
    word_is_taken = tf.gather(taken, tf.argsort(order), batch_dims=1)
    return tf.gather(word_is_taken, word_index, batch_dims=1) & eligible
