"""A command's output folder: whether it is new, holds this run or holds something else, and what may change in it.

A command claims its folder, which checks it and changes nothing. It then holds the folder while it writes:

    output = output_folder.claim(settings, "data", fingerprints, inputs)
    with output.held():
        output.start(["manifest.json", "train-#.tfrecord"])
        files.write_json(output.path / "manifest.json", manifest)

From `start` on, whatever `files` writes there is recorded in the folder's ledger, and `files.remove` and a later
--overwrite remove nothing else.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bert_zoo.errors import OtherRun, UserError, some
from bert_zoo.fileio import files, ledger, ledger_file, paths, scratch
from bert_zoo.fileio.ledger import RUN
from bert_zoo.fileio.paths import locate
from bert_zoo.runs import output_file, record, upgrade
from bert_zoo.runs.record import Record
from bert_zoo.settings.resumable import Resumable

_ADVICE = "Choose another --output, or pass --overwrite."
# These all write a trained model with its checkpoints, so --overwrite lets one take the place of another.
_TRAINING_COMMANDS = {"pretrain", "finetune", "distill", "sflm train"}


@dataclasses.dataclass(frozen=True)
class Output:
    """An output folder that has passed its checks. Nothing in it changes until `start`.

    Attributes:
        path: The folder.
        record: What run.json is to hold, with the notes of the run that is resumed. None if there is to be none.
        decisive: Those of its settings that decide the result.
        resuming: Whether the folder's files are kept, because they belong to this very run.
        was_empty: Whether the folder was empty when it was claimed.
        command: The command that writes here.
        inputs: The resolved paths of the files that the command reads.
    """

    path: Path
    record: Record | None
    decisive: dict[str, Any]
    resuming: bool
    was_empty: bool
    command: str
    inputs: frozenset[Path]
    _while_held: list[contextlib.ExitStack] = dataclasses.field(default_factory=list, repr=False, compare=False)

    @property
    def notes(self) -> dict[str, Any]:
        """What the run that is being resumed passed to `start`."""
        return self.record.notes if self.record else {}

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the run's result."""
        return self.decisive | (self.record.fingerprints if self.record else {})

    @property
    def _is_clearing(self) -> bool:
        return not self.resuming and not self.was_empty

    @contextlib.contextmanager
    def held(self, shared: bool = False) -> Iterator[None]:
        """Keeps other jobs on this machine out of the folder. The lock goes with the process, however that ends.

        Args:
            shared: Whether other jobs that share the folder may work in it at the same time.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                if shared and self._is_clearing:
                    with scratch.lock(self.path):  # files must not be removed from under a job that is running
                        pass
                stack.enter_context(scratch.lock(self.path, shared))
            except BlockingIOError:
                raise self._taken() from None
            if self.was_empty and (self.path / RUN).exists() and not (shared and self._was_begun_alike()):
                raise self._taken()
            self._while_held.append(stack)
            stack.callback(self._while_held.pop)
            yield

    def _taken(self) -> UserError:
        return UserError(f"{self.path}: another job is using this folder. Wait for it, or choose another --output.")

    def _was_begun_alike(self) -> bool:
        stored = record.read(self.path, self.command)
        return bool(stored and self.record and not stored.differences(self.decisive, self.record.fingerprints))

    def start(self, needs: Iterable[str] = (), replaces: Iterable[str] = (), **notes: Any) -> None:
        """Removes the earlier result unless this run resumes it, and records every write until `held` ends.

        Args:
            needs: The files that the command will write, relative to the folder. `#` stands for a number, and `*` for
                any part of one name. If a user's file bears such a name, the command is refused now, with nothing
                changed. A file that is not listed here is just as safe, but the refusal comes only when it is written.
            replaces: Files that count as this command's whoever wrote them, as Google's scripts have it.
            notes: Values to keep in run.json for a run that resumes this one.
        """
        needs = [*needs, RUN] if self.record else list(needs)
        stored = ledger.read(self.path)
        found = _still_valid(self.path, stored) or ledger.Entries("")
        if stored is None and self.record and self.resuming:  # the run is known to be ours, but not its files
            replaces = [*replaces, *needs, *upgrade.UNLISTED_FILES.get(self.command, ())]
        taken_over = ledger.find(self.path, replaces)
        earlier = dataclasses.replace(found, command=self.command, files=found.files.union(taken_over))
        earlier_files = _removable(self.path, earlier) if self._is_clearing else earlier.names(self.path)
        if self._is_clearing:
            _refuse_inputs(self.path, [*earlier_files, *needs], self.inputs)
        self._refuse_taken_names(needs, earlier_files)

        # Every check has passed, so the folder may change now.
        open_ledger = ledger.OpenLedger(self.path, self.inputs)
        open_ledger.rewrite(stored, earlier)
        for folder in (self.path, *(self.path / name for name in earlier.folders)):
            scratch.clear_abandoned(folder)
        if self._is_clearing:
            open_ledger.modes = _clear(open_ledger, earlier_files, earlier.folders)
            open_ledger.rewrite(earlier, ledger.Entries(self.command))
        self._while_held[-1].enter_context(ledger.recording(open_ledger))
        if self.record:
            dataclasses.replace(self.record, notes=self.notes | notes).write(self.path)

    def _refuse_taken_names(self, needs: list[str], earlier_files: set[str]) -> None:
        if self.resuming:  # checkpoints and results may have been copied in from another machine
            needs = [name for name in needs if not ledger.is_pattern(name)]
        for name in ledger.find(self.path, needs):
            if name not in earlier_files and not ledger.is_recorded(self.path / name):
                _refuse_inputs(self.path, [name], self.inputs)
                raise ledger.name_taken(self.path / name)
        for name in ledger.find(self.path, {name.partition("/")[0] for name in needs if "/" in name}):
            if not (self.path / name).is_dir():
                raise ledger.name_taken(self.path / name)

    @contextlib.contextmanager
    def staged(self) -> Iterator[Path]:
        """Yields an empty local folder to write a whole result in. Only on success does it replace the earlier one."""
        is_new = not self.path.exists()
        try:
            with self.held(), scratch.folder_for(self.path / "result") as folder:
                yield folder
                self.start(files.names_in(folder))
                files.move_in(folder, self.path)
        finally:
            if is_new:
                files.tidy([self.path], self.path.parent)

    def discard(self) -> None:
        """Removes all that the command wrote in a folder that it needed only while it worked, and then the folder."""
        entries = ledger.read(self.path) or ledger.Entries(self.command)
        _clear(ledger.OpenLedger(self.path, self.inputs), _removable(self.path, entries), entries.folders)
        ledger.unlink(self.path / ledger.FILE_NAME)
        files.tidy([self.path], self.path.parent)


def claim(settings: Resumable, command: str, fingerprints: Mapping[str, Any], inputs: Iterable[object] = ()) -> Output:
    """Checks that a run may write in `settings.output`, and finds out whether it resumes the one that is there.

    Args:
        settings: The run's settings, with every default filled in.
        command: The command's name.
        fingerprints: Whatever else must be the same for a run to resume.
        inputs: Every file, folder and checkpoint prefix that the command reads. Whatever is no path is skipped.
    """
    kept = settings.as_json("decisive", "changeable")
    new = Record(command, kept, dict(settings.reasons), json.loads(json.dumps(fingerprints)), {})
    fresh = _checked(settings.output, command, settings.overwrite, inputs)
    fresh = dataclasses.replace(fresh, record=new, decisive=settings.as_json("decisive"))
    path = fresh.path
    is_inner_run = bool(ledger.around(path))  # the command around this one has checked the folder
    if is_inner_run and (path / RUN).is_file() and not ledger.is_recorded(path / RUN):
        raise ledger.name_taken(path / RUN)
    stored = None if settings.overwrite or fresh.was_empty else record.read(path, command)
    if stored is None:
        return fresh if is_inner_run else _unless_in_use(fresh, settings.output, settings.overwrite)
    if stored.command != command:
        _check_takeover(settings.output, stored.command, command, overwrite=False)
    if changed := stored.differences(fresh.decisive, new.fingerprints):
        raise OtherRun(f"{settings.output}: it holds a run with other settings ({some(changed, 4)}). {_ADVICE}")
    return dataclasses.replace(fresh, record=dataclasses.replace(new, notes=stored.notes), resuming=True)


def claim_afresh(output: str, command: str, overwrite: bool, inputs: Iterable[object] = ()) -> Output:
    """As `claim`, for a command that never resumes, and so has no run.json."""
    return _unless_in_use(_checked(output, command, overwrite, inputs), output, overwrite)


def _checked(output: str, command: str, overwrite: bool, inputs: Iterable[object]) -> Output:
    path, sources = locate(output), output_file.named_paths(inputs)
    output_file.check_writable(path)
    if any(path.resolve() == source.resolve() for source in sources):
        raise ledger.input_at_risk(path)
    was_empty, input_files = not contents(path), _input_files(sources)
    earlier = _still_valid(path, ledger.read(path))
    if not was_empty and earlier is not None and earlier.command != command:
        _check_takeover(output, earlier.command, command, overwrite)
    if overwrite and earlier is not None:
        _refuse_inputs(path, _removable(path, earlier), input_files)
    return Output(path, None, {}, resuming=False, was_empty=was_empty, command=command, inputs=input_files)


def _unless_in_use(fresh: Output, output: str, overwrite: bool) -> Output:
    if not (fresh.was_empty or overwrite):
        raise UserError(f"{output}: the folder is not empty ({some(contents(fresh.path), 3)}). {_ADVICE}")
    return fresh


def _check_takeover(output: str, earlier_command: str, command: str, overwrite: bool) -> None:
    found = f"{output}: it holds the result of `{earlier_command}`"
    if not {earlier_command, command} <= _TRAINING_COMMANDS:
        raise UserError(f"{found}, which `{command}` does not replace. Choose another --output, or empty the folder.")
    if not overwrite:
        raise UserError(f"{found}. {_ADVICE}")


def join(output: str | Path, command: str, inputs: Iterable[object] = ()) -> Output:
    """A folder that a command adds to, whatever it holds. It gets no run.json, and `start` removes nothing from it."""
    path = locate(output)
    output_file.check_writable(path)
    input_files = _input_files(output_file.named_paths(inputs))
    return Output(path, None, {}, resuming=True, was_empty=False, command=command, inputs=input_files)


def contents(folder: Path) -> list[str]:
    """The names in a folder, but for our ledger and half-written files."""
    names = [child.name for child in paths.children(folder)]
    return [name for name in names if not ledger_file.is_ours(name) and not scratch.is_scratch(name)]


def _still_valid(folder: Path, stored: ledger.Entries | None) -> ledger.Entries | None:
    """What earlier runs wrote in `folder`, given its ledger."""
    if stored is None:
        return None
    # `rm -r folder/*` leaves the hidden ledger. Whatever bears its names after that is the user's.
    has_lost_its_run = RUN in stored.files and not (folder / RUN).exists()
    was_emptied = len(stored.files) > 1 and (has_lost_its_run or not contents(folder))
    return None if was_emptied else stored


def _input_files(sources: Iterable[Path]) -> frozenset[Path]:
    """Where the inputs really lie. A folder's own files count too, since they may be links into the output."""
    found = set()
    for source in sources:
        found.add(source)
        if source.is_dir():
            found.update(child for child in paths.children(source) if child.is_symlink())
        elif not source.exists():  # a checkpoint's prefix
            found.update(child for child in paths.children(source.parent) if child.name.startswith(f"{source.name}."))
    return frozenset(path.resolve() for path in found)


