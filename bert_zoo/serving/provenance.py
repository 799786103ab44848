"""What an export records of the model that it was made from."""

import tempfile
from pathlib import Path
from typing import Any

from bert_zoo.fileio import files, paths
from bert_zoo.store import model_folder
from bert_zoo.store.stored_model import StoredModel


def of(stored: StoredModel, name: str) -> dict[str, Any]:
    """The fields `source`, `origin` and `scores` of an export's card, for a model that the user called `name`."""
    return {"source": _shareable(name), "origin": _shareable(stored.card.origin), "scores": _dev_scores(stored)}


def _shareable(name: str | None) -> str | None:
    """A model's name, less what the user never typed: a temporary folder, or the home that a shell put for `~`."""
    if name is None or not Path(name).is_absolute():
        return name
    path = Path(name)
    if path.parent == Path(tempfile.gettempdir()) and path.name.startswith("bert_zoo_"):
        return None
    home = paths.locate("~")
    from_home = paths.relative_name(path, home)
    return f"~/{from_home}" if from_home and home != home.parent else name


def _dev_scores(stored: StoredModel) -> dict[str, float] | None:
    """The overall scores that the model's run stored, without its tables and the line numbers of the user's rows."""
    if stored.is_foreign or not (path := stored.weight_files[0].parent / model_folder.SCORES).is_file():
        return None
    figures = {name: value for name, value in files.read_json(path).items() if isinstance(value, int | float)}
    return {name: value for name, value in figures.items() if name != "format_version"}
