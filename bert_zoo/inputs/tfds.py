"""A task's rows through tensorflow-datasets, for when no `--data_dir` is given."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

from bert_zoo.console import log
from bert_zoo.errors import UserError, suggest
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.tasks import Task


def read(task: Task, split: str) -> tuple[str, list[Example]]:
    """A name for messages, and the rows in the order of the benchmark's own files. Some may have no label."""
    dataset = task.tfds
    assert dataset is not None
    if split not in dataset.splits:
        advice = suggest(split, dataset.splits)
        raise UserError(f"tensorflow-datasets has no split '{split}' of {dataset.name}. {advice}")
    source = f"tfds:{dataset.name}[{dataset.splits[split]}]"
    batches, class_names = _load(dataset.name, dataset.splits[split], source)

    # The library numbers the classes in an order of its own, and gives names to those that the files number.
    labels = [name if name in task.labels else str(index) for index, name in enumerate(class_names)]
    examples: list[Example] = []
    for batch in batches:
        for row, value in enumerate(batch["label"].tolist()):
            if value < 0:
                label = None
            elif task.labels:
                label = labels[value]
            else:
                label = f"{value:.6g}"
            texts = tuple(batch[name][row].decode(errors="replace") for name in dataset.texts)
            line = int(batch["idx"][row]) if "idx" in batch else len(examples)
            examples.append(Example(texts, label, line))
    unlabelled = sum(example.label is None for example in examples)
    log.info("%s: %s rows, %s of them with no label.", source, f"{len(examples):,}", f"{unlabelled:,}")
    return source, sorted(examples, key=lambda example: example.line)  # the library stores them shuffled


def _load(name: str, split: str, source: str) -> tuple[list[dict[str, Any]], Sequence[str]]:
    """The rows as batches of NumPy arrays, and the library's names for the classes."""
    import tensorflow_datasets

    try:
        with contextlib.redirect_stdout(sys.stderr):  # it prints its progress
            dataset, info = tensorflow_datasets.load(name, split=split, with_info=True)
        batches = list(dataset.batch(8192).as_numpy_iterator())
    except Exception as error:  # its downloader passes on the errors of several HTTP clients
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"{source}: tensorflow-datasets could not provide it ({cause}). Download the task, and pass --data_dir."
        ) from None
    return batches, getattr(info.features["label"], "names", None) or ()
