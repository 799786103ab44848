"""Checks flags, keywords and the values of files against frozen dataclasses."""

import dataclasses
import math
import numbers
import os
import reprlib
import types
import typing
from collections.abc import Collection, Mapping
from typing import Any, Literal, TypeVar

from bert_zoo.errors import UserError, shorten, suggest
from bert_zoo.fileio.memory_table import MemoryTable, is_memory_table
from bert_zoo.settings import config_files

T = TypeVar("T")

REQUIRED: Any = dataclasses.MISSING
MAX_ITEMS = 100_000  # in any list or mapping whose setting states no lower limit

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def setting(default: Any, help: str = "", **limits: float) -> Any:
    """A dataclass field with its help text and its limits. It decides a run's result, so a run cannot change it.

    Args:
        default: The default, or REQUIRED.
        help: What `--help` and the function's docstring say.
        limits: Any of `least`, `most`, `above` and `below`, for a number or for each number in a list or mapping; and
            `longest`, for the number of items.
    """
    return dataclasses.field(default=default, metadata={"role": "decisive", "help": help, **limits})


def changeable(default: Any, help: str = "", **limits: float) -> Any:
    """As `setting`, but a flag may change the value that a run has stored, as a larger `--steps` does."""
    return dataclasses.field(default=default, metadata={"role": "changeable", "help": help, **limits})


def free(default: Any, help: str = "", **limits: float) -> Any:
    """As `setting`, for what belongs to one call and is not taken from a stored run, such as a device or a path."""
    return dataclasses.field(default=default, metadata={"role": "free", "help": help, **limits})


def decision(default: Any) -> Any:
    """A field that has no flag. A run stores it, and so keeps it when the default changes."""
    return dataclasses.field(default=default, metadata={"role": "decisive"})


def flags(schema: Any) -> list[dataclasses.Field[Any]]:
    """The fields of a settings class, or of an instance, that a user can set."""
    return [field for field in dataclasses.fields(schema) if "help" in field.metadata or not field.metadata]


def convert(value: Any, kind: Any, where: str) -> Any:
    """`value` as the type `kind`. Text, as flags and YAML give it, is parsed.

    Args:
        value: What the user gave.
        kind: bool, int, float, str, Any, a Literal, a dataclass, `tuple[X, ...]`, `dict[str, X]` or `X | None`.
        where: The flag, or the file and key, with which a message begins.
    """
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        if types.NoneType in arguments and _means_none(value, takes_text=str in arguments):
            return None
        if MemoryTable in arguments:
            return _table_source(value, where)
        return convert(value, arguments[0], where)
    if origin is Literal:
        if not isinstance(value, str | int) or value not in arguments:
            raise UserError(f"{where}: '{shorten(value)}' is not allowed. {suggest(str(value), arguments)}")
        return value
    if origin is tuple:
        return tuple(convert(item, arguments[0], where) for item in _items(value, where))
    if origin is dict:
        pairs = _pairs(value, where)
        return {str(key): convert(item, arguments[1], f"{where}: {shorten(key)}") for key, item in pairs.items()}
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return value if isinstance(value, kind) else build(kind, convert(value, dict[str, Any], where), where)
    return value if kind is Any else _scalar(value, kind, where)


def _means_none(value: Any, takes_text: bool) -> bool:
    if not isinstance(value, str):
        return value is None
    if value == "~":  # as text it may well be meant, say as a delimiter
        return isinstance(value, config_files.BareTilde) or not takes_text
    return value in ("", "null")


def _table_source(value: Any, where: str) -> str | MemoryTable:
    if isinstance(value, MemoryTable):
        return value
    is_keyword = where.startswith("--")
    if is_keyword and is_memory_table(value):
        return MemoryTable(value, where.removeprefix("--"))
    if is_keyword and not isinstance(value, str | os.PathLike):
        raise UserError(f"{where}: expected a path, a DataFrame or a list of dicts, got {reprlib.repr(value)}.")
    return _scalar(value, str, where)


def _items(value: Any, where: str) -> Collection[Any]:
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",")] if value else []
    elif not isinstance(value, list | tuple | range):
        value = [value]
    _check_length(len(value[: MAX_ITEMS + 1]), MAX_ITEMS, where)  # a range may be too long even to count
    return value


def _pairs(value: Any, where: str) -> Mapping[Any, Any]:
    if isinstance(value, str):
        value = _parse_pairs(value, where)
    if not isinstance(value, Mapping):
        raise UserError(f"{where}: expected key=value pairs, got {reprlib.repr(value)}.")
    _check_length(len(value), MAX_ITEMS, where)
    return value


def _parse_pairs(text: str, where: str) -> dict[str, str]:
    pairs = {}
    for item in filter(str.strip, text.split(",")):
        key, separator, value = item.partition("=" if "=" in item else ":")
        if not separator:
            raise UserError(f"{where}: '{shorten(item)}' is not of the form key=value.")
        if key.strip() in pairs:
            raise UserError(f"{where}: '{shorten(key.strip())}' is set twice.")
        pairs[key.strip()] = value.strip()
    return pairs


