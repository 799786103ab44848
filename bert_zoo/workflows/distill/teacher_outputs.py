"""The teacher's answers. They are saved in parts as they come, since they can take as long as the training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from bert_zoo import console
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.inference.predictor import Predictor
from bert_zoo.inputs.examples import Example
from bert_zoo.kinds.base import Outputs
from bert_zoo.store import safetensors_file

FORMAT_VERSION = 1
FILE_NAMES = "teacher/#.safetensors"  # each is named after its first row

_ROWS_IN_A_PART = 2048


def ask(teacher: Predictor, output: str, examples: Sequence[Example], folder: Path) -> np.ndarray:
    """The teacher's output of that name for every example, [examples, ...]. Parts that `folder` has are not redone."""
    parts: list[np.ndarray] = []
    done = 0
    with console.progress("Asking the teacher", len(examples)) as show:
        while done < len(examples):
            path = folder / FILE_NAMES.replace("#", str(done))
            if not path.is_file():
                _write(path, teacher.outputs(examples[done : done + _ROWS_IN_A_PART], None), output)
            parts.append(_read(path))
            done += len(parts[-1])
            show(done, "")
    return np.concatenate(parts)


def _write(path: Path, outputs: Outputs, name: str) -> None:
    tensors = {"format_version": np.array([FORMAT_VERSION], np.float32), "lessons": outputs[name]}
    with files.staged(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors))


def _read(path: Path) -> np.ndarray:
    tensors = safetensors_file.open_tensors(path)
    if tensors["format_version"]()[0] > FORMAT_VERSION:
        raise UserError(f"{path}: its format is newer than this release reads. Upgrade bert-zoo.")
    return tensors["lessons"]()
