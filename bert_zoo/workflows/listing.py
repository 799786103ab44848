"""`list`: describes the encoders, tasks, suites and recipes that are shipped. It loads no TensorFlow."""

from pathlib import Path

from bert_zoo.settings import config_files
from bert_zoo.settings.commands import ListSettings

_KINDS = ("encoders", "tasks", "suites", "recipes", "sflm_recipes")
_PAPER_ORDER = ("origin", "textcnn", "ngram", "dense", "convbert", "bort", "relative", "rnn", "rnn_in")


def run(settings: ListSettings) -> dict[str, dict[str, str]]:
    """The description of everything that is shipped, by kind and then by name."""
    descriptions = {}
    for kind in _KINDS:
        paths = config_files.shipped(kind)
        descriptions[kind] = {name: _describe(kind, paths[name]) for name in sorted(paths, key=_place)}
    return descriptions


def _place(name: str) -> int:
    """The paper's encoders come first, in its order. All other names keep the order that they have."""
    return _PAPER_ORDER.index(name) if name in _PAPER_ORDER else len(_PAPER_ORDER)


def _describe(kind: str, path: Path) -> str:
    values = config_files.read_extended(kind, path)
    description = values.get("description", "")
    if "hidden_size" in values:
        return f"{values['num_hidden_layers']} x {values['hidden_size']}: {description}"
    return description
