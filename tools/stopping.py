"""Stops a command part of the way, so that a tool can go on from what the command has prepared."""

from collections.abc import Callable
from typing import Any
from unittest import mock


class _Stopped(Exception):
    """Carries the arguments of a call out of the command that made it."""


def arguments_at(owner: object, name: str, command: Callable[[], object]) -> tuple[Any, ...]:
    """Runs `command` until it calls the function `name` of a module or a class, and gives that call's arguments.

    Those of a method do not include `self`.
    """

    def stop(*arguments: Any) -> None:
        raise _Stopped(*arguments)

    with mock.patch.object(owner, name, side_effect=stop):
        try:
            command()
        except _Stopped as stopped:
            return stopped.args
    raise RuntimeError(f"The command ended without calling {name}.")
