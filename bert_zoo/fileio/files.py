"""Finding, fingerprinting, atomically writing and removing files.

Inside an output folder that a command holds (see `output_folder`), every write and removal here goes through that
folder's ledger, so a user's files are never replaced or removed.
"""

import contextlib
import errno
import hashlib
import json
import os
import re
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from bert_zoo.errors import UserError
from bert_zoo.fileio import ledger, paths, scratch
from bert_zoo.fileio.memory_table import MemoryTable
from bert_zoo.fileio.paths import is_remote, locate

MAX_NESTING = 100  # levels of lists and mappings in a JSON or YAML file of settings

# A folder that has one of these counts as whole, so they are moved in last.
_MARKS_OF_A_WHOLE_FOLDER = ("saved_model.pb", "zoo.json", "zoo_card.json")
_numbering = threading.Lock()


def existing_file(path: str | Path) -> Path:
    """The path of an ordinary file that the user named, which can be read more than once."""
    file = locate(path)
    if file.is_dir():
        raise UserError(f"{path}: this is a folder, but a file is needed.")
    if not file.exists():
        raise UserError(f"{path}: no such file.")
    if not file.is_file():
        raise UserError(f"{path}: a pipe or device cannot be read twice. Save it to a file first.")
    return file


def no_such_model(source: str) -> UserError:
    could_be_hub_name = source.count("/") <= 1
    hint = f" For a model on the Hugging Face hub, write hf://{source}." if could_be_hub_name else ""
    return UserError(f"{source}: no such model folder.{hint}")


def expand(patterns: str) -> list[Path]:
    """The files named by comma-separated paths, globs or folders, sorted within each pattern.

    A folder stands for its files at any depth, except hidden ones.
    """
    found: list[Path] = []
    for pattern in [patterns] if locate(patterns).exists() else patterns.split(","):
        path = locate(pattern)
        if path.is_dir():
            matches = list(paths.files_under(path, hidden=False))
        else:
            matches = [path] if path.exists() else _glob(path)
        matches = sorted(match for match in matches if match.is_file())
        if not matches:
            raise UserError(f"{pattern}: no file matches.")
        found += matches
    return list(dict.fromkeys(found))


def _glob(pattern: Path) -> list[Path]:
    fixed_part = re.sub(r"[^/]*[*?[].*", "", str(pattern))
    wild_part = str(pattern).removeprefix(fixed_part)
    return list(paths.glob(locate(fixed_part), wild_part)) if wild_part else []


def digest(files: Iterable[Path]) -> str:
    """SHA-256 over the files' contents, in order."""
    total = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def check_readable(files: Iterable[Path]) -> None:
    """Raises the `OSError` of a file that cannot be read to its end. Libraries often report that as damage."""
    digest(files)


def _name_of_rows(value: object) -> str:
    """Settings that are stored may hold a DataFrame in place of a path. Only its name is stored, never its rows."""
    if not isinstance(value, MemoryTable):
        raise TypeError(f"{type(value).__name__} cannot be written as JSON")
    return str(value)


