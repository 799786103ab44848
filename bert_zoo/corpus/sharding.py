"""Turns a corpus into shards, a chunk at a time. Local processes and Beam's workers run these same functions."""

import collections
import dataclasses
import functools
import itertools
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bert_zoo.corpus import documents as corpus_documents
from bert_zoo.corpus import reading, records
from bert_zoo.corpus.documents import Document, Pair
from bert_zoo.corpus.reading import CorpusFile
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.settings.commands import DataSettings
from bert_zoo.tokenization import tokenizer_files, word_boundaries
from bert_zoo.tokenization.tokenizer import Tokenizer

# One chunk of text is in a worker's memory at a time. It becomes one shard, and random second texts come from it.
CHUNK_CHARACTERS = 1_000_000
GROUP_BYTES = 64_000_000  # of files that are read in one pass; Beam reads groups side by side
RECEIPTS = ".receipts"  # holds a file for each finished chunk, until the manifest is written
RECEIPT_NAMES = f"{RECEIPTS}/#-#.json"  # `#` is a number
# What the workers write.
FILE_NAMES = (
    *("train-#.tfrecord", "train-#-#.tfrecord", "eval-#.tfrecord", "eval-#-#.tfrecord"),
    RECEIPT_NAMES,
)

_DOCUMENTS_IN_A_CHUNK = 8  # at least, since a longer document is cut up
_FEWEST_TO_HOLD_OUT_OF = 8  # documents
_HUGE_DOCUMENT = 800  # sentences


class FileGroup(NamedTuple):
    """Consecutive files of the corpus, which one process reads in order."""

    number: int
    files: list[CorpusFile]


class Chunk(NamedTuple):
    """Consecutive documents of one group of files, each as its sentences."""

    group: int
    number: int
    documents: list[list[str]]

    @property
    def name(self) -> str:
        return f"{self.group:05}-{self.number:05}" if self.group else f"{self.number:05}"


def longest_document() -> int:
    """The number of characters after which a document is cut."""
    return CHUNK_CHARACTERS // _DOCUMENTS_IN_A_CHUNK


def file_groups(corpus: Sequence[CorpusFile]) -> list[FileGroup]:
    """Groups files into about `GROUP_BYTES` each. A last group under half that joins the one before."""
    groups: list[list[CorpusFile]] = []
    group_bytes = 0
    for file in corpus:
        if not groups or group_bytes >= GROUP_BYTES:
            groups.append([])
            group_bytes = 0
        path = locate(file.path).absolute()  # workers may have another working directory
        groups[-1].append(file._replace(path=str(path)))
        group_bytes += path.stat().st_size
    if len(groups) > 1 and 2 * group_bytes < GROUP_BYTES:
        small_group = groups.pop()
        groups[-1] += small_group
    return [FileGroup(number, group) for number, group in enumerate(groups)]


