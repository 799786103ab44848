"""The usual script of `transformers` for a tagger, in parts that the studies of tagging share."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import seqeval.metrics
import seqeval.scheme
import torch

IGNORED = -100

Sentence = tuple[list[str], list[str]]  # its words and their tags


def read(path: object) -> list[Sentence]:
    """A file of CoNLL's columns, with tabs between them."""
    groups = itertools.groupby(Path(str(path)).read_text().split("\n"), lambda line: bool(line.strip()))
    sentences = [[line.split("\t") for line in lines] for has_words, lines in groups if has_words]
    return [([word for word, _ in pairs], [tag for _, tag in pairs]) for pairs in sentences]


@dataclasses.dataclass(frozen=True)
class Collator:
    """Makes a batch that is padded to its longest row. Only the first piece of each of the file's words has a tag."""

    tokenizer: Any
    tag_names: Sequence[str]

    def __call__(self, sentences: Sequence[Sentence]) -> Any:
        batch = self.tokenizer(
            [words for words, _ in sentences], is_split_into_words=True, padding=True, return_tensors="pt"
        )
        batch["labels"] = torch.full_like(batch["input_ids"], IGNORED)
        for row, (_, tags) in enumerate(sentences):
            for word, tag in enumerate(tags):
                if pieces := batch.word_to_tokens(row, word):
                    batch["labels"][row, pieces.start] = self.tag_names.index(tag)
        return batch


def f1_of_words(logits_of: Callable[[Any], Any], sentences: Sequence[Sentence], collate: Collator) -> float:
    """The F1 of entities that are spelled by one tag for each of the file's words.

    Args:
        logits_of: From a batch of `collate` to an array [B, L, tags].
        sentences: The sentences to score.
        collate: Makes their batches.
    """
    right, given = [], []
    for batch in torch.utils.data.DataLoader(sorted(sentences, key=lambda each: len(each[0])), 32, collate_fn=collate):
        with torch.no_grad():
            classes = torch.as_tensor(logits_of(batch)).argmax(-1)
        for labels, found in zip(batch["labels"], classes, strict=True):
            right.append([collate.tag_names[number] for number in labels[labels != IGNORED].tolist()])
            given.append([collate.tag_names[number] for number in found[labels != IGNORED].tolist()])
    # Our tagger leaves out an entity that does not open with B-, and so does the strict mode.
    return float(seqeval.metrics.f1_score(right, given, mode="strict", scheme=seqeval.scheme.IOB2))
