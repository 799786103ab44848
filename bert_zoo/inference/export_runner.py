"""Sends any number of examples to one signature of an export, and gives the results in input order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from bert_zoo.formatting import batching
from bert_zoo.inference import runner
from bert_zoo.inference.export_session import Arrays, ExportSession
from bert_zoo.tables.column_names import TEXT_NAMES


class ExportRunner:
    """What `Runner` is to a model that is built here. It has no tokenizer, so it batches rows by their characters.

    Args:
        session: The loaded export.
        key: The name of one of its signatures that takes texts.
        max_length: The most tokens that the export reads at once.
        convert: Turns the signature's outputs into arrays whose shapes, after the first axis, are alike in all batches.
    """

    def __init__(
        self, session: ExportSession, key: str, max_length: int, convert: Callable[[Arrays], Arrays] = dict
    ) -> None:
        self.signature = session.signatures[key]
        self._session, self._max_length, self._convert = session, max_length, convert

    def __call__(self, examples: Sequence[Any], batch_size: int) -> Arrays:
        """Each output for all the examples, of which there must be at least one."""
        columns = dict(zip((*TEXT_NAMES, "choices"), batching.text_columns(examples), strict=False))
        inputs = {name: column.numpy() for name, column in columns.items()}
        joined: dict[str, np.ndarray] = {}
        for rows in self._batches(examples, batch_size):
            served = self._session.run(self.signature, {name: values[rows] for name, values in inputs.items()})
            for name, part in self._convert(served).items():
                if name not in joined:
                    joined[name] = np.empty((len(examples), *part.shape[1:]), part.dtype)
                joined[name][rows] = part
        return joined

    def stream(self, examples: Iterable[Any], batch_size: int) -> Iterator[tuple[list[Any], Arrays]]:
        """Yields the examples a chunk at a time, each beside its results, so memory does not grow with their number."""
        for chunk in runner.chunks(examples):
            yield chunk, self(chunk, batch_size)

    def _batches(self, examples: Sequence[Any], batch_size: int) -> Iterator[np.ndarray]:
        """Row numbers in batches, longest first. A text has no more tokens than characters, or hardly."""
        lengths = np.array([sum(map(len, example.texts)) for example in examples])
        left = np.argsort(-lengths, kind="stable")
        while left.size:
            size = runner.rows_in_batch(batch_size, min(int(lengths[left[0]]), self._max_length))
            yield left[:size]
            left = left[size:]
