"""What Hugging Face's `datasets` adds to Parquet and Arrow: the names of classes, and folders from `save_to_disk`."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bert_zoo.errors import UserError, some
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.tables.json_rows import json_document

_STATE = "state.json"
_INFO = "dataset_info.json"
_SPLITS = "dataset_dict.json"


def class_names(metadata: Mapping[bytes, bytes] | None, name: str) -> dict[str, list[str]]:
    """The names of the classes by column, from the metadata of an Arrow schema."""
    if not metadata or b"huggingface" not in metadata:
        return {}
    try:
        return _names_by_column(json.loads(metadata[b"huggingface"]).get("info", {}))
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise UserError(f"{name}: the metadata that `datasets` wrote into it is damaged. Save it again.") from None


def _names_by_column(info: Any) -> dict[str, list[str]]:
    found = {}
    for column, feature in (info.get("features") or {}).items():
        # A column of lists is [feature] or {"feature": feature}, depending on the library's version.
        item = feature[0] if isinstance(feature, list) and feature else feature.get("feature", feature)
        if isinstance(item, dict) and item.get("_type") == "ClassLabel" and item.get("names"):
            found[column] = [str(name) for name in item["names"]]
    return found


def is_saved(folder: Path) -> bool:
    return (folder / _SPLITS).is_file() or ((folder / _STATE).is_file() and (folder / _INFO).is_file())


def saved_parts(folder: Path, name: str) -> tuple[list[Path], dict[str, list[str]]]:
    """The Arrow files of a saved dataset in order, and the names of its classes by column."""
    if (folder / _SPLITS).is_file():
        splits = sorted(child.name for child in folder.iterdir() if child.is_dir())
        raise UserError(f"{name}: this dataset has a folder for each split ({some(splits)}). Name one of them.")
    state, info = (json_document(TextFile(folder / file)) for file in (_STATE, _INFO))
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        paths = [folder / Path(entry["filename"]).name for entry in state["_data_files"]]
        # Early versions saved a selection of rows as all rows and their indices.
        if paths and not state.get("_indices_data_files"):
            return paths, _names_by_column(info)
    raise UserError(f"{name}: its {_STATE} does not list the rows as `save_to_disk` does today. Save it again.")
