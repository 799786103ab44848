"""Runs commands as Python functions, which take their flags as keywords."""

import inspect
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from bert_zoo import tf_startup
from bert_zoo.cli import help_text
from bert_zoo.cli.command import Command
from bert_zoo.settings import keywords
from bert_zoo.settings.schema import REQUIRED

Keywords = ParamSpec("Keywords")
Result = TypeVar("Result")


class Functions:
    """Some commands, as the functions of the package `package`."""

    def __init__(self, commands: Sequence[Command], package: str) -> None:
        self._commands = {command.name: command for command in commands}
        self._package = package

    def described(self, function: Callable[Keywords, Result]) -> Callable[Keywords, Result]:
        """Decorates the function of a command, so that `help()` shows its keywords, and its errors name them."""
        command = self._commands[function.__name__]
        function.__module__ = self._package
        function.__doc__ = _docstring(command)
        function.__dict__["__signature__"] = _signature(command)
        return keywords.names_keywords(function, command.settings)

    def run(self, name: str, given: Mapping[str, Any]) -> Any:
        """Where the subcommand streams rows, this returns them as a list."""
        command, folder = self._commands[name], None
        if command.makes_a_model and not command.names_output(given):
            folder = tempfile.TemporaryDirectory(prefix="bert_zoo_")
            given = {**given, "output": folder.name}
        settings = command.check(given)
        command.check_paths(settings)
        with tf_startup.importing():
            workflow = command.load()
        # TensorFlow may have been loaded only now, so its precision is set again.
        with tf_startup.full_float32, command.with_input(settings) as settings:
            result = workflow(settings)
            if folder:
                result.temporary_folder = folder  # the folder is removed once nothing refers to it
            return list(result) if isinstance(result, Iterator) else result


def _signature(command: Command) -> inspect.Signature:
    parameters = []
    for field in help_text.in_order(command):
        default = field.default
        if default is REQUIRED:
            default = None if command.makes_a_model and field.name == "output" else inspect.Parameter.empty
        parameters.append(inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default))
    return inspect.Signature(parameters)


def _docstring(command: Command) -> str:
    lines = []
    for field in help_text.in_order(command):
        text = keywords.reword(field.metadata["help"], command.settings)
        lines.append(textwrap.fill(f"{field.name}: {text}", 110, initial_indent=" " * 4, subsequent_indent=" " * 8))
    return "\n".join([command.summary, "", "Args:", *lines]) if lines else command.summary
