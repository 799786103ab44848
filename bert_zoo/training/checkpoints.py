"""Saves and restores everything that a run needs to go on exactly as it would have."""

import abc
import re
import uuid
from collections.abc import Mapping
from pathlib import Path

import keras
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import faults, files, paths
from bert_zoo.layers import compat
from bert_zoo.layers.base import named_weights

FOLDER = "checkpoints"
OWNER = ".owner"  # holds the id of the job that may save in this output folder
LISTING = "checkpoint"  # the file that `tf.train.latest_checkpoint` reads
FILE_NAMES = (OWNER, f"{FOLDER}/{LISTING}", f"{FOLDER}/ckpt-#.index", f"{FOLDER}/ckpt-#.data-#-of-#")

# What TensorFlow adds to a checkpoint's prefix, finished or half-written. `#` is a number.
ENDINGS = (".index", ".index.tempstate#", ".data-#-of-#", ".data-#-of-#.tempstate#", "_temp/part-#-of-#*")
# What reading a checkpoint can raise. TensorFlow's reader gives the same classes for damage and for a failing disk.
_READ_ERRORS = (tf.errors.OpError, AssertionError, ValueError, IndexError, RuntimeError, OSError, MemoryError)


class Store(abc.ABC):
    """A run's checkpoints, which are named `STEM`-step. A subclass gives their file format.

    A checkpoint is whole once it has its `.index` file, which TensorFlow renames into place last.

    Args:
        output: The run's output folder.
        model: A compiled model whose optimizer has been built.
        extra: More variables to save, by name.
    """

    STEM: str
    KEPT: int  # how many of the newest checkpoints are kept

    def __init__(self, output: Path, model: keras.Model, extra: Mapping[str, tf.Variable]) -> None:
        self._owner_file = output / OWNER
        self._folder = output
        self._job_id = uuid.uuid4().hex
        self._damaged_steps: set[int] = set()
        self._state = _training_state(model) | dict(extra)

    @abc.abstractmethod
    def _read(self, prefix: Path) -> float:
        """Sets the state, and returns the seconds that the run had spent on steps."""

    @abc.abstractmethod
    def _write(self, prefix: Path, seconds: float) -> None:
        """Writes the state, and the seconds that the run has spent on steps."""

    def restore(self) -> float:
        """Loads the newest undamaged checkpoint. Returns the seconds spent until then, or 0 if there is none."""
        steps = self._saved_steps()
        while steps:
            step = steps.pop()
            prefix = self._prefix(step)
            try:
                return self._read(prefix)
            except _READ_ERRORS as error:
                _stop_unless_damaged(prefix, error)
            if not steps:
                raise UserError(
                    f"{prefix}: the checkpoint is damaged. No other can be read either. Restore one, or start afresh."
                )
            self._damaged_steps.add(step)
            log.warning(
                "%s is damaged, so the run falls back to %s and repeats the steps since. "
                "If this happens again, check the disk.",
                prefix,
                self._prefix(steps[-1]).name,
            )
        return 0.0

    def take_over(self) -> None:
        """Makes this job the only one that may save here.

        No lock reaches another machine or a bucket. There the later job wins, and the earlier stops at its next save.
        """
        files.write_text(self._owner_file, self._job_id)

    def check_owner(self) -> None:
        """Stops this job if another has taken over."""
        if not self._owner_file.is_file() or self._owner_file.read_text() != self._job_id:
            output = self._owner_file.parent
            raise UserError(f"{output}: another job has taken this folder over, so this one saves no more.")

    def save(self, step: int, seconds: float) -> None:
        """Writes a checkpoint, and only then removes the oldest. If the write fails, the earlier ones stay."""
        self.check_owner()
        usable = [saved for saved in self._saved_steps() if saved not in self._damaged_steps]
        if usable and usable[-1] > step:  # it was not to be seen when this job began, or another job has saved it since
            raise UserError(
                f"{self._prefix(usable[-1])}: this checkpoint is ahead of the job, which is at step {step} and saves "
                "nothing. The same command goes on from the checkpoint."
            )
        kept = [saved for saved in usable if saved < step][-self.KEPT :]
        self._keep_only(kept)
        self._damaged_steps.clear()

        prefix = self._prefix(step)
        patterns = [prefix.name + ending for ending in ENDINGS]
        try:
            with faults.file_errors(prefix), files.written_by_others(self._folder, *patterns):
                self._folder.mkdir(exist_ok=True)
                self._write(prefix, seconds)
            kept = [*kept, step][-self.KEPT :]
        except OSError as error:
            raise UserError(
                f"{prefix}: the checkpoint could not be saved ({faults.cause(error)}).{faults.hint(error)} "
                "Earlier checkpoints are untouched, and the same command goes on from them."
            ) from None
        finally:
            self._keep_only(kept)
        self._write_listing(kept)

    def _prefix(self, step: int) -> Path:
        return self._folder / f"{self.STEM}-{step}"

    def _saved_steps(self) -> list[int]:
        """The steps of the whole checkpoints, oldest first."""
        index_name = re.compile(rf"{re.escape(self.STEM)}-(\d+)\.index")
        matches = (index_name.fullmatch(path.name) for path in paths.children(self._folder))
        return sorted(int(match[1]) for match in matches if match)

    def _keep_only(self, steps: list[int]) -> None:
        """Removes our other checkpoints, and whatever a save that was cut short has left."""
        part_name = re.compile(rf"{re.escape(self.STEM)}-(?P<step>\d+)(?P<ending>(\.index|\.data-|_temp).*)")
        # An index goes before its data, so a kill cannot leave half a checkpoint that looks whole.
        for path in sorted(paths.children(self._folder), key=lambda path: path.suffix != ".index"):
            match = part_name.fullmatch(path.name)
            if match and (int(match["step"]) not in steps or "temp" in match["ending"]):
                files.remove(path)

    def _write_listing(self, steps: list[int]) -> None:
        names = [self._prefix(step).name for step in steps]
        lines = [f'model_checkpoint_path: "{names[-1]}"\n']
        lines += [f'all_model_checkpoint_paths: "{name}"\n' for name in names]
        files.write_text(self._folder / LISTING, "".join(lines))


