"""The list of the files that a command has written into its output folder.

Only files on that list are ever replaced or removed. A name is added just before its file appears, and dropped just
after the file is gone, so the list is right wherever a kill lands. `ledger_file` stores it.
"""

import contextlib
import contextvars
import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bert_zoo.errors import UserError
from bert_zoo.fileio import ledger_file, paths
from bert_zoo.fileio.ledger_file import FILE_NAME, GROUPS, Action

RUN = "run.json"  # the file that marks a folder as a run's

_WILDCARDS = {"*": "[^/]*", "#": "[0-9]+"}


def is_pattern(name: str) -> bool:
    return any(wildcard in name for wildcard in _WILDCARDS)


def matches(name: str, pattern: str) -> bool:
    """In a pattern, `#` stands for a number, and `*` for any part of one name. Nothing else is special."""
    expression = "".join(_WILDCARDS.get(character) or re.escape(character) for character in pattern)
    return re.fullmatch(expression, name) is not None


def find(folder: Path, patterns: Iterable[str]) -> list[str]:
    """The names, relative to `folder`, of whatever in it matches one of the patterns."""
    found = []
    for pattern in patterns:
        first, _, rest = pattern.partition("/")
        if is_pattern(first):
            children = [child.name for child in paths.children(folder) if matches(child.name, first)]
        else:
            children = [first] if paths.is_taken(folder / first) else []
        for child in children:
            found += [f"{child}/{name}" for name in find(folder / child, [rest])] if rest else [child]
    return sorted(set(found))


@dataclasses.dataclass
class Entries:
    """What a ledger says. Every name is relative to its folder.

    Attributes:
        command: The command whose result the folder holds.
        files: The files that it wrote.
        patterns: Patterns for files that a library or a worker was writing, and that are not listed one by one yet.
        folders: The sub-folders that it wrote in, where a kill may have left a half-written file.
    """

    command: str
    files: set[str] = dataclasses.field(default_factory=set)
    patterns: set[str] = dataclasses.field(default_factory=set)
    folders: set[str] = dataclasses.field(default_factory=set)

    def lists(self, name: str) -> bool:
        return name in self.files or any(matches(name, pattern) for pattern in self.patterns)

    def names(self, folder: Path) -> set[str]:
        """The listed files, with the patterns resolved against what is in `folder` now."""
        return self.files.union(find(folder, self.patterns))


def read(folder: Path) -> Entries | None:
    """The ledger of `folder`, or None if it has none."""
    stored = ledger_file.read(folder)
    if stored is None:
        return None
    command, version = stored
    return Entries(command, *(version.names(group) for group in GROUPS))


def unlink(file: Path) -> None:
    """Deletes a listed file. If that is the ledger of an inner run, the versions of its list go too."""
    if file.name == FILE_NAME:
        for version in ledger_file.version_files(file.parent):
            version.unlink(missing_ok=True)
    file.unlink(missing_ok=True)


@dataclasses.dataclass
class OpenLedger:
    """The ledger of a folder that this process is writing in.

    Attributes:
        folder: The output folder.
        inputs: The resolved paths of the files that the command reads. They are never replaced or removed.
        modes: The permissions of the files that --overwrite removed, by name, for the files that take their place.
    """

    folder: Path
    inputs: frozenset[Path]
    modes: dict[str, int] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self._writer = ledger_file.Writer(self.folder)

    def name_of(self, path: Path) -> str:
        name = paths.relative_name(path, self.folder)
        assert name is not None
        return name

    def entries(self) -> Entries:
        return read(self.folder) or Entries("")

    def change(self, action: Action, group: str, names: Iterable[str]) -> None:
        self._writer.change([(action, group, name) for name in names])

    def rewrite(self, old: Entries | None, new: Entries) -> None:
        """Makes the ledger that was read as `old` say `new`. What other jobs have added since then stays."""
        record("add", "files", self.folder, [FILE_NAME, *new.files])  # for a command around this one
        changes: list[ledger_file.Change] = []
        for group in GROUPS:
            before, after = getattr(old or Entries(""), group), getattr(new, group)
            changes += [("drop", group, name) for name in before - after]
            changes += [("add", group, name) for name in after - before]
        self._writer.begin(new.command, changes)


_open_ledgers: contextvars.ContextVar[tuple[OpenLedger, ...]] = contextvars.ContextVar("open_ledgers", default=())


@contextlib.contextmanager
def recording(ledger: OpenLedger) -> Iterator[None]:
    """Within the block, whatever `files` writes or removes under the ledger's folder is recorded in it."""
    token = _open_ledgers.set((*_open_ledgers.get(), ledger))
    try:
        yield
    finally:
        _open_ledgers.reset(token)


def around(path: Path) -> list[OpenLedger]:
    """The open ledgers whose folders hold `path`, innermost first. There are several when one command runs another."""
    return [each for each in reversed(_open_ledgers.get()) if paths.relative_name(path, each.folder) is not None]


def is_recorded(path: Path) -> bool:
    return any(each.entries().lists(each.name_of(path)) for each in around(path))


def name_taken(path: Path) -> UserError:
    return UserError(
        f"{path}: this name is needed, but what bears it was not written by this command, so it is not replaced. "
        "Move it away, or choose another --output."
    )


def input_at_risk(path: Path) -> UserError:
    return UserError(f"{path}: --output would overwrite the input that is there. Choose another folder.")


def check_replaceable(path: Path) -> None:
    """Refuses to write at `path`, in a folder that is being recorded, if a user's file or an input is there."""
    ledgers = around(path)
    if not ledgers or not paths.is_taken(path):
        return
    if any(path.resolve() in each.inputs for each in ledgers):
        raise input_at_risk(path)
    if path.is_dir() or not is_recorded(path):
        raise name_taken(path)


def record(action: Action, group: str, folder: Path, names: Sequence[str]) -> None:
    """Adds or drops files or patterns, which are relative to `folder`, in every open ledger around it."""
    for each in around(folder):
        each.change(action, group, [each.name_of(folder / name) for name in names])


def note_folders(top: Path, folders: Sequence[Path]) -> None:
    """Records, in every open ledger around `top`, that half-written files may be left in these folders."""
    for each in around(top):
        each.change("add", "folders", {each.name_of(folder) for folder in folders} - {""})


def former_mode(path: Path) -> int | None:
    """The permissions of the file that --overwrite removed from `path`."""
    for each in around(path):
        if each.name_of(path) in each.modes:
            return each.modes[each.name_of(path)]
    return None
