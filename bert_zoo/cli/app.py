"""Picks the subcommand, parses its flags, runs it, and turns errors into messages and exit statuses."""

import importlib.metadata
import io
import os
import sys
import typing
from collections.abc import Sequence
from typing import Any

from absl import flags

from bert_zoo import tf_startup
from bert_zoo.cli import help_text
from bert_zoo.cli.command import Command
from bert_zoo.errors import LostWorker, UserError, shorten, some, suggest
from bert_zoo.fileio import faults
from bert_zoo.settings import google, keywords

_HELP = {"-h", "--help", "-help", "--helpfull"}
_MISTAKE, _INTERRUPTED, _BROKEN_PIPE = 2, 130, 141


def main(program: str, summary: str, commands: Sequence[Command], argv: Sequence[str] | None = None) -> int:
    """Runs a command line.

    Args:
        program: The program's name, for `--help`.
        summary: One sentence on what the program does.
        commands: Its subcommands.
        argv: The arguments after the program's name. Default: those of this process.

    Returns:
        The exit status: 0 when done, and 2 for a mistake that the user can fix.
    """
    name, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # results are JSON, which is UTF-8 in any locale
    by_name = {command.name: command for command in commands}
    try:
        if name == "--version":
            print(program, importlib.metadata.version("bert-zoo"))
        elif name in _HELP or name == "help":
            print(help_text.overview(program, summary, commands))
        elif name not in by_name:
            raise UserError(f"Unknown command '{shorten(name)}'. {suggest(name, by_name)}")
        elif _HELP.intersection(arguments):
            print(help_text.for_command(program, by_name[name]))
        else:
            _run(by_name[name], arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (UserError, OSError) as error:
        print("error:", _message(error), file=sys.stderr, flush=True)
        if isinstance(error, LostWorker):
            os._exit(_MISTAKE)
        return _MISTAKE
    except KeyboardInterrupt:
        print("\nStopped. The same command resumes a run from what it last saved.", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _run(command: Command, arguments: list[str]) -> None:
    settings = command.check(parse(command, arguments))
    command.check_paths(settings)
    if not command.uses_gpu:
        tf_startup.hide_gpus()
    command.early(settings)
    with tf_startup.starting():
        workflow = command.load()
    with tf_startup.full_float32, faults.named(), command.with_input(settings) as settings:
        command.show(workflow(settings))


def _message(error: UserError | OSError) -> str:
    if isinstance(error, UserError):
        return error.command_line_message
    return f"{error.filename}: {faults.cause(error)}." if error.filename else f"{faults.cause(error)}."


def parse(command: Command, arguments: list[str]) -> dict[str, Any]:
    """The flags that were typed. Their values stay text, to be checked just as a config file's are."""
    kinds = typing.get_type_hints(command.settings)
    names = [field.name for field in help_text.in_order(command)]
    parser = flags.FlagValues()
    for name in names:
        if keywords.is_switch(kinds[name]):
            flags.DEFINE_flag(_Switch(name), parser)
        else:
            flags.DEFINE_multi_string(name, None, name, flag_values=parser)
    try:
        _, *unparsed = parser([command.name, *arguments])
    except flags.UnrecognizedFlagError as error:
        hint = suggest(error.flagname, names) if names else "It takes none."
        raise UserError(f"`{command.name}` has no flag --{shorten(error.flagname)}. {hint}") from None
    except flags.Error as error:
        raise UserError(shorten(error)) from None
    if unparsed:
        raise UserError(f"Unexpected argument '{shorten(unparsed[0])}'. Write --flag=value, and put globs in quotes.")
    return {name: _one_value(command, name, values) for name in names if (values := parser[name].value)}


class _Switch(flags.MultiFlag):
    """A flag such as --overwrite or --nooverwrite, whose value is a list with an item for each time it is typed."""

    def __init__(self, name: str) -> None:
        super().__init__(flags.BooleanParser(), flags.ArgumentSerializer(), name, None, name, boolean=True)


def _one_value(command: Command, name: str, values: list[Any]) -> Any:
    """The value of a flag that was typed once or more."""
    if name == "set":
        return ",".join(values)
    # Shell scripts that were written for Google's own count on absl's rule, by which the last value wins.
    is_googles = command.settings.__module__ == google.__name__
    if len(set(values)) > 1 and not is_googles:
        given = some(f"'{shorten(value)}'" for value in dict.fromkeys(values))
        raise UserError(f"--{name} is given more than once, as {given}. Give it once.")
    return values[-1]
