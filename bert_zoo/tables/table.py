"""Works out the format of whatever a user names as a table, and opens it."""

import dataclasses
import functools
import re
from pathlib import Path

from bert_zoo.errors import UserError
from bert_zoo.fileio.compression import binary_format
from bert_zoo.fileio.files import existing_file
from bert_zoo.fileio.memory_table import MemoryTable, TableSource
from bert_zoo.fileio.paths import locate
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.tables import class_folders, delimited, excel, hub_datasets, json_rows, line_formats, typed_tables
from bert_zoo.tables.rows import Table, take_sample

JSON_ENDINGS = ("json", "jsonl", "ndjson")
TSV_ENDINGS = ("tsv", "tab")
DELIMITED_ENDINGS = ("csv", *TSV_ENDINGS)


def source_paths(source: TableSource | None) -> list[Path]:
    """The file or folder that `source` names, which must exist. Rows in memory have none."""
    if source is None or isinstance(source, MemoryTable):
        return []
    path = locate(source)
    return [path if path.is_dir() else existing_file(source)]


def plain_name(path: str | Path) -> str:
    """The path without the ending that compression added."""
    return re.sub(r"(?i)\.(gz|bz2|xz)$", "", str(path))


def ending(path: str | Path) -> str:
    """The ending that tells the format, in lower case: "csv" for "Train.CSV.gz"."""
    return Path(plain_name(path)).suffix.lower().removeprefix(".")


def open_table(
    source: TableSource,
    encoding: str | None,
    delimiter: str | None,
    need_columns: bool,
    scan_all_keys: bool = True,
    sheet: str | None = None,
) -> Table:
    """Opens a file, a folder or rows in memory.

    Args:
        source: What the user gave.
        encoding: The value of `--encoding`.
        delimiter: The value of `--delimiter`. If given, a text file is delimited whatever it looks like.
        need_columns: Whether there must be several columns, which rules out plain text.
        scan_all_keys: Whether to read a JSON file to its end, to find keys that only later objects have.
        sheet: The value of `--sheet`. Only a workbook heeds it.
    """
    if isinstance(source, MemoryTable):
        return typed_tables.open_memory(source)
    (path,) = source_paths(source)
    if path.is_dir() and hub_datasets.is_saved(path):
        parts, class_names = hub_datasets.saved_parts(path, source)
        opened = typed_tables.open_columnar([existing_file(part) for part in parts], source, "arrow")
        return dataclasses.replace(opened, class_names={**opened.class_names, **class_names})
    if path.is_dir():
        return class_folders.open_folder(path, source, encoding, need_columns)
    match binary_format(path):
        case "Parquet":
            return typed_tables.open_columnar([path], source, "parquet")
        case "Arrow":
            return typed_tables.open_columnar([path], source, "arrow")
        case "zip or Excel":
            return excel.open_excel(path, source, sheet)
    if ending(source) == "spacy":
        raise UserError(f"{source}: spaCy's binary DocBin is not read. Write each `doc.to_json()` as a line of JSON.")

    file = TextFile(source, encoding)
    if not file.start.strip() and not any(map(str.strip, file.lines())):
        raise UserError(f"{source}: the file is empty.")
    if delimiter is not None:
        return _open_as_asked(file, source, delimiter)
    if ending(source) in JSON_ENDINGS or json_rows.looks_like_json(file):
        return json_rows.open_json(file, source, scan_all_keys)
    return _open_by_first_lines(file, source, need_columns)


def open_unquoted(path: str) -> Table:
    """A TSV file that is known to have no quoting, as GLUE's."""
    rows = functools.partial(delimited.split_rows, TextFile(path), "\t")
    return Table(path, "delimited", rows, delimiter="\t")


def _open_as_asked(file: TextFile, name: str, delimiter: str) -> Table:
    if delimiter == "none":  # a table of one column, which unlike plain text may have a header
        return Table(name, "delimited", functools.partial(line_formats.whole_lines, file), encoding=file.encoding)
    if delimiter in ("tab", "\\t"):
        delimiter = "\t"
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise UserError(f"--delimiter: expected one character, 'tab' or 'none', got {delimiter!r}.")
    return delimited.open_delimited(file, name, delimiter)


def _open_by_first_lines(file: TextFile, name: str, need_columns: bool) -> Table:
    sample = take_sample(filter(str.strip, file.lines()), len)
    if hint := delimited.EXCEL_HINT.fullmatch(sample[0]):
        return delimited.open_delimited(file, name, hint[1])
    if line_formats.is_fasttext(sample):
        rows = functools.partial(line_formats.fasttext_rows, file)
        return Table(name, "fasttext", rows, keys=line_formats.FASTTEXT_KEYS, encoding=file.encoding)
    if need_columns and line_formats.is_tagging_data(file):
        raise UserError(
            f"{name}: this is tagging data, with a word and its tag on each line, but a label for each whole text is "
            "needed. To find entities, use `finetune --tagging`. If each line really is one example, name the "
            "delimiter, as in --delimiter=tab."
        )

    if ending(name) in DELIMITED_ENDINGS or need_columns:
        usual = "\t" if ending(name) in TSV_ENDINGS else ","
        delimiter = delimited.guess_delimiter(sample, usual, need_columns)
        in_doubt = not need_columns and delimited.may_be_punctuation(sample, delimiter)
        return delimited.open_delimited(file, name, delimiter, in_doubt)
    if len(sample) > 1 and all("\t" in line.strip() for line in sample):
        return delimited.open_delimited(file, name, "\t")
    return Table(name, "lines", functools.partial(line_formats.whole_lines, file), encoding=file.encoding)