def digest_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_name_of_rows).encode()).hexdigest()


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a hidden local path to write a file or a new folder to, which becomes `target` on success."""
    with _scratch_for(target) as folder:
        yield folder / target.name
        _publish(folder / target.name, target)


@contextlib.contextmanager
def _scratch_for(target: Path) -> Iterator[Path]:
    ledger.note_folders(target.parent, [target.parent])
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch.folder_for(target) as folder:
        yield folder


def names_in(folder: Path) -> list[str]:
    """The relative names of the files in a local folder, in the order in which they should be moved into place."""
    names = [path.relative_to(folder).as_posix() for path in paths.files_under(folder)]
    return sorted(names, key=lambda name: name in _MARKS_OF_A_WHOLE_FOLDER)


def move_in(source: Path, target: Path) -> None:
    """Moves the files of a local folder into `target`, one by one."""
    for name in names_in(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        _publish_file(source / name, target / name)


def _publish(source: Path, target: Path) -> None:
    if not source.is_dir():
        _publish_file(source, target)
    elif is_remote(target):
        _upload_folder(source, target)
    else:
        if paths.children(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
        ledger.record("add", "files", target, names_in(source))
        folders = [path.relative_to(source).as_posix() for path in paths.glob(source, "**") if path.is_dir()]
        ledger.record("add", "folders", target, folders)
        source.replace(target)


def _upload_folder(source: Path, target: Path) -> None:
    """A bucket cannot rename a folder at once. So `target` gets its first file only when all have been uploaded."""
    uploads = {}
    try:
        for name in names_in(source):
            ledger.check_replaceable(target / name)
            uploads[name] = scratch.hidden_name(target)
            scratch.upload(source / name, uploads[name])
        if paths.children(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
        ledger.record("add", "files", target, list(uploads))
        for name, uploaded in uploads.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            uploaded.replace(target / name)
    finally:
        for uploaded in uploads.values():
            uploaded.unlink(missing_ok=True)


def _publish_file(source: Path, target: Path) -> None:
    ledger.check_replaceable(target)
    source = scratch.ready_to_rename(source, target)
    if not is_remote(target):
        mode = target.stat().st_mode if target.is_file() else ledger.former_mode(target)
        if mode is not None:
            source.chmod(stat.S_IMODE(mode))
    ledger.record("add", "files", target.parent, [target.name])
    source.replace(target)


def add_version(folder: Path, write: Callable[[Path], None]) -> Path:
    """Adds the next numbered sub-folder to `folder`. Jobs that do so at once get different numbers.

    Args:
        folder: A folder of versions, as TF Serving reads it.
        write: Fills the empty local folder that it is given.

    Returns:
        The new version's folder.
    """
    scratch.clear_abandoned(folder)
    with _scratch_for(folder / "version") as hidden:
        source = hidden / "version"
        source.mkdir()
        write(source)
        with _numbering:
            while True:
                taken = [int(child.name) for child in paths.children(folder) if re.fullmatch("[0-9]+", child.name)]
                version = folder / str(1 + max(taken, default=0))
                try:
                    _publish(source, version)
                    return version
                except OSError as error:  # a rename fails if another job has just taken the number
                    if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                        raise


@contextlib.contextmanager
def written_by_others(folder: Path, *patterns: str) -> Iterator[None]:
    """Records files that a library or a worker process writes during the block, without going through `staged`.

    Args:
        folder: A folder in the command's output.
        patterns: The files' names, relative to `folder`. `#` stands for a number, and `*` for any part of one name.
            They should be narrow, since after a kill they are all that tells our files from a user's.
    """
    for name in ledger.find(folder, patterns):
        ledger.check_replaceable(folder / name)
    ledger.note_folders(folder, [(folder / pattern).parent for pattern in patterns])
    ledger.record("add", "patterns", folder, patterns)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # as when the disk is full; the patterns then stay on record
            ledger.record("add", "files", folder, ledger.find(folder, patterns))
            ledger.record("drop", "patterns", folder, patterns)


def remove(path: Path) -> None:
    """Removes what the running command, or an earlier run of it, wrote at or under `path`.

    Users' files stay. So does everything outside a folder that the command holds, as no ledger says whose it is.
    """
    ledgers = ledger.around(path)
    written: set[Path] = set()
    folders: set[Path] = set()
    for each in ledgers:
        entries = each.entries()
        written.update(each.folder / name for name in entries.names(each.folder))
        folders.update(each.folder / name for name in entries.folders)
    removed = []
    try:
        for file in sorted(file for file in written if paths.relative_name(file, path) is not None):
            if not file.is_dir() and not any(file.resolve() in each.inputs for each in ledgers):
                ledger.unlink(file)
                removed.append(file)
    finally:
        for each in ledgers:
            each.change("drop", "files", map(each.name_of, removed))
    folders.update(file.parent for file in removed)
    tidy([folder for folder in folders if paths.relative_name(folder, path) is not None], path.parent)


def tidy(folders: Iterable[Path], top: Path) -> None:
    """Clears abandoned scratch from `folders`, and removes them and their parents below `top` if they are empty."""
    for folder in sorted(folders, reverse=True):
        scratch.clear_abandoned(folder)
        while paths.relative_name(folder, top) and not folder.is_symlink() and not paths.children(folder):
            with contextlib.suppress(OSError):  # it is gone already, or another process has just written in it
                folder.rmdir()
            folder = folder.parent


def write_text(path: Path, text: str) -> None:
    with staged(path) as temporary:
        temporary.write_bytes(text.encode())


def write_json(path: Path, value: Any, compact: bool = False) -> None:
    """`compact` puts each list of numbers on one line."""
    text = json.dumps(value, indent=2, ensure_ascii=False, default=_name_of_rows)
    if compact:
        text = re.sub(r"\[\n([-+\d.e,\s]+)\]", lambda numbers: f"[{' '.join(numbers[1].split())}]", text)
    write_text(path, text + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """The object in a JSON file of settings or results."""
    contents = existing_file(path).read_bytes()
    try:
        value = json.loads(contents)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: not valid JSON: {error}.") from None
    except ValueError:  # Python refuses whole numbers of thousands of digits
        raise UserError(f"{path}: it holds a number that is too long.") from None
    except RecursionError:
        raise too_deep(path) from None
    if not isinstance(value, dict):
        raise UserError(f"{path}: expected a JSON object.")
    if nesting_depth(value) > MAX_NESTING:
        raise too_deep(path)
    return value


def too_deep(path: Path) -> UserError:
    return UserError(f"{path}: its values are nested more than {MAX_NESTING} levels deep, which is the limit.")


def nesting_depth(value: Any) -> int:
    """How deeply lists and dicts are nested in `value`."""
    depth, containers = 0, [value] if isinstance(value, dict | list) else []
    while containers:
        depth += 1
        contents = (each.values() if isinstance(each, dict) else each for each in containers)
        containers = [item for items in contents for item in items if isinstance(item, dict | list)]
    return depth


@contextlib.contextmanager
def versioned_json(path: Path, newest: int) -> Iterator[dict[str, Any]]:
    """Yields one of our stored JSON files; a missing or mistyped key in the block is reported as damage."""
    value = read_json(path)
    version = value.get("format_version")
    if not isinstance(version, int):
        raise UserError(f"{path}: it has no format_version, so it is damaged or was not written by bert-zoo.")
    if version > newest:
        raise UserError(
            f"{path}: format version {version} is newer than this release reads ({newest}). Upgrade bert-zoo."
        )
    try:
        yield value
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path}: the file is damaged ({type(error).__name__}: {error}).") from None
