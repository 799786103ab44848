"""Google's create_pretraining_data.py, which is followed draw for draw to give the same records.

That needs the whole corpus in memory, and a sentence on each line. `data` needs neither.
"""

import itertools
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.corpus import documents as corpus_documents
from bert_zoo.corpus import records
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.settings.google import CreatePretrainingData
from bert_zoo.tokenization.wordpiece import WordPiece
from bert_zoo.workflows.google import inputs


def run(flags: CreatePretrainingData) -> list[Path]:
    paths = [path for pattern in flags.input_file.split(",") for path in files.expand(pattern)]
    outputs = [inputs.result_file(name, [*paths, flags.vocab_file]) for name in flags.output_file.split(",")]
    tokenizer = inputs.tokenizer(flags.vocab_file, flags.do_lower_case)
    documents = list(corpus_documents.tokenize(_read_documents(paths, flags.encoding), tokenizer.lists))
    if not documents:
        raise UserError(f"{flags.input_file}: the corpus is empty.")
    if flags.do_whole_word_mask:
        log.info("Whole words are those of WordPiece, so Chinese characters stay apart; `data` can segment Chinese.")

    rng = random.Random(flags.random_seed)
    masker = _Masker(flags, tokenizer, rng)
    rng.shuffle(documents)
    visits = list(range(len(documents))) * flags.dupe_factor
    serialized = []
    for index in console.counting("Documents", visits, len(visits)):
        # Each pair is masked before the next is cut, since both draw from the one generator.
        for pair in corpus_documents.pairs(documents, index, flags.max_seq_length, flags.short_seq_prob, rng):
            serialized.append(masker.record(pair))
    rng.shuffle(serialized)

    for index, output in enumerate(outputs):
        with files.staged(output) as temporary, tf.io.TFRecordWriter(str(temporary)) as writer:
            for record in serialized[index :: len(outputs)]:
                writer.write(record)
    log.info("Wrote %s records from %s documents.", f"{len(serialized):,}", f"{len(documents):,}")
    return outputs


def _read_documents(paths: Sequence[Path], encoding: str | None) -> Iterator[list[str]]:
    """As in Google's script, only a blank line ends a document; the end of a file does not."""
    lines = (line.replace("\r", "").strip() for path in paths for line in TextFile(path, encoding).lines())
    for has_text, sentences in itertools.groupby(lines, key=bool):
        if has_text:
            yield list(sentences)


class _Masker:
    """Masks sentence pairs and makes them into Google's padded records."""

    def __init__(self, flags: CreatePretrainingData, tokenizer: WordPiece, rng: random.Random) -> None:
        self._flags = flags
        self._rng = rng
        self._special = tokenizer.special
        self._distinct_ids = list(tokenizer.ids.values())
        self._continuations = tokenizer.continuations if flags.do_whole_word_mask else frozenset()

    def record(self, pair: corpus_documents.Pair) -> bytes:
        first = [self._special["cls"], *pair.first, self._special["sep"]]
        second = [*pair.second, self._special["sep"]]
        ids = first + second
        positions = self._choose_positions(ids)
        masked_ids = list(ids)
        for position in positions:
            masked_ids[position] = self._replacement(ids[position])
        positions.sort()

        length, slots = self._flags.max_seq_length, self._flags.max_predictions_per_seq
        features = {
            "input_ids": _padded(masked_ids, length),
            "input_mask": _padded([1] * len(ids), length),
            "segment_ids": _padded([0] * len(first) + [1] * len(second), length),
            "masked_lm_positions": _padded(positions, slots),
            "masked_lm_ids": _padded([ids[position] for position in positions], slots),
            "next_sentence_labels": [int(pair.is_random)],
        }
        return records.serialize(features, masked_lm_weights=_padded([1] * len(positions), slots))

    def _choose_positions(self, ids: list[int]) -> list[int]:
        """The positions to predict, in the order of their drawing. A word that would exceed the quota is skipped."""
        words: list[list[int]] = []  # without whole-word masking, every token is a word
        for position, token in enumerate(ids):
            if words and token in self._continuations:
                words[-1].append(position)
            elif token not in (self._special["cls"], self._special["sep"]):
                words.append([position])
        self._rng.shuffle(words)
        wanted = max(1, round(len(ids) * self._flags.masked_lm_prob))
        quota = min(wanted, self._flags.max_predictions_per_seq)
        chosen: list[int] = []
        for word in words:
            if len(chosen) + len(word) <= quota:
                chosen += word
        return chosen

    def _replacement(self, token: int) -> int:
        """The mask 80% of the time, the token itself 10%, and a random token 10%."""
        if self._rng.random() < 0.8:
            return self._special["mask"]
        if self._rng.random() < 0.5:
            return token
        return self._distinct_ids[self._rng.randint(0, len(self._distinct_ids) - 1)]


def _padded(values: list[int], length: int) -> list[int]:
    return values + [0] * (length - len(values))
