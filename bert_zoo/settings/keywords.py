"""Rewords errors for Python callers. Messages are written once, with flags; in Python they name keywords."""

import functools
import os
import re
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar

from bert_zoo import tf_startup
from bert_zoo.errors import UserError
from bert_zoo.fileio import faults
from bert_zoo.settings import commands

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Messages put users' own text in quotes, and whole shell commands in backticks.
_QUOTED = r"""(?<!\w)'.*?'(?!\w)|(?<!\w)".*?"(?!\w)|`[a-z][^`]*`"""
_FLAG = r"(?<![^\s(`])`?--(?P<name>[a-z][a-z0-9_]*)(?![\w/-]|\.\w)(?:=(?P<value>[^\s`]*[^\s`.,;:)]))?`?"


def is_switch(kind: Any) -> bool:
    """Whether a setting of this type is a flag that needs no value, such as --overwrite and --nooverwrite."""
    return bool in (kind, *typing.get_args(kind))


def names_keywords(function: Callable[Arguments, Result], *schemas: type) -> Callable[Arguments, Result]:
    """Decorates a public function or method, so that its errors say `batch_size` where the command says --batch_size.

    As a command does, it computes float32 in full, and names a lack of memory.

    Args:
        function: The function.
        schemas: Settings classes whose flags its errors may name, besides those of `settings.commands`.
    """

    @functools.wraps(function)
    def reworded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            with tf_startup.full_float32, faults.named():
                return function(*arguments, **keywords)
        except UserError as error:
            users_texts = _texts_with_dashes([*arguments, *keywords.values()])
            error.args = (reword(error.command_line_message, *schemas, users_texts=users_texts),)
            raise

    return reworded


@functools.cache
def _settings(*schemas: type) -> dict[str, Any]:
    """The type of every setting, by name."""
    shipped = [value for value in vars(commands).values() if isinstance(value, type)]
    return {name: kind for schema in (*shipped, *schemas) for name, kind in typing.get_type_hints(schema).items()}


def _texts_with_dashes(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from (item for item in value if isinstance(item, str) and "--" in item)
        elif isinstance(value, str | os.PathLike) and "--" in str(os.fspath(value)):
            yield str(os.fspath(value))


def reword(message: str, *schemas: type, users_texts: Iterable[str] = ()) -> str:
    """`message` with each flag as a keyword. Whatever is in quotes stays as it is, and so do `users_texts`."""

    def keyword(found: re.Match[str]) -> str:
        name, value = found["name"], found["value"]
        if name is None:  # the user's own text
            return found[0]
        kinds = _settings(*schemas)
        if name not in kinds:
            positive = name.removeprefix("no")
            return f"`{positive}=False`" if is_switch(kinds.get(positive)) else found[0]
        if is_switch(kinds[name]):
            return f"`{name}={(value or 'true').capitalize()}`"
        if value is None:
            return f"`{name}`"
        is_number_or_quoted = re.fullmatch(r"-?[0-9.]+(e-?[0-9]+)?|'.*'", value)
        return f"`{name}={value}`" if is_number_or_quoted else f"`{name}={value!r}`"

    kept = [re.escape(text) for text in sorted(set(users_texts), key=len, reverse=True) if text in message]
    return re.sub("|".join([*kept, _QUOTED, _FLAG]), keyword, message)
