"""The teacher's answers. They are saved in parts as they come, since they can take as long as the training."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from bert_zoo import console
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.inputs.examples import Example
from bert_zoo.store import safetensors_file

FORMAT_VERSION = 1
FILE_NAMES = "teacher/#.safetensors"  # each is named after its first row

_ROWS_IN_A_PART = 2048


def ask(teacher: Callable[[Sequence[Example]], np.ndarray], examples: Sequence[Example], folder: Path) -> np.ndarray:
    """What `teacher` gives for every example, [examples, ...]. Parts that `folder` has are not redone."""
    parts: list[np.ndarray] = []
    done = 0
    with console.progress("Asking the teacher", len(examples)) as show:
        while done < len(examples):
            path = folder / FILE_NAMES.replace("#", str(done))
            if not path.is_file():
                _write(path, teacher(examples[done : done + _ROWS_IN_A_PART]))
            parts.append(_read(path))
            done += len(parts[-1])
            show(done, "")
    return _joined(parts)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """A tagger's parts differ in the most entities that a text has, so all are filled up with zeros."""
    sizes = np.max([part.shape for part in parts], axis=0)[1:]
    return np.concatenate([np.pad(part, [(0, 0), *((0, gap) for gap in sizes - part.shape[1:])]) for part in parts])


def _write(path: Path, lessons: np.ndarray) -> None:
    tensors = {"format_version": np.array([FORMAT_VERSION], np.float32), "lessons": lessons}
    with files.staged(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors))


def _read(path: Path) -> np.ndarray:
    tensors = safetensors_file.open_tensors(path)
    if tensors["format_version"]()[0] > FORMAT_VERSION:
        raise UserError(f"{path}: its format is newer than this release reads. Upgrade bert-zoo.")
    return tensors["lessons"]()
