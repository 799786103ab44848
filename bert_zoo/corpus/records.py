"""Pre-training examples on disk: the shards that `data` writes, and their manifest."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from bert_zoo.corpus.documents import Pair
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.formatting import masking
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.tokenization.tokenizer import Tokenizer

# Version 1 has only sentence pairs, with no words marked. Version 2 has only plain WordPiece and BPE tokenizers.
FORMAT_VERSION = 3
MANIFEST = "manifest.json"
BLOCK_RECORDS = 16_384

INTEGER = tf.io.FixedLenFeature([], tf.int64)
INTEGERS = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)  # padded with 0 to a batch's longest


class RecordRange(NamedTuple):
    """A block of consecutive records in one file. An epoch visits the blocks in a shuffled order."""

    path: str
    start: int
    records: int


@dataclasses.dataclass(frozen=True)
class Records:
    """A set of pre-training examples, ready to be read.

    Attributes:
        train: The blocks to train on.
        held_out: The blocks to evaluate on.
        max_length: The most tokens in an example.
        tokenizer: The tokenizer that made the ids.
        fingerprint: A hash of the contents, by which a resumed run knows its data.
        predictions: The number of mask slots in records that are masked already, as Google's are. Ours are not.
        pairs: Whether an example is two texts, with a next-sentence label.
        whole_words: Whether the records mark the tokens that continue a word.
    """

    train: list[RecordRange]
    held_out: list[RecordRange]
    max_length: int
    tokenizer: Tokenizer
    fingerprint: str
    predictions: int | None = None
    pairs: bool = True
    whole_words: bool = False

    def most_targets(self, mask_rate: float) -> int:
        """The most masked-LM targets in a row: those that it stores, or else those that `mask_rate` gives it."""
        return self.predictions or masking.slot_count(self.max_length, mask_rate)

    def form(self) -> str:
        """In words, all that must be the same for two sets to be trained on together."""
        masks = "whole words" if self.whole_words else "tokens"
        if self.predictions:
            masks = f"{self.predictions} masks"
        examples = "pairs" if self.pairs else "single texts"
        return f"{examples} of length {self.max_length} ({masks})"

    def parse(self, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        """Turns records [B] into model inputs, as wide as the longest row.

        Returns:
            `token_ids`, `segment_ids` and `padding_mask` [B, L], and `is_random` [B]. With whole words, `continues`
            [B, L] is true where a token goes on with the word before it.
        """
        features = {"token_ids": INTEGERS, "length": INTEGER, "second_start": INTEGER, "is_random": INTEGER}
        if self.whole_words:
            features["continues"] = INTEGERS
        stored = parse_features(serialized, features)
        width = tf.shape(stored["token_ids"])[1]
        in_first_text = tf.sequence_mask(stored["second_start"], width)
        batch = {
            "token_ids": stored["token_ids"],
            "segment_ids": tf.cast(~in_first_text, tf.int32),
            "padding_mask": tf.sequence_mask(stored["length"], width),
            "is_random": stored["is_random"],
        }
        if self.whole_words:
            batch["continues"] = stored["continues"] > 0
        return batch


def parse_features(serialized: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    """`tf.io.parse_example`, with int32 in place of int64."""
    parsed = tf.io.parse_example(serialized, features)
    return {name: tf.cast(value, tf.int32) if value.dtype == tf.int64 else value for name, value in parsed.items()}


def serialize(integers: Mapping[str, Iterable[int]], **floats: Iterable[float]) -> bytes:
    """One `tf.train.Example`. The same values always give the same bytes."""
    example = tf.train.Example()
    for name, values in integers.items():
        example.features.feature[name].int64_list.value.extend(values)
    for name, numbers in floats.items():
        example.features.feature[name].float_list.value.extend(numbers)
    return example.SerializeToString(deterministic=True)


def write_shard(path: Path, pairs: Iterable[Pair], tokenizer: Tokenizer, whole_words: bool = False) -> dict[str, Any]:
    """Writes unpadded, unmasked examples, and returns the shard's entry in the manifest."""
    count = 0
    with files.staged(path) as temporary, tf.io.TFRecordWriter(str(temporary)) as writer:
        for pair in pairs:
            writer.write(_record(pair, tokenizer.special, whole_words))
            count += 1
    return {"file": path.name, "examples": count, "bytes": path.stat().st_size, "sha256": files.digest([path])}


def _record(pair: Pair, special: Mapping[str, int], whole_words: bool) -> bytes:
    ids = [special["cls"], *pair.first, special["sep"]]
    second_start = len(ids)
    if pair.second:
        ids += [*pair.second, special["sep"]]
    features = {
        "token_ids": ids,
        "length": [len(ids)],
        "second_start": [second_start],
        "is_random": [int(pair.is_random)],
    }
    if whole_words:  # a token that continues a word has come here as ~id, which is negative
        features["continues"] = [int(token < 0) for token in ids]
        features["token_ids"] = [~token if token < 0 else token for token in ids]
    return serialize(features)


def is_ours(source: str) -> bool:
    """Whether `source` is a finished folder of `data`."""
    return (locate(source) / MANIFEST).is_file()


def open_ours(source: str) -> Records:
    """Opens a folder of `data`, and checks that every shard is there at its full size."""
    folder = locate(source)
    with files.versioned_json(folder / MANIFEST, FORMAT_VERSION) as manifest:
        settings = manifest["settings"]
        return Records(
            train=_shard_blocks(folder, manifest["shards"]["train"]),
            held_out=_shard_blocks(folder, manifest["shards"]["eval"]),
            max_length=settings["max_length"],
            tokenizer=tokenizer_files.read(folder, manifest["tokenizer"]),
            fingerprint=files.digest([folder / MANIFEST]),
            pairs=settings.get("next_sentence", True),
            whole_words=settings.get("whole_word_masking", False),
        )


def _shard_blocks(folder: Path, shards: Iterable[Mapping[str, Any]]) -> list[RecordRange]:
    blocks = []
    for shard in shards:
        path = folder / shard["file"]
        if not path.is_file() or path.stat().st_size != shard["bytes"]:
            raise UserError(f"{path}: missing, or not the size that {MANIFEST} gives. Run `data` again.")
        blocks += blocks_of(path, shard["examples"])
    return blocks


def blocks_of(path: Path, count: int) -> list[RecordRange]:
    """Divides a file of `count` records into blocks."""
    starts = range(0, count, BLOCK_RECORDS)
    return [RecordRange(str(path), start, min(BLOCK_RECORDS, count - start)) for start in starts]
