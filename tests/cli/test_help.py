"""`--help` is complete, and its examples are right."""

import dataclasses
import re
import shlex

import pytest

from bert_zoo.cli import app, help_text
from bert_zoo.cli.commands import COMMANDS
from bert_zoo.settings import schema
from sflm_tf.cli import COMMANDS as SFLM_COMMANDS

each_command = pytest.mark.parametrize("command", [*COMMANDS, *SFLM_COMMANDS], ids=lambda command: command.name)


@each_command
def test_help_shows_each_flag_once_with_the_required_and_usual_ones_first(command):
    fields = schema.flags(command.settings)
    shown = re.findall(r"^  --(?:\[no\])?(\w+)", help_text.for_command("program", command), re.MULTILINE)
    assert sorted(shown) == sorted(field.name for field in fields)
    first = [*(field.name for field in fields if field.default is dataclasses.MISSING), *command.usual]
    assert shown[: len(first)] == first


@each_command
def test_the_example_passes_the_checks_of_its_command(command):
    (line,) = re.findall(r"^Example:\n  program (.*)", help_text.for_command("program", command), re.MULTILINE)
    name, *arguments = shlex.split(line)
    assert name == command.name
    assert isinstance(command.check(app.parse(command, arguments)), command.settings)


@each_command
def test_help_names_only_flags_that_the_command_has(command):
    fields = schema.flags(command.settings)
    unquoted = re.sub(r"like '.*?'", "", " ".join(field.metadata["help"] for field in fields))
    assert set(re.findall(r"--(\w+)", unquoted)) <= {field.name for field in fields}
