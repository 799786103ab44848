"""Stores a ledger so that jobs on several machines can change it at once, with no lock and no append.

A bucket has no locks, and an append there rewrites the whole file, so one job's entries would overwrite another's. Here
no list is ever changed. A job merges the versions of the list that it finds, writes the result under a new name, and
only then deletes those that it merged. So there is usually one version, and more only after a race or a kill.
"""

import dataclasses
import functools
import json
import re
import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

from bert_zoo.errors import UserError
from bert_zoo.fileio import paths, scratch

FORMAT_VERSION = 2
FILE_NAME = ".bert_zoo_files.jsonl"  # gives the format and the command. In format 1 it holds the list too
GROUPS = ("files", "patterns", "folders")

Action = Literal["add", "drop"]
Change = tuple[Action, str, str]  # with a group and a name

_VERSION_NAME = re.compile(r"\.bert_zoo_files\.[0-9a-f]{16}\.json")
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class Entry(NamedTuple):
    """A name on the list, with the job that added it and the number of that job's change."""

    group: str
    name: str
    job: str
    number: int


@dataclasses.dataclass(frozen=True)
class Version:
    """The list as one job knew it. It is what is called an observed-remove set.

    Attributes:
        entries: The names on it.
        seen: For each job, how many of its changes this version has taken in.
    """

    entries: frozenset[Entry] = frozenset()
    seen: dict[str, int] = dataclasses.field(default_factory=dict)

    def names(self, group: str) -> set[str]:
        return {entry.name for entry in self.entries if entry.group == group}

    def has_dropped(self, entry: Entry) -> bool:
        """An entry that is not here has been dropped if its addition was seen. Otherwise it is news."""
        return entry not in self.entries and entry.number <= self.seen.get(entry.job, 0)

    def merged(self, other: "Version") -> "Version":
        entries = self.entries | other.entries
        kept = frozenset(entry for entry in entries if not self.has_dropped(entry) and not other.has_dropped(entry))
        seen = {job: max(self.seen.get(job, 0), other.seen.get(job, 0)) for job in self.seen | other.seen}
        return Version(kept, seen)

    def changed(self, job: str, changes: Sequence[Change]) -> "Version":
        """The next version, or this one if the changes make no difference."""
        number = self.seen.get(job, 0) + 1
        listed = {(entry.group, entry.name) for entry in self.entries}
        added = {(group, name) for action, group, name in changes if action == "add"} - listed
        dropped = {(group, name) for action, group, name in changes if action == "drop"} & listed
        if not added and not dropped:
            return self
        kept = frozenset(entry for entry in self.entries if (entry.group, entry.name) not in dropped)
        return Version(kept | {Entry(group, name, job, number) for group, name in added}, self.seen | {job: number})


class Writer:
    """One job's changes to the ledger of a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._job = uuid.uuid4().hex[:12]
        self._version = Version()
        self._on_disk: dict[Path, Version] = {}  # a version never changes, so it is read only once
        self._turn = threading.Lock()

    def begin(self, command: str, changes: Sequence[Change]) -> None:
        """Makes the changes, and marks the ledger as that of `command`. One of format 1 is brought up to date."""
        self._on_disk = _read_versions(self._folder, self._on_disk)
        found = _merge([self._version, *self._on_disk.values()])
        header, lines = _read_head(self._folder)
        # A list whose header has been deleted counts no more.
        self._version = found.merged(lines) if header else Version(seen=found.seen)
        self._update(changes)
        new_header = {"format_version": FORMAT_VERSION, "command": command}
        if header != new_header:
            _write(self._folder / FILE_NAME, new_header)

    def change(self, changes: Sequence[Change]) -> None:
        if changes:
            self._update(changes)

    def _update(self, changes: Sequence[Change]) -> None:
        with self._turn:
            found = self._on_disk = _read_versions(self._folder, self._on_disk)
            self._version = _merge([self._version, *found.values()]).changed(self._job, changes)
            if list(found.values()) != [self._version]:
                stored = {"seen": self._version.seen, "entries": sorted(self._version.entries)}
                new_path = self._folder / f".bert_zoo_files.{uuid.uuid4().hex[:16]}.json"
                _write(new_path, stored)
                self._on_disk = {new_path: self._version}
                for path in found:
                    path.unlink(missing_ok=True)


def is_ours(name: str) -> bool:
    """Whether a file of this name is part of a ledger."""
    return name == FILE_NAME or _VERSION_NAME.fullmatch(name) is not None


def version_files(folder: Path) -> list[Path]:
    return [path for path in paths.children(folder) if _VERSION_NAME.fullmatch(path.name)]


def read(folder: Path) -> tuple[str, Version] | None:
    """The command and the list in the ledger of `folder`, or None if it has none."""
    header, lines = _read_head(folder)
    if header is None:
        return None
    versions = _read_versions(folder, {})
    if header["format_version"] > 1 and not versions:  # the folder was copied without them
        return None
    return header["command"], _merge([lines, *versions.values()])


def _merge(versions: Iterable[Version]) -> Version:
    return functools.reduce(Version.merged, versions)


def _write(path: Path, value: Any) -> None:
    with scratch.folder_for(path) as folder:
        (folder / path.name).write_bytes(json.dumps(value).encode() + b"\n")
        scratch.ready_to_rename(folder / path.name, path).replace(path)


def _read_versions(folder: Path, known: Mapping[Path, Version]) -> dict[Path, Version]:
    listed = version_files(folder)
    while True:
        try:
            return {path: known.get(path) or _read_version(path) for path in listed}
        except FileNotFoundError:  # another job has merged it into a newer one, if the listing has changed
            listed_before, listed = listed, version_files(folder)
            if listed == listed_before:
                raise


def _read_version(path: Path) -> Version:
    contents = path.read_bytes()
    try:
        stored = json.loads(contents)
        entries = (_checked(*entry) for entry in stored["entries"])
        return Version(frozenset(entries), {job: int(number) for job, number in stored["seen"].items()})
    except _DAMAGE:
        raise _damaged(path) from None


def _read_head(folder: Path) -> tuple[dict[str, Any] | None, Version]:
    """The first line of `FILE_NAME`, if there is one, and the list that follows it in format 1."""
    path = folder / FILE_NAME
    first_line, *lines = (path.read_bytes() if path.is_file() else b"").split(b"\n")
    if not first_line:
        return None, Version()
    try:
        header = json.loads(first_line)
        if header["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path}: it was written by a newer release. Upgrade bert-zoo.")
        return header | {"command": str(header["command"])}, _replay(lines)
    except UserError:
        raise
    except _DAMAGE:
        raise _damaged(path) from None


def _replay(lines: Iterable[bytes]) -> Version:
    """Format 1 is a log of changes. They count as those of one job, whose name is empty."""
    entries, seen = {}, {}
    for number, line in enumerate(lines, 1):
        try:
            change = json.loads(line)
        except json.JSONDecodeError:  # cut short by a kill, so what it announced never happened
            continue
        if "format_version" in change:  # two jobs began the ledger at once
            continue
        seen[""] = number
        for name in change["names"]:
            entry = _checked(change["group"], name, "", number)
            entries[entry.group, entry.name] = {"add": entry, "drop": None}[change["action"]]
    return Version(frozenset(entry for entry in entries.values() if entry), seen)


def _checked(group: Any, name: Any, job: Any, number: Any) -> Entry:
    if group not in GROUPS or name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise ValueError("the group is unknown, or the name leads out of the folder")
    return Entry(group, name, str(job), int(number))


def _damaged(path: Path) -> UserError:
    return UserError(f"{path}: this list of written files is damaged. Delete it, or choose another folder.")
