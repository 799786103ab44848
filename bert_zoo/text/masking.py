"""Seeded, stateless masking for the masked-LM loss."""

import math

import tensorflow as tf

from bert_zoo.text.tokenizer import Tokenizer


def maskable(token_ids: tf.Tensor, padding_mask: tf.Tensor, tokenizer: Tokenizer) -> tf.Tensor:
    """Every real token but [CLS] and [SEP]."""
    return padding_mask & (token_ids != tokenizer.special["cls"]) & (token_ids != tokenizer.special["sep"])


def corrupt(
    token_ids: tf.Tensor, chosen: tf.Tensor, mask_id: int, replacements: tf.Tensor, seed: tf.Tensor
) -> tf.Tensor:
    """Of the chosen tokens, 80% become [MASK], 10% one of `replacements`, and 10% stay."""
    seeds, shape = tf.random.split(seed), tf.shape(token_ids)
    fate = tf.random.stateless_uniform(shape, seeds[0])
    drawn = tf.random.stateless_uniform(shape, seeds[1], 0, tf.size(replacements), tf.int32)
    changed = tf.where(fate < 0.8, mask_id, tf.where(fate < 0.9, tf.gather(replacements, drawn), token_ids))
    return tf.where(chosen, changed, token_ids)


def mask_batch(
    batch: dict[str, tf.Tensor], tokenizer: Tokenizer, rate: float, max_length: int, seed: tf.Tensor
) -> dict[str, tf.Tensor]:
    """Google's rule: each row has max(1, round(length * rate)) of its tokens predicted.

    Adds `masked_positions`, `masked_ids` and `masked_weights`, each [B, P], and corrupts `token_ids`.
    """
    token_ids, seeds = batch["token_ids"], tf.random.split(seed)
    eligible = maskable(token_ids, batch["padding_mask"], tokenizer)
    lengths = tf.reduce_sum(tf.cast(batch["padding_mask"], tf.float64), axis=1)
    quota = tf.maximum(1, tf.cast(tf.round(lengths * rate), tf.int32))
    slots = tf.minimum(math.ceil(max_length * rate), tf.shape(token_ids)[1])
    lottery = tf.where(eligible, tf.random.stateless_uniform(tf.shape(token_ids), seeds[0]), -1.0)
    draws, positions = tf.math.top_k(lottery, slots)
    weights = tf.cast(tf.sequence_mask(quota, slots) & (draws >= 0), tf.float32)
    chosen = tf.einsum("bpl,bp->bl", tf.one_hot(positions, tf.shape(token_ids)[1]), weights) > 0
    return batch | {
        "token_ids": corrupt(token_ids, chosen, tokenizer.special["mask"], tf.range(tokenizer.size), seeds[1]),
        "masked_positions": positions,
        "masked_ids": tf.gather(token_ids, positions, batch_dims=1),
        "masked_weights": weights,
    }
