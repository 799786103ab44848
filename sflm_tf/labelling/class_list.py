"""Reads `--classes`: names, a file with a name on each line, or a table with `label` and `description`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio.paths import locate
from bert_zoo.inputs import label_checks, label_parsing
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import column_names, table
from bert_zoo.tables.rows import is_blank
from sflm_tf import label_names
from sflm_tf.labelling import known_header

_NAME_COLUMNS = (*column_names.CERTAIN_LABELS, *column_names.LIKELY_LABELS, "name")
_DESCRIPTION = "description"


class ClassList(NamedTuple):
    labels: tuple[str, ...]
    descriptions: tuple[str, ...]  # what a model reads for each: its name in words, and any description


class _Entry(NamedTuple):
    label: str
    description: str
    place: str  # for messages


def path_in(classes: Sequence[str]) -> str | None:
    """The file that the flag's items name, if they do. A single class would be no use, and a path may hold commas."""
    joined = ",".join(classes)
    return joined if len(classes) == 1 or (table.ending(joined) in ("txt", "xlsx", *table.DELIMITED_ENDINGS)) else None


def read(classes: Sequence[str], settings: FileSettings) -> ClassList:
    """The classes in the order given. Of the `settings`, only the encoding and `literal_labels` apply to them."""
    path = path_in(classes)
    if path and not locate(path).is_file():
        raise UserError(f"--classes: {path} is no file. Name a file, or two or more classes with commas between.")
    entries = list(_in_file(path, settings.encoding)) if path else [_Entry(name, "", "--classes") for name in classes]
    source, seen = path or "--classes", set()
    for label, _, place in entries:
        if not label:
            raise UserError(f"{place}: a class has no name.")
        if label in seen:
            raise UserError(f"{place}: the class '{shorten(label)}' comes twice.")
        seen.add(label)
    if len(entries) < 2:
        raise UserError(f"{source}: two or more classes are needed, each on a line of its own.")
    labels = tuple(entry.label for entry in entries)
    label_parsing.check_class_count(len(labels), source)
    if not settings.literal_labels:
        label_checks.check_names(labels, source, settings)
    return ClassList(labels, tuple(map(_described, label_names.as_words(labels), entries)))


def _described(name: str, entry: _Entry) -> str:
    if not entry.description:
        return name
    return entry.description if label_names.is_code(name) else f"{name}: {entry.description}"


def _in_file(path: str, encoding: str | None) -> Iterator[_Entry]:
    """With no header, the first column holds the names, and any second one the descriptions."""
    opened = table.open_table(path, encoding, None, need_columns=False)
    first_row = next((row.cells for row in opened.rows() if not is_blank(row.cells)), [])
    first_names = [column_names.plain(name) for name in opened.keys or first_row]

    def is_header(names: list[str]) -> bool:
        """Further down, or in plain text, a lone word such as "topic" is a class."""
        if names == first_names and opened.format == "lines":
            return names == ["label"]
        return (names == first_names or len(names) > 1) and any(name in _NAME_COLUMNS for name in names)

    if keyed := known_header.below(opened, is_header):
        keys = keyed.keys or []
        name_column = next(keys.index(name) for name in _NAME_COLUMNS if name in keys)
        description_column = keys.index(_DESCRIPTION) if _DESCRIPTION in keys else len(keys)
    elif opened.keys or len(first_names) > 2 or _DESCRIPTION in first_names:
        raise UserError(f"{path}: cannot tell which column holds the classes. Name it 'label'.")
    else:
        name_column, description_column = 0, 1
    flags = FileSettings(text_column=str(name_column), header=None if keyed else False)
    file = ExampleFile(keyed or opened, flags, labelled=False, texts=1, is_corpus=True)
    for example, cells in file.with_cells():
        description = cells[description_column] if description_column < len(cells) else None
        if not is_blank(cells):
            yield _Entry(example.texts[0].strip(), str(description or "").strip(), file.table.place(example.line))
