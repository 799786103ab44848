"""The files of a comparison. Each encoder and each run has its own, so machines pool their shares by copying them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bert_zoo.fileio import files, ledger

FORMAT_VERSION = 1
RESULTS = "results.json"
REPORT = "report.html"
STAGES = ("pretrained", "finetuned")  # the model folders of one run

Record = dict[str, Any]  # what the file of an encoder or of a run holds


def encoder_file(encoder: str) -> str:
    """Where an encoder's costs, steps and starting point are stored, relative to the comparison's folder."""
    return f"encoders/{_safe(encoder)}.json"


def run_file(encoder: str, seed: int) -> str:
    """Where a finished run's scores are stored."""
    return f"runs/{_safe(f'{encoder}-{seed}')}.json"


def models_folder(encoder: str, seed: int) -> str:
    """Where a run trains its models."""
    return f"models/{_safe(f'{encoder}-{seed}')}"


def search_folder(encoder: str, rate_factor: float) -> str:
    """Where a short run of the search for rates trains its models."""
    return f"models/{_safe(f'{encoder}-times-{rate_factor}')}"


def write(path: Path, values: Mapping[str, Any]) -> None:
    files.write_json(path, {"format_version": FORMAT_VERSION, **values}, compact=True)


def read_encoders(folder: Path) -> dict[str, Record]:
    """Every encoder that the comparison has measured, by name."""
    records = _read_all(folder, "encoders/*.json", ("name", "steps", "start"))
    return {record.pop("name"): record for record in records}


def read_runs(folder: Path) -> list[Record]:
    """Every finished run, those copied in from other machines included."""
    return _read_all(folder, "runs/*-#.json", ("encoder", "seed", "start", "score", "left_out"))


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)


def _read_all(folder: Path, pattern: str, required_keys: Sequence[str]) -> list[Record]:
    written_here = ledger.read(folder)
    records = []
    for name in ledger.find(folder, [pattern]):
        is_listed = written_here is not None and written_here.lists(name)
        if not is_listed and not _looks_like_a_record(folder / name):
            continue  # a user's own file
        with files.versioned_json(folder / name, FORMAT_VERSION) as values:
            record = {key: values[key] for key in required_keys} | values  # a missing key is reported as damage
        del record["format_version"]
        records.append(record)
    return records


def _looks_like_a_record(path: Path) -> bool:
    """It need not parse, so that a copy which was cut short is reported and not passed over."""
    if path.name.startswith(".") or not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(rb'\s*\{\s*"format_version":\s*\d+,\s*"(name|encoder)":', file.read(200)) is not None
