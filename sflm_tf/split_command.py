"""`split`: draws a few-shot split from labelled rows, and writes it as train, dev and unlabeled files."""

import csv
import dataclasses
import io
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs import duplicates, label_spellings, labelled, tasks
from bert_zoo.inputs.examples import Example, ExampleFile
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.runs import output_folder, record
from bert_zoo.settings.resumable import Default
from bert_zoo.tables import table
from bert_zoo.tables.column_names import TEXT_NAMES
from bert_zoo.tables.rows import Row, is_blank
from sflm_tf import splits
from sflm_tf.settings import DEFAULT_MU, SplitSettings

# In these formats a row is some lines of text, which can be copied. Rows of any other are written as JSON Lines.
_LINE_FORMATS = ("delimited", "json_lines", "fasttext")


def run(settings: SplitSettings) -> Path:
    settings = record.resume(settings, "split")
    task = tasks.chosen(settings, "input")
    file, data = _read(settings, task)
    score_range = task.score_range if task else ()
    if settings.mu is None:
        settings = settings.with_defaults(mu=Default(_default_mu(data, score_range, settings.shots)))
    keys_of = duplicates.by_words if settings.skips_duplicates and not task else None
    split = splits.draw(data, score_range, settings.shots, settings.mu or 0, settings.seed, keys_of=keys_of)

    texts = _train_and_dev_files(file, split, task, settings.encoding)
    if split.pool:
        texts[splits.UNLABELED] = _without_labels(file, split.pool)
    test_files = _test_files(task, str(settings.data_dir)) if task else {}

    inputs = [file.path if task else settings.input, *test_files.values()]
    output = output_folder.claim(settings, "split", {"rows_sha256": data.fingerprint()}, inputs)
    if output.resuming:
        _refuse_edited(output.path, texts)
    with output.held():
        output.start([*texts, *test_files])
        for name, text in texts.items():
            files.write_text(output.path / name, text)
        for name, source in test_files.items():
            with files.staged(output.path / name) as temporary:
                temporary.write_bytes(source.read_bytes())
    log.info(
        "Drew %d rows to train on, %d for dev and %d unlabeled.", len(split.train), len(split.dev), len(split.pool)
    )
    return output.path


def _read(settings: SplitSettings, task: tasks.Task | None) -> tuple[ExampleFile, Labelled]:
    if task is None:
        assert settings.input is not None
        file = _with_a_place_for_each_row(ExampleFile(settings.input, settings, labelled=True))
        return file, labelled.from_file(file, settings)
    if not settings.data_dir:
        raise UserError(f"--task={settings.task} needs --data_dir here, since a split copies lines of its files.")
    file = _with_a_place_for_each_row(task.open(str(task.path(settings.data_dir, "train"))))
    return file, Labelled(file.path, label_spellings.respell(task.examples(file), task.labels), task.labels)


def _with_a_place_for_each_row(file: ExampleFile) -> ExampleFile:
    """Rows are found again by their lines, but those of a JSON array may share one. They get their numbers instead."""
    source = file.table
    if source.format != "json_array":
        return file

    def numbered_rows() -> Iterator[Row]:
        return (Row(number, row.cells) for number, row in enumerate(source.rows(), 1))

    file.table = dataclasses.replace(source, format="memory", rows=numbered_rows)
    return file


def _default_mu(data: Labelled, score_range: Sequence[float], shots: int) -> int:
    """The paper's 4, or as much of it as the smallest class allows beside its train and dev rows."""
    sizes = splits.class_sizes(data, score_range)
    smallest = min(sizes, key=lambda name: sizes[name])
    allowed = sizes[smallest] // shots - 2
    if allowed >= DEFAULT_MU:
        return DEFAULT_MU
    if allowed < 1:
        return 1  # drawing the split then refuses the class, and says what it lacks
    log.warning(
        "The class '%s' has only %d rows, so --mu is %d and not %d. For a larger --mu, lower --shots.",
        smallest,
        sizes[smallest],
        allowed,
        DEFAULT_MU,
    )
    return allowed


def _train_and_dev_files(
    file: ExampleFile, split: splits.Split, task: tasks.Task | None, encoding: str | None
) -> dict[str, str]:
    """The text of each of the two, by its name. They keep all the columns of their source."""
    if file.table.format in _LINE_FORMATS:
        ending = Path(table.plain_name(file.path)).suffix
        names = {"train": f"train{ending}", "dev": f"dev{ending}"} | (task.files if task else {})
        header, text_of_row = _source_lines(file, encoding)
    else:
        names = {"train": "train.jsonl", "dev": "dev.jsonl"}
        header, text_of_row = "", _json_lines(file, [*split.train, *split.dev])
    return {
        names["train"]: header + "".join(text_of_row[example.line] for example in split.train),
        names["dev"]: header + "".join(text_of_row[example.line] for example in split.dev),
    }


def _source_lines(file: ExampleFile, encoding: str | None) -> tuple[str, dict[int, str]]:
    """What stands above the first row, and each row's own text by the line that it starts on."""
    lines = [line.removesuffix("\n") + "\n" for line in TextFile(file.path, encoding).lines()]
    rows = list(file.table.rows())
    row_starts = [line for line, _ in rows]
    text_of_row = {}
    for start, next_start in itertools.pairwise([*row_starts, len(lines) + 1]):
        text_of_row[start] = "".join(lines[start - 1 : next_start - 1]).rstrip("\n") + "\n"
    first_row = next(line for line, cells in rows if line >= file.columns.first_line and not is_blank(cells))
    return "".join(lines[: first_row - 1]), text_of_row


def _json_lines(file: ExampleFile, wanted: Sequence[Example]) -> dict[int, str]:
    """Each wanted row as a line of JSON, by its place in the source."""
    wanted_places = {example.line for example in wanted}
    return {
        example.line: json.dumps(record, ensure_ascii=False) + "\n"
        for example, record in zip(file, file.records(), strict=True)
        if example.line in wanted_places
    }


def _without_labels(file: ExampleFile, pool: Sequence[Example]) -> str:
    """The pool's texts as CSV. They are shuffled, since in class order they would give their labels away."""
    text_count = len(pool[0].texts)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(file.names[:text_count] or TEXT_NAMES[:text_count])
    writer.writerows(pool[row].texts for row in np.random.RandomState(0).permutation(len(pool)))
    return text.getvalue()


def _test_files(task: tasks.Task, data_dir: str) -> dict[str, Path]:
    """The files that a task is scored on, by the names of their copies. As in LM-BFF, a dev file becomes the test."""
    found = {}
    for split in (task.report, *task.also_report):
        name = task.files.get(split)
        if name and (locate(data_dir) / name).is_file():
            found[name.replace("dev", "test")] = locate(data_dir) / name
    return found


def _refuse_edited(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        if (folder / name).is_file() and (folder / name).read_bytes() != text.encode():
            raise UserError(f"{folder / name}: it has been edited. Choose another --output, or pass --overwrite.")
