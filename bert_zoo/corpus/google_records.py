"""The TFRecords of Google's create_pretraining_data, which are padded and masked already."""

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from bert_zoo.corpus import records
from bert_zoo.corpus.records import INTEGER, INTEGERS, RecordRange, Records
from bert_zoo.errors import UserError
from bert_zoo.fileio import files, ledger
from bert_zoo.tokenization.tokenizer import Tokenizer

_CHECKED_AT_ONCE = 4096


class GoogleRecords(Records):
    def parse(self, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        """As `Records.parse`, and the stored masks: `masked_positions`, `masked_ids` and `masked_weights` [B, P]."""
        assert self.predictions is not None
        return _parse(serialized, self.max_length, self.predictions)


def find_files(patterns: str) -> list[Path]:
    """The files that the patterns name, none of which may lie in a folder of `data`."""
    paths = files.expand(patterns)
    for path in paths:
        if records.is_ours(str(path.parent)):
            raise UserError(f"{patterns}: these are shards written by `data`. Name their folder, {path.parent}.")
        if (path.parent / ledger.RUN).is_file():
            raise UserError(f"{path.parent}: it has no {records.MANIFEST}. If `data` was stopped, run it again.")
    return paths


def open_files(paths: Sequence[Path], tokenizer: Tokenizer, vocab_source: str, size_only: bool = False) -> Records:
    """Reads every record once, to count the records and to check them against the vocabulary.

    Args:
        paths: The files.
        tokenizer: The tokenizer that they should have been made with.
        vocab_source: Where the tokenizer came from, for messages.
        size_only: Whether nothing of the vocabulary is known but its size.
    """
    blocks: list[RecordRange] = []
    sizes = None  # the length and the mask slots of the first record, which all must have
    for path in paths:
        count = 0
        try:
            for serialized in tf.data.TFRecordDataset(str(path)).batch(_CHECKED_AT_ONCE):
                sizes = sizes or _sizes(serialized[0])
                mismatch = _vocabulary_mismatch(_parse(serialized, *sizes), tokenizer, size_only)
                if mismatch:
                    raise UserError(f"{path} was not made with the vocabulary of {vocab_source}: {mismatch}.")
                count += len(serialized)
        except tf.errors.DataLossError:
            raise UserError(
                f"{path}: not a TFRecord file, or damaged after record {count}. Text goes through `data` first."
            ) from None
        except tf.errors.InvalidArgumentError:
            raise UserError(
                f"{path}: not records of Google's create_pretraining_data, or not of the same max_seq_length "
                "and max_predictions_per_seq throughout."
            ) from None
        blocks += records.blocks_of(path, count)
    if sizes is None:
        raise UserError(f"{paths[0]}: it holds no records.")
    max_length, predictions = sizes
    return GoogleRecords(blocks, [], max_length, tokenizer, files.digest(paths), predictions=predictions)


def _sizes(record: tf.Tensor) -> tuple[int, int]:
    stored = tf.io.parse_example(record, {"input_ids": INTEGERS, "masked_lm_ids": INTEGERS})
    return len(stored["input_ids"]), len(stored["masked_lm_ids"])


def _vocabulary_mismatch(batch: dict[str, tf.Tensor], tokenizer: Tokenizer, size_only: bool) -> str | None:
    ids = batch["token_ids"]
    largest = int(max(tf.reduce_max(ids), tf.reduce_max(batch["masked_ids"])))
    if largest >= tokenizer.size:
        return f"it holds the id {largest:,}, but that has {tokenizer.size:,} tokens"
    if not size_only and not tf.reduce_all(ids[:, 0] == tokenizer.special["cls"]):
        return f"its records do not start with that one's [CLS], id {tokenizer.special['cls']}"
    return None


def _parse(serialized: tf.Tensor, length: int, predictions: int) -> dict[str, tf.Tensor]:
    one_a_token = tf.io.FixedLenFeature([length], tf.int64)
    one_a_slot = tf.io.FixedLenFeature([predictions], tf.int64)
    features = {
        "input_ids": one_a_token,
        "input_mask": one_a_token,
        "segment_ids": one_a_token,
        "masked_lm_positions": one_a_slot,
        "masked_lm_ids": one_a_slot,
        "masked_lm_weights": tf.io.FixedLenFeature([predictions], tf.float32),
        "next_sentence_labels": INTEGER,
    }
    stored = records.parse_features(serialized, features)
    width = tf.reduce_max(tf.reduce_sum(stored["input_mask"], axis=1))
    return {
        "token_ids": stored["input_ids"][:, :width],
        "segment_ids": stored["segment_ids"][:, :width],
        "padding_mask": stored["input_mask"][:, :width] > 0,
        "is_random": stored["next_sentence_labels"],
        "masked_positions": stored["masked_lm_positions"],
        "masked_ids": stored["masked_lm_ids"],
        "masked_weights": stored["masked_lm_weights"],
    }
