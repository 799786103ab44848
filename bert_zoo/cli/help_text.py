"""What `--help` prints."""

import dataclasses
import shutil
import textwrap
import typing
from collections.abc import Sequence
from typing import Any, Literal

from bert_zoo.cli.command import Command
from bert_zoo.settings import keywords, schema
from bert_zoo.settings.schema import REQUIRED

# After a command's required and usual flags come those that are in no group, and then these.
_GROUPS = {
    "Self-training": (
        "mu threshold self_training_weight masked_lm_weight supervised_share teacher_dropout alignment prior "
        "strong_view mask_rate pure_masking mask_text_only separate_masked_lm"
    ),
    "Demonstrations": "demonstrations draws similarity_filter",
    "Reading files": "text_column pair_column label_column header delimiter encoding sheet offsets literal_labels",
    "Logs and checkpoints": "log_steps checkpoint_steps save_checkpoints_steps",
    "Devices and speed": (
        "strategy devices precision accumulation xla steps_per_call tpu tpu_zone gcp_project workers runner "
        "beam_options use_tpu tpu_name master num_tpu_cores iterations_per_loop use_one_hot_embeddings"
    ),
}
_FLAG_WIDTH = 26


def overview(program: str, summary: str, commands: Sequence[Command]) -> str:
    """The list of a program's commands."""
    lines = [summary, "", f"Usage: {program} COMMAND [--flag=value ...]", ""]
    lines += [_entry(command.name, command.summary) for command in commands]
    return "\n".join([*lines, "", f"`{program} COMMAND --help` shows an example, and lists the command's flags."])


def for_command(program: str, command: Command) -> str:
    """A command's summary, an example, and its flags in groups."""
    kinds = typing.get_type_hints(command.settings)
    example = f"  {program} {command.name} {command.example}".rstrip()
    lines = [f"Usage: {program} {command.name} [--flag=value ...]", "", command.summary, "", "Example:", example]
    for title, fields in _grouped(command).items():
        lines += ["", f"{title}:"]
        for field in fields:
            flag = f"--[no]{field.name}" if keywords.is_switch(kinds[field.name]) else f"--{field.name}"
            lines.append(_entry(flag, _describe(field, kinds[field.name])))
    return "\n".join(lines)


def in_order(command: Command) -> list[dataclasses.Field[Any]]:
    """A command's settings, in the order in which `--help` shows them."""
    return [field for fields in _grouped(command).values() for field in fields]


def _grouped(command: Command) -> dict[str, list[dataclasses.Field[Any]]]:
    left = {field.name: field for field in schema.flags(command.settings)}

    def take(names: Sequence[str]) -> list[dataclasses.Field[Any]]:
        return [left.pop(name) for name in names if name in left]

    required = take([name for name, field in left.items() if field.default is REQUIRED])
    usual = take(command.usual)
    shared = {title: take(names.split()) for title, names in _GROUPS.items()}
    groups = {"Required": required, "Usual flags": usual, "More flags": take(list(left)), **shared}
    return {title: fields for title, fields in groups.items() if fields}


def _describe(field: dataclasses.Field[Any], kind: Any) -> str:
    text = field.metadata["help"]
    choices = _choices(kind)
    if choices:
        text = f"({' | '.join(choices)}) {text}"
    default = field.default
    if default in (REQUIRED, None, ()) or default is False or "Default:" in text:
        return text
    if default is True:
        return f"{text} Default: yes."
    spelled = ",".join(map(str, default)) if isinstance(default, tuple) else default
    return f"{text} Default: {spelled}."


def _choices(kind: Any) -> list[str]:
    if typing.get_origin(kind) is Literal:
        return list(typing.get_args(kind))
    return [choice for argument in typing.get_args(kind) for choice in _choices(argument)]


def _entry(name: str, text: str) -> str:
    width = min(120, max(60, shutil.get_terminal_size((100, 24)).columns))
    first_column = f"  {name} ".ljust(_FLAG_WIDTH + 2)
    indent = " " * (_FLAG_WIDTH + 2)
    return textwrap.fill(text, width, initial_indent=first_column, subsequent_indent=indent, break_on_hyphens=False)
