"""Makes a command into a Python function that takes its flags as keywords."""

import dataclasses
import inspect
import textwrap
import types
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from bert_zoo import tf_startup
from bert_zoo.cli import help_text
from bert_zoo.cli.command import Command
from bert_zoo.fileio.memory_table import MemoryTable
from bert_zoo.settings import keywords
from bert_zoo.settings.schema import REQUIRED

# What a keyword accepts, by the note on its setting's type. The names are those of `settings.python_types`.
_NOTED_TYPES = {
    "path": "AnyPath",
    "model": "AnyPath | Model",
    "column": "str | int",
    "weights": "Mapping[str, float] | str | None",
}


class _Source(str):
    """A type as source code, which `help()` shows without quotes."""

    __repr__ = str.__str__


def make(command: Command, package: str) -> Callable[..., Any]:
    """The function for `command`. Where the subcommand streams rows, the function returns them as a list."""

    def call(**given: Any) -> Any:
        settings = command.check(given)
        workflow = command.load()
        with tf_startup.full_float32:  # TensorFlow may have been loaded only now
            result = workflow(settings)
            return list(result) if isinstance(result, Iterator) else result

    call.__name__ = call.__qualname__ = command.name
    call.__module__ = package
    call.__doc__ = _docstring(command)
    call.__dict__["__signature__"] = _signature(command)
    return keywords.names_keywords(call, command.settings)


def _signature(command: Command) -> inspect.Signature:
    kinds = typing.get_type_hints(command.settings, include_extras=True)
    parameters = []
    for field in help_text.in_order(command):
        annotation = _accepted(kinds[field.name])
        if field.default is None and not annotation.endswith("| None"):
            annotation += " | None"
        default = inspect.Parameter.empty if field.default is REQUIRED else field.default
        parameters.append(
            inspect.Parameter(
                field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=_Source(annotation)
            )
        )
    return inspect.Signature(parameters, return_annotation=_Source(command.returns))


def _accepted(kind: Any) -> str:
    """What callers may pass for a setting of type `kind`, as source code. It mirrors `schema.convert`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _NOTED_TYPES[arguments[1]]
    if origin in (typing.Union, types.UnionType):
        accepted = "Table" if MemoryTable in arguments else _accepted(arguments[0])
        return f"{accepted} | None" if types.NoneType in arguments else accepted
    if origin is Literal:
        return "Literal[" + ", ".join(f'"{choice}"' for choice in arguments) + "]"
    if origin is tuple:
        item = _accepted(arguments[0])
        if item in ("int", "float"):
            return f"Sequence[{item}] | {item} | str"
        return f"Sequence[{item}] | {item if item == 'AnyPath' else 'str'}"
    if origin is dict:
        return f"Mapping[str, {_accepted(arguments[1])}] | str"
    return kind.__name__


def _docstring(command: Command) -> str:
    fields: list[dataclasses.Field[Any]] = help_text.in_order(command)
    if not fields:
        return command.summary
    lines = [command.summary, "", "Args:"]
    for field in fields:
        text = keywords.reword(field.metadata["help"], command.settings)
        lines.append(textwrap.fill(f"{field.name}: {text}", 110, initial_indent=" " * 4, subsequent_indent=" " * 8))
    return "\n".join(lines)