def _scalar(value: Any, kind: type, where: str) -> Any:
    if isinstance(value, int) and value.bit_length() > 1000:  # it could be neither printed nor made a float
        raise UserError(f"{where}: the number is too large.")
    if kind is bool and str(value).lower() in _BOOLEANS:
        return _BOOLEANS[str(value).lower()]
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        if kind is str:
            return str(value)
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if kind is float and math.isfinite(number):
            return number
        if kind is int and number.is_integer():
            return int(number)
    raise UserError(f"{where}: expected {_EXPECTED[kind]}, got {reprlib.repr(value)}.")


def check(schema: type, values: Mapping[str, Any], source: str | None) -> dict[str, Any]:
    """Converts some of a dataclass's fields, and checks them against their limits.

    Args:
        schema: The dataclass.
        values: Values by field name.
        source: The file that they come from, or None if they are flags or keywords.
    """
    fields = {field.name: field for field in flags(schema)}
    kinds = typing.get_type_hints(schema)
    checked = {}
    for key, value in values.items():
        if key not in fields:  # the command line has refused an unknown flag before it comes here
            start = f"{source}: unknown key" if source else "Unknown keyword"
            hint = "It holds a no-break space; type a plain one." if "\xa0" in key else suggest(key, fields)
            raise UserError(f"{start} '{shorten(key)}'. {hint}")
        where = f"{source}: {key}" if source else f"--{key}"
        checked[key] = convert(value, kinds[key], where)
        _check_limits(checked[key], fields[key].metadata, where)
    return checked


def _check_length(length: int, longest: int, where: str) -> None:
    if length > longest:
        raise UserError(f"{where}: it may have at most {longest:,} items.")


def _check_limits(value: Any, limits: Mapping[str, Any], where: str) -> None:
    if isinstance(value, tuple | dict):
        _check_length(len(value), limits.get("longest", MAX_ITEMS), where)
        items = list(value.values() if isinstance(value, dict) else value)
    else:
        items = [value]
    for number in items:
        if not isinstance(number, int | float):
            continue
        if number < limits.get("least", -math.inf):
            raise UserError(f"{where}: must be at least {limits['least']:,}, got {number:.12g}.")
        if number > limits.get("most", math.inf):
            raise UserError(f"{where}: must be at most {limits['most']:,}, got {number:.12g}.")
        if number <= limits.get("above", -math.inf):
            raise UserError(f"{where}: must be above {limits['above']:,}, got {number:.12g}.")
        if number >= limits.get("below", math.inf):
            raise UserError(f"{where}: must be below {limits['below']:,}, got {number:.12g}.")


def build(schema: type[T], values: Mapping[str, Any], source: str | None) -> T:
    """A checked instance of the dataclass `schema`. The arguments are those of `check`."""
    checked = check(schema, values, source)
    for field in dataclasses.fields(typing.cast(Any, schema)):
        is_required = field.default is REQUIRED and field.default_factory is REQUIRED
        if is_required and checked.get(field.name) in (None, ""):
            raise UserError(f"{source}: '{field.name}' is missing." if source else f"--{field.name} is required.")
    if hasattr(schema, "given"):
        checked["given"] = frozenset(name for name, value in checked.items() if value not in (None, "auto"))
    return schema(**checked)


def read_recipe(schema: type, config: Any) -> dict[str, Any]:
    """The checked values of a shipped recipe or a YAML file. With no `config` there are none."""
    if not config:
        return {}
    kind = getattr(schema, "RECIPES", "recipes")
    path = config_files.find(kind, convert(config, str, "--config"))
    values = config_files.read_extended(kind, path)
    values.pop("description", None)
    return check(schema, values, str(path))


def resolve(schema: type[T], typed: Mapping[str, Any]) -> T:
    """A command's settings: its defaults, then the `config` file, then the flags that were given."""
    given = check(schema, {key: value for key, value in typed.items() if value is not None}, None)
    recipe = read_recipe(schema, given.get("config"))
    if recipe.get("set") and given.get("set"):
        given["set"] = recipe["set"] | given["set"]
    return build(schema, recipe | given, None)


def derive(
    schema: type[T],
    settings: Any,
    changes: Mapping[str, Any] | None = None,
    *,
    without: Collection[str] = (),
    defaults: Mapping[str, Any] | None = None,
    source: str | None = None,
) -> T:
    """The settings of a command that another command runs.

    Args:
        schema: The inner command's settings class.
        settings: The outer command's settings. Each field that both have is passed on, unless it is None.
        changes: Values that take precedence over those of `settings`.
        without: The fields of `settings` not to pass on.
        defaults: Values for the fields that neither `settings` nor `changes` gives.
        source: The file that `defaults` come from, for messages.
    """
    names = {field.name for field in dataclasses.fields(typing.cast(Any, schema)) if "role" in field.metadata}
    shared = {name: getattr(settings, name, None) for name in names.difference(without)}
    passed_on = {name: value for name, value in shared.items() if value is not None}
    decisions = {name: passed_on.pop(name) for name in passed_on.keys() - {field.name for field in flags(schema)}}
    inner: Any = build(schema, check(schema, defaults or {}, source) | passed_on | dict(changes or {}), None)
    return dataclasses.replace(inner, **decisions)
