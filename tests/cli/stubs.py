"""Writes the type stubs of the public functions from their settings. Run `python -m tests.cli.stubs` after a change."""

import inspect
import subprocess
import sys
from pathlib import Path

import bert_zoo
import sflm_tf
from bert_zoo.cli.commands import COMMANDS

ROOT = Path(__file__).parents[2]

_HEADER = """# Written by `python -m tests.cli.stubs` from the commands' settings. Do not edit it by hand.

import builtins
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

from bert_zoo.model import Model
from bert_zoo.settings.python_types import AnyPath, Table
from sflm_tf.training import Prepared

"""
_ROWS = "list[dict[str, Any]]"


def _definition(function, returns=None, **replaced):
    """The function's stub. `replaced` gives some keywords other annotations, with their defaults."""
    signature = inspect.signature(function)
    keywords = []
    for name, parameter in signature.parameters.items():
        if parameter.default is not parameter.empty:
            default = f" = {parameter.default!r}"
        else:  # a config file may give what is required
            default = " = ..." if "config" in signature.parameters else ""
        keywords.append(f"{name}: {replaced.get(name, parameter.annotation + default)},")
    arguments = "*," + "".join(keywords) if keywords else ""
    returns = (returns or signature.return_annotation).replace("list[", "builtins.list[")  # `list` is a command
    return f'def {function.__name__}({arguments}) -> {returns}:\n    """{function.__doc__.splitlines()[0]}"""\n'


def _stub(function):
    if not inspect.signature(function).return_annotation.startswith(f"{_ROWS} |"):
        return _definition(function)
    # What `predict` and `embed` return depends on where their answers go.
    overloads = (
        _definition(function, _ROWS, output="None = None", format='Literal["auto", "jsonl"] = "auto"'),
        _definition(function, "Path", output="AnyPath"),
        _definition(function),
    )
    return "".join(f"@overload\n{overload}" for overload in overloads)


def _ruff(text, path, *arguments):
    line = [sys.executable, "-m", "ruff", *arguments, "--quiet", f"--stdin-filename={path}"]
    return subprocess.run(line, input=text, stdout=subprocess.PIPE, encoding="utf-8", cwd=ROOT, check=True).stdout


def expected():
    """Each stub file's text, by path."""
    functions = {
        ROOT / "bert_zoo/cli/functions.pyi": [getattr(bert_zoo, command.name) for command in COMMANDS],
        ROOT / "sflm_tf/__init__.pyi": [getattr(sflm_tf, name) for name in sflm_tf.__all__],
    }
    texts = {}
    for path, members in functions.items():
        exported = f"__all__ = {sorted(member.__name__ for member in members)}\n"
        text = _ruff(_HEADER + exported + "".join(map(_stub, members)), path, "format")
        without_unused_imports = _ruff(text, path, "check", "--fix-only", "--unsafe-fixes")
        texts[path] = _ruff(without_unused_imports, path, "format")
    return texts


if __name__ == "__main__":
    for path, text in expected().items():
        path.write_text(text, encoding="utf-8")
