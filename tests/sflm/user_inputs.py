"""Inputs as users bring them, for the tests of the commands that train many models."""

import bz2
import csv
import json
import shutil

import pandas

import bert_zoo
from tests import helpers

FORMATS = ["parquet", "arrow", "xlsx", "csv.bz2", "json", "fasttext", "folder", "frame", "dicts"]


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def in_format(rows, name, folder):
    """Dicts with a `text` and a `label`, as a table of one of `FORMATS`: a path in `folder`, or rows in memory."""
    frame, path = pandas.DataFrame(rows), folder / f"rows.{name}"
    if name == "frame":
        return frame
    if name == "dicts":
        return rows
    if name == "parquet":
        frame.to_parquet(path)
    elif name == "arrow":
        frame.to_feather(path)
    elif name == "xlsx":
        frame.to_excel(path, index=False)
    elif name == "csv.bz2":
        path.write_bytes(bz2.compress(frame.to_csv(index=False).encode()))
    elif name == "json":
        path.write_text(json.dumps(rows))
    elif name == "fasttext":
        path.write_text("".join(f"__label__{row['label']} {row['text']}\n" for row in rows))
    else:
        for number, row in enumerate(rows):
            (path / row["label"]).mkdir(parents=True, exist_ok=True)
            (path / row["label"] / f"{number:03}.txt").write_text(row["text"])
    return path


def checkpoint_with_no_capitals(model, folder):
    """A Hugging Face folder like bert-base-chinese: it says that it keeps case, yet its vocabulary has no capitals."""
    bert_zoo.convert(model=model, to="hf", output=folder)
    (folder / "zoo_card.json").unlink()
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return folder


def lower_cases(model_folder):
    return json.loads((model_folder / "zoo.json").read_text())["tokenizer"]["lower_case"]


def copy_of_stored(version, tmp_path, monkeypatch):
    """Enters a copy of the files that an earlier release stored."""
    folder = shutil.copytree(helpers.ROOT / "tests" / "store" / version, tmp_path / "stored")
    monkeypatch.chdir(folder)
    return folder