@dataclasses.dataclass(frozen=True)
class ShardWriter:
    """Reads chunks and writes their shards. It holds only plain values, so that it can be sent to any worker.

    Attributes:
        settings: The command's settings. `output` is absolute, since workers may have another working directory.
        tokenizer: The tokenizer's description, as JSON. Its files are in the output folder.
    """

    settings: DataSettings
    tokenizer: str

    @property
    def folder(self) -> Path:
        return locate(self.settings.output)

    def chunks(self, group: FileGroup) -> Iterator[Chunk]:
        documents = reading.documents(group.files, self.settings.split_sentences, longest_document())
        for number, chunk_documents in enumerate(reading.in_groups(documents, CHUNK_CHARACTERS)):
            yield Chunk(group.number, number, chunk_documents)

    def write(self, chunk: Chunk) -> int:
        """Writes a chunk's shards and then its receipt, unless they are there. Returns its number of documents."""
        receipt = self.folder / RECEIPTS / f"{chunk.group:05}-{chunk.number:05}.json"
        if not (receipt.is_file() and all_whole(self.folder, files.read_json(receipt)["shards"])):
            files.write_json(receipt, self._write_shards(chunk))
        return len(chunk.documents)

    def _write_shards(self, chunk: Chunk) -> dict[str, Any]:
        """Writes the held-out and the training shard, and returns what the receipt says.

        Held-out documents are paired only with each other, so no sentence is in both splits.
        """
        settings = self.settings
        tokenizer = _tokenizer(settings.output, self.tokenizer)
        documents = self._tokenize(chunk, tokenizer)
        seed = f"{settings.seed}/{chunk.number}"
        rng = random.Random(f"{seed}/{chunk.group}" if chunk.group else seed)
        rng.shuffle(documents)
        held_out = self._count_held_out(chunk, len(documents))

        counts = _count(documents, tokenizer)
        coverage = {"tokens": counts["tokens"], "stored_tokens": 0.0}
        shards: dict[str, list[dict[str, Any]]] = {"eval": [], "train": []}
        splits = (("eval", documents[:held_out], 1), ("train", documents[held_out:], settings.dupe_factor))
        for split, split_documents, passes in splits:
            pairs = [pair for _ in range(passes) for pair in self._cut(split_documents, rng)]
            rng.shuffle(pairs)
            if pairs:
                path = self.folder / f"{split}-{chunk.name}.tfrecord"
                shards[split].append(records.write_shard(path, pairs, tokenizer, settings.whole_word_masking))
            counts[f"{split}_examples"] = len(pairs)
            counts["random_pairs"] += sum(pair.is_random for pair in pairs)
            coverage["stored_tokens"] += sum(pair.document_tokens for pair in pairs) / passes
        return {"counts": counts, "coverage": coverage, "shards": shards}

    def _tokenize(self, chunk: Chunk, tokenizer: Tokenizer) -> list[Document]:
        if self.settings.whole_word_masking:
            marked_ids = functools.partial(word_boundaries.marked, tokenizer)
            return list(corpus_documents.tokenize(chunk.documents, marked_ids))
        return list(corpus_documents.tokenize(chunk.documents, tokenizer.lists))

    def _count_held_out(self, chunk: Chunk, documents: int) -> int:
        """The first chunk holds some out even if their share rounds to none, so that a small corpus is scored too."""
        fraction = self.settings.eval_fraction
        count = round(fraction * documents)
        is_first_chunk = chunk.group == chunk.number == 0
        if fraction and documents >= _FEWEST_TO_HOLD_OUT_OF and (count or is_first_chunk):
            return max(2, count)  # a random second text needs a second document
        return count

    def _cut(self, documents: list[Document], rng: random.Random) -> Iterator[Pair]:
        """The examples of one pass over the documents."""
        max_length, short_seq_prob = self.settings.max_length, self.settings.short_seq_prob
        for index, document in enumerate(documents):
            if self.settings.next_sentence:
                yield from corpus_documents.pairs(documents, index, max_length, short_seq_prob, rng)
            else:
                yield from corpus_documents.single_texts(document, max_length, short_seq_prob, rng)


def all_whole(folder: Path, shards: dict[str, list[dict[str, Any]]]) -> bool:
    """Whether every shard that a manifest or a receipt lists is there, with its hash."""
    for shard in itertools.chain(*shards.values()):
        path = folder / shard["file"]
        if not path.is_file() or files.digest([path]) != shard["sha256"]:
            return False
    return True


@functools.lru_cache(maxsize=1)  # a worker opens it for its first chunk only
def _tokenizer(folder: str, description: str) -> Tokenizer:
    return tokenizer_files.read(locate(folder), json.loads(description))


def _count(documents: list[Document], tokenizer: Tokenizer) -> collections.Counter[str]:
    sentences = [sentence for document in documents for sentence in document]
    marked_ids = np.fromiter(itertools.chain.from_iterable(sentences), np.int32)
    ids = np.maximum(marked_ids, ~marked_ids)
    return collections.Counter(
        documents=len(documents),
        one_sentence_documents=sum(len(document) == 1 for document in documents),
        huge_documents=sum(len(document) > _HUGE_DOCUMENT for document in documents),
        sentences=len(sentences),
        tokens=len(ids),
        unknown_tokens=int((ids == tokenizer.special["unk"]).sum()),
    )
