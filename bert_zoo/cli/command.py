"""The one definition from which a subcommand, its help and its Python function are all made."""

import dataclasses
import importlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bert_zoo.fileio.paths import RemotePath
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings import schema


def show(result: Any) -> None:
    """Prints a workflow's result. A trained model prints nothing, as the log has said where it is."""
    if isinstance(result, str | Path | RemotePath):
        print(result)
    elif isinstance(result, dict):
        print(json.dumps(result, ensure_ascii=False))
    elif isinstance(result, Iterator):
        for row in result:
            print(json.dumps(row, ensure_ascii=False))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Command:
    """A subcommand.

    Attributes:
        name: The subcommand's name, and that of its Python function.
        summary: One sentence on what it does.
        settings: The dataclass whose fields are its flags.
        workflow: The function that does the work, as "module:function". It takes the settings. It is imported only
            once they have passed their checks, because it loads TensorFlow.
        returns: The type that the Python function returns, as source code.
        example: The flags of a typical call, for `--help`.
        usual: The optional flags that `--help` shows first.
        show: Prints the result on the command line.
        early: What the subcommand starts before TensorFlow loads.
        uses_gpu: If not, the subcommand hides any GPU from its process.
    """

    name: str
    summary: str
    settings: type
    workflow: str
    returns: str
    example: str = ""
    usual: tuple[str, ...] = ()
    show: Callable[[Any], None] = show
    early: Callable[[Any], None] = lambda settings: None
    uses_gpu: bool = True

    def check(self, values: Mapping[str, Any]) -> Any:
        """The settings for these flags or keywords, after every check that needs no TensorFlow."""
        settings: Any = schema.resolve(self.settings, values)
        if hasattr(settings, "encoder") and (settings.encoder or not settings.model):
            encoder_settings.precheck(settings.encoder, settings.set, widths_from_model=bool(settings.model))
        return settings

    def load(self) -> Callable[[Any], Any]:
        module, _, function = self.workflow.partition(":")
        return getattr(importlib.import_module(module), function)
