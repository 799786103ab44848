"""Reads a folder in which each text file is an example, and each subfolder is a class."""

import re
from pathlib import Path

from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.fileio.text_file import MAX_LINE_CHARACTERS, TextFile, warn_of_legacy_encoding
from bert_zoo.tables.rows import Row, Table

_SPLITS = {"train", "test", "dev", "val", "valid", "validation"}
_UNLABELLED = {"unsup", "unlabeled", "unlabelled"}  # the IMDb download has `unsup` beside `pos` and `neg`
_NOTES = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
_TABLE_ENDINGS = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".arrow", ".xlsx")


def open_folder(folder: Path, name: str, encoding: str | None, need_labels: bool) -> Table:
    """A table with the columns `file`, `text` and `label`, in the order of the files' names. It is held in memory.

    A folder with no subfolders has no `label`, and serves where no labels are needed.
    """
    children = _visible_children(folder)
    classes = [child for child in children if child.is_dir()]
    if need_labels:
        classes = _labelled_folders(classes, name)
    elif classes and _means_its_own_files(children, name):
        log.info("%s: only its own files are read, and not those in %s.", name, some((c.name for c in classes), 3))
        children, classes = _own_texts(children), []
    if classes:
        loose_files = [child.name for child in children if not child.is_dir()]
        if loose_files:
            log.info("%s: only the files in its subfolders are read, and not %s.", name, some(loose_files, 3))
        files = [(path, subfolder.name) for subfolder in classes for path in _visible_children(subfolder)]
    else:
        files = [(path, "") for path in children]
    if not files:
        raise UserError(f"{name}: the folder holds no text files.")

    keys = ["file", "text", "label"] if classes else ["file", "text"]
    rows = []
    encodings_seen = set()
    for number, (path, label) in enumerate(files, 1):
        _check_is_one_example(path, name)
        file = TextFile(path, encoding, warn=False)
        if file.legacy_sample and file.encoding not in encodings_seen:  # one warning, not one for every file
            encodings_seen.add(file.encoding)
            warn_of_legacy_encoding(str(path), file.encoding, file.legacy_sample)
        cells = [f"{label}/{path.name}", _text(file), label] if classes else [path.name, _text(file)]
        rows.append(Row(number, cells))
    return Table(name, "folder", lambda: (Row(line, list(cells)) for line, cells in rows), keys=keys)


def _visible_children(folder: Path) -> list[Path]:
    """All but hidden files, and what macOS and Windows leave behind."""
    children = sorted(folder.iterdir())
    clutter = ("__MACOSX", "Thumbs.db", "desktop.ini")
    return [child for child in children if not child.name.startswith(".") and child.name not in clutter]


def _own_texts(children: list[Path]) -> list[Path]:
    return [child for child in children if not child.is_dir() and not _NOTES.match(child.name)]


def _means_its_own_files(children: list[Path], name: str) -> bool:
    """Whether the texts to answer are the folder's own files, and not those of its subfolders."""
    own = _own_texts(children)
    subfolders = [child for child in children if child.is_dir()]
    if own and len(own) <= sum(len(_visible_children(subfolder)) for subfolder in subfolders):
        raise UserError(
            f"{name}: cannot tell whether the texts are its own files ({some((path.name for path in own), 3)}) or "
            f"those of its subfolders ({some((path.name for path in subfolders), 3)}). Move either elsewhere."
        )
    return bool(own)


def _labelled_folders(subfolders: list[Path], name: str) -> list[Path]:
    if not subfolders:
        raise UserError(f"{name}: this folder has no subfolder for each class. Name a file, or make such subfolders.")
    names = [subfolder.name for subfolder in subfolders]
    if len(names) > 1 and {each.lower() for each in names} <= _SPLITS | _UNLABELLED:
        raise UserError(f"{name}: its subfolders ({some(names)}) are splits, not classes. Name one of them.")
    classes = []
    for subfolder in subfolders:
        if subfolder.name.lower() in _UNLABELLED:
            log.info("%s is left out, as its texts have no labels. To make it a class, rename it.", subfolder)
        else:
            classes.append(subfolder)
    return classes


def _check_is_one_example(path: Path, name: str) -> None:
    if path.is_dir():
        raise UserError(f"{name}: {path} is a folder inside a class. Name the folder just above the classes.")
    if path.name.lower().endswith(_TABLE_ENDINGS):
        raise UserError(f"{name}: each file of a folder is one text, but {path.name} is a table. Name one file.")


def _text(file: TextFile) -> str:
    text = ""
    for block in file.blocks(keep_line_ends=True):
        text += block
        if len(text) > MAX_LINE_CHARACTERS:
            raise UserError(f"{file.path}: over {MAX_LINE_CHARACTERS:,} characters, too many for one text. Split it.")
    return re.sub(r"\r(?!\n)", "\n", text.rstrip("\r\n"))
