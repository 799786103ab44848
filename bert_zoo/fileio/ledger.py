"""The list of the files that a command has written into its output folder.

Only files on that list are ever replaced or removed. A name is added just before its file appears, and dropped just
after the file is gone, so the list is right wherever a kill lands. It is a log of JSON lines that is only appended to,
which lets several processes share a folder without a lock.
"""

import contextlib
import contextvars
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from bert_zoo.errors import UserError
from bert_zoo.fileio import paths

FORMAT_VERSION = 1
FILE_NAME = ".bert_zoo_files.jsonl"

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

    def as_text(self) -> str:
        header = {"format_version": FORMAT_VERSION, "command": self.command}
        groups = {"files": self.files, "patterns": self.patterns, "folders": self.folders}
        return json.dumps(header) + "".join(_line("add", group, names) for group, names in groups.items() if names)


def _line(action: str, group: str, names: Iterable[str]) -> str:
    # The line break comes first, so that a line which a kill cut short cannot swallow the next one.
    return "\n" + json.dumps({"action": action, "group": group, "names": sorted(names)})


def read(folder: Path) -> Entries | None:
    """The ledger of `folder`, or None if it has none."""
    path = folder / FILE_NAME
    if not path.is_file():
        return None
    first_line, *lines = path.read_bytes().split(b"\n")
    if not first_line:  # it has only just been made
        return None
    try:
        header = json.loads(first_line)
        if header["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path}: it was written by a newer release. Upgrade bert-zoo.")
        entries = Entries(header["command"])
        for line in lines:
            _apply(line, entries)
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(
            f"{path}: this list of written files is damaged. Delete it, or choose another folder."
        ) from None
    return entries


def _apply(line: bytes, entries: Entries) -> None:
    try:
        change = json.loads(line)
    except json.JSONDecodeError:  # cut short by a kill, so what it announced never happened
        return
    if "format_version" in change:  # two jobs began the ledger at once
        return
    if any(name.startswith("/") or ".." in PurePosixPath(name).parts for name in map(str, change["names"])):
        raise ValueError("a name leads out of the folder")
    group = {"files": entries.files, "patterns": entries.patterns, "folders": entries.folders}[change["group"]]
    {"add": group.update, "drop": group.difference_update}[change["action"]](map(str, change["names"]))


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
    _noted_folders: set[str] = dataclasses.field(default_factory=set)

    def name_of(self, path: Path) -> str:
        name = paths.relative_name(path, self.folder)
        assert name is not None
        return name

    def entries(self) -> Entries:
        return read(self.folder) or Entries("")

    def append(self, action: str, group: str, names: list[str]) -> None:
        if names:
            with (self.folder / FILE_NAME).open("ab") as file:
                file.write(_line(action, group, names).encode())

    def note_folder(self, folder: Path) -> None:
        name = self.name_of(folder)
        if name and name not in self._noted_folders:
            self.append("add", "folders", [name])
            self._noted_folders.add(name)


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


def record(action: str, group: str, folder: Path, names: Sequence[str]) -> None:
    """Adds or drops files or patterns, which are relative to `folder`, in every open ledger around it."""
    for each in around(folder):
        each.append(action, group, [each.name_of(folder / name) for name in names])


def former_mode(path: Path) -> int | None:
    """The permissions of the file that --overwrite removed from `path`."""
    for each in around(path):
        if each.name_of(path) in each.modes:
            return each.modes[each.name_of(path)]
    return None
