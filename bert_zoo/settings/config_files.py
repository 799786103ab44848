"""Finds and reads YAML files: those shipped under `configs/`, and users' own."""

import importlib.resources
import io
from pathlib import Path
from typing import Any

import yaml

from bert_zoo.errors import UserError, shorten, suggest
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.fileio.text_file import TextFile

MAX_CHARACTERS = 10_000_000  # in a file, and again once its aliases are spelled out
MAX_VALUES = 200_000  # keys, values, lists and mappings, with aliases spelled out


class BareTilde(str):
    """A `~` with no quotes around it, which is YAML's way to say "none" wherever a setting may be left out."""


def shipped_path(*parts: str) -> Path:
    return Path(str(importlib.resources.files("bert_zoo.configs"))).joinpath(*parts)


def shipped(kind: str) -> dict[str, Path]:
    """The files under `configs/<kind>/`, by name."""
    root = shipped_path(kind)
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in sorted(root.rglob("*.yaml"))}


def find(kind: str, name: str) -> Path:
    """The shipped config called `name`, or else the file at that path."""
    known = shipped(kind)
    if name in known:
        return known[name]
    path = locate(name)
    if not path.is_file():
        raise UserError(f"'{shorten(name)}' is neither a file nor one of the shipped {kind}. {suggest(name, known)}")
    return path


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, since YAML's own guesses read `1e-5` as a string and `No` as false.

    It also measures the document as it is parsed. An alias counts as all that it stands for, because whatever walks
    the result will meet it at that size.
    """

    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self._path = path
        self._depth = 0
        self._deepest = 0
        self._values = 0
        self._characters = 0
        self._anchored: dict[str, tuple[int, int, int]] = {}  # each anchor's values, characters and depth

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event: Any = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            if event.anchor in self.anchors and event.anchor not in self._anchored:
                raise yaml.MarkedYAMLError(problem="an alias stands inside itself", problem_mark=self.get_mark())
            self._count(*self._anchored.get(str(event.anchor), (0, 0, 0)))
            return super().compose_node(parent, index)
        values_before, characters_before, deepest_before = self._values, self._characters, self._deepest
        self._deepest = self._depth
        if isinstance(event, yaml.ScalarEvent):
            self._count(values=1, characters=len(event.value), depth=0)
        else:
            self._count(values=1, characters=0, depth=1)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor is not None:
            size = (self._values - values_before, self._characters - characters_before, self._deepest - self._depth)
            self._anchored[event.anchor] = size
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _count(self, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, self._depth + depth)
        if self._deepest > files.MAX_NESTING:
            raise files.too_deep(self._path)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise _too_large(self._path)

    def construct_scalar(self, node: yaml.ScalarNode) -> str:
        text = super().construct_scalar(node)
        is_quoted = node.style is not None
        return BareTilde(text) if text == "~" and not is_quoted else str(text)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be plain text", problem_mark=key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{shorten(key.value)}' is set twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _too_large(path: Path) -> UserError:
    return UserError(
        f"{path}: it is too large for a file of settings. The limit is {MAX_VALUES:,} values and "
        f"{MAX_CHARACTERS:,} characters, with all aliases spelled out."
    )


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file's mapping, with every value left as text."""
    text = io.StringIO()
    for line in TextFile(path).lines():
        text.write(line)
        if text.tell() > MAX_CHARACTERS:
            raise _too_large(path)
    try:
        values = _TextLoader(text.getvalue(), path).get_single_data()
    except yaml.MarkedYAMLError as error:
        place = f"{path}, line {error.problem_mark.line + 1}" if error.problem_mark else path
        remedy = " Indent with spaces, not tabs." if r"'\t'" in str(error.problem) else ""
        raise UserError(f"{place}: not valid YAML: {shorten(error.problem)}.{remedy}") from None
    except yaml.reader.ReaderError as error:
        line_number = 1 + text.getvalue().count("\n", 0, error.position)
        cause = f"it holds the control character U+{error.character:04X}"
        raise UserError(f"{path}, line {line_number}: not valid YAML: {cause}.") from None
    except UserError:
        raise
    except (ValueError, OverflowError):  # PyYAML lets these through for an escape such as "\UFFFFFFFF"
        raise UserError(f"{path}: not valid YAML: an escape or a version number is out of range.") from None
    if not isinstance(values, dict):
        raise UserError(f"{path}: expected lines of the form 'key: value'.")
    return values


def read_extended(kind: str, path: Path) -> dict[str, Any]:
    """A file's values, over those of the shipped config that it names under `extends`."""
    values = read_yaml(path)
    if "extends" not in values:
        return values
    base, known = str(values.pop("extends")), shipped(kind)
    if base not in known:
        raise UserError(f"{path}: it extends '{shorten(base)}', which is not shipped. {suggest(base, known)}")
    return read_extended(kind, known[base]) | values
