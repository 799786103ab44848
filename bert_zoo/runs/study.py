"""Runs the cells of a study: `benchmark`, `compare` or `sflm experiment`.

Each finished cell has a file of its own. So processes can share a folder, and machines can pool their files.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bert_zoo.console import log
from bert_zoo.fileio import files, ledger, scratch

FORMAT_VERSION = 1
MODELS = "models"

Result = dict[str, Any]  # what the file of a cell holds


class Cell(NamedTuple):
    """What one score of a study is of.

    Attributes:
        name: Names its file, and the folder of its models.
        title: Describes it in the log.
        run: Takes that folder, trains and scores there, and returns the result. It resumes if it was stopped.
    """

    name: str
    title: str
    run: Callable[[Path], Result]


def safe_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)


def result_file(cell_name: str) -> str:
    """Relative to the study's folder."""
    return f"runs/{cell_name}.json"


def run(folder: Path, cells: Sequence[Cell], keep_models: bool, finished: Collection[str] = ()) -> Iterator[None]:
    """Runs each cell that is neither finished nor being run by another process, and yields after it.

    Args:
        folder: The study's folder, which the caller holds.
        cells: The cells, in order.
        keep_models: Whether a cell's models stay once it has its result.
        finished: The names of cells whose results the caller has, whether or not they have a file.
    """
    for number, cell in enumerate(cells, 1):
        file, models = folder / result_file(cell.name), folder / MODELS / cell.name
        if cell.name in finished or file.is_file():
            continue
        with scratch.turn(folder / cell.name) as is_ours:
            if not is_ours:
                log.info("Run %d of %d is taken by another process.", number, len(cells))
            elif not file.is_file():  # that process may just have finished
                log.info("Run %d of %d: %s.", number, len(cells), cell.title)
                write(file, cell.run(models))
                if not keep_models:
                    files.remove(models)
        yield


def write(path: Path, values: Mapping[str, Any]) -> None:
    files.write_json(path, {"format_version": FORMAT_VERSION, **values}, compact=True)


def read_results(folder: Path, keys: Sequence[str], pattern: str = "runs/*.json") -> dict[str, Result]:
    """Every file that `write` made and that matches `pattern`, those copied in from other machines included.

    Args:
        folder: The study's folder.
        keys: Those that each file must have, beginning with its first.
        pattern: As for `ledger.find`.

    Returns:
        Each file's values, by its stem.
    """
    written_here = ledger.read(folder)
    results = {}
    for name in ledger.find(folder, [pattern]):
        is_listed = written_here is not None and written_here.lists(name)
        if is_listed or _looks_like_ours(folder / name, keys[0]):
            with files.versioned_json(folder / name, FORMAT_VERSION) as values:
                del values["format_version"]
                results[Path(name).stem] = {key: values[key] for key in keys} | values  # a missing key is damage
    return results


def _looks_like_ours(path: Path, first_key: str) -> bool:
    """It need not parse, so that a copy which was cut short is reported and not passed over."""
    if path.name.startswith(".") or not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(rb'\s*\{\s*"format_version":\s*\d+,\s*"%b":' % first_key.encode(), file.read(200)) is not None