def _refuse_inputs(folder: Path, names: Iterable[str], inputs: frozenset[Path]) -> None:
    """Refuses to touch a file that is an input, or that lies in an input folder inside the output folder."""
    real_folder = folder.resolve()
    inside = [source for source in inputs if paths.relative_name(source, real_folder)]
    for name in sorted(names):
        for source in inside:
            if paths.relative_name(real_folder / name, source) is not None:
                raise ledger.input_at_risk(folder / str(paths.relative_name(source, real_folder)))


def _removable(folder: Path, entries: ledger.Entries) -> set[str]:
    """The listed files that are still there. We write no links, so a link and what it leads to are the user's."""
    real_folder = folder.resolve()
    present = [name for name in entries.names(folder) if (folder / name).is_file()]
    return {name for name in present if (folder / name).resolve() == real_folder / name}


def _clear(open_ledger: ledger.OpenLedger, names: set[str], sub_folders: set[str]) -> dict[str, int]:
    """Removes an earlier result, and returns the permissions that its files had."""
    folder, modes = open_ledger.folder, {}
    # Once these two are gone, what a kill leaves can pass neither for a run to resume nor for a whole model.
    for name in sorted(names, key=lambda name: (name.rpartition("/")[2] not in (RUN, "zoo.json"), name)):
        if not paths.is_remote(folder):
            modes[name] = (folder / name).stat().st_mode
        ledger.unlink(folder / name)
        if name == RUN:
            with contextlib.suppress(OSError):  # as when the disk is full, which clearing the rest may cure
                open_ledger.change("drop", "files", [RUN])
    ledger.record("drop", "files", folder, sorted(names))  # for a command around this one
    files.tidy({*((folder / name).parent for name in names), *(folder / name for name in sub_folders)}, folder)
    return modes
