"""The commands of `bert-zoo` as Python functions. Type checkers and editors read functions.pyi in place of this."""

from bert_zoo.cli import python_function
from bert_zoo.cli.commands import COMMANDS

globals().update({command.name: python_function.make(command, "bert_zoo") for command in COMMANDS})