class Checkpoints(Store):
    """Our own format: a `tf.train.Checkpoint` in the output's sub-folder `checkpoints`."""

    STEM = "ckpt"
    KEPT = 2

    def __init__(self, output: Path, model: keras.Model, extra: Mapping[str, tf.Variable]) -> None:
        super().__init__(output, model, extra)
        self._folder = output / FOLDER
        self._seconds = tf.Variable(0.0, dtype=tf.float64)
        self._checkpoint = tf.train.Checkpoint(state=self._state, seconds=self._seconds)

    def _read(self, prefix: Path) -> float:
        self._checkpoint.read(str(prefix)).expect_partial().assert_existing_objects_matched()
        return float(self._seconds)

    def _write(self, prefix: Path, seconds: float) -> None:
        self._seconds.assign(seconds)
        self._checkpoint.write(str(prefix))


def _stop_unless_damaged(prefix: Path, error: BaseException) -> None:
    """Takes the error of a restore, and stops the run with its cause unless the checkpoint's own bytes are at fault.

    A damaged checkpoint is deleted later, so the error alone never decides. All its bytes must be readable, and yet
    fail their checksums twice in the same way.
    """
    if isinstance(error, UserError):
        if error.__context__ is None:  # the checkpoint was read, and is another model's
            raise error
        error = error.__context__  # the reader of Google's format has taken it for damage
    try:
        if not faults.is_passing(error) and (failure := _check_sums(prefix)):
            files.check_readable(paths.glob(prefix.parent, f"{prefix.name}.*"))
            if _check_sums(prefix) == failure:
                return
    except _READ_ERRORS as passing:
        error = passing
    raise UserError(
        f"{prefix}: it could not be restored ({faults.cause(error)}). The checkpoints are untouched, and the same "
        "command tries again."
    ) from None


def _check_sums(prefix: Path) -> str | None:
    """Reads each tensor of a checkpoint on the host, which checks its sum. Returns the failure, if there is one."""
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(str(prefix))
        for name in sorted(reader.get_variable_to_shape_map()):
            reader.get_tensor(name)
    except _READ_ERRORS as error:
        if faults.is_passing(error):
            raise
        return repr(error)
    return None


def _training_state(model: keras.Model) -> dict[str, tf.Variable]:
    """The weights, Adam's moments, the step and the dropout seed, under the names that checkpoints store.

    `tf.train.Checkpoint(model=...)` would leave out the dropout seed, and would key the rest by attribute names.
    """
    weights = named_weights(model)
    optimizer = model.optimizer
    state = weights | {"step": compat.step_counter(optimizer), "dropout_seed": model.backbone.seeds.state}
    name_by_id = {id(weight): name for name, weight in weights.items()}
    for index, weight in enumerate(model.trainable_variables):
        name = name_by_id[id(weight)]
        state[f"{name}/adam_m"] = optimizer.first_moments[index]
        state[f"{name}/adam_v"] = optimizer.second_moments[index]
    return {name: variable.value for name, variable in state.items()}
