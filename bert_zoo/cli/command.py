"""The one definition from which a subcommand, its help and its Python function are all made."""

import contextlib
import dataclasses
import importlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bert_zoo.cli import standard_input
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import RemotePath, locate
from bert_zoo.inference import export_folder
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings import schema

_FILES = ("train", "dev", "unlabeled", "input", "corrections")
_MODELS = ("model", "sentence_model", "prompt_model", "teacher", "similarity_filter")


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
        makes_a_model: Whether its result is a trained model. In Python, it then needs no `output`.
        takes_an_export: Whether its `model` may be an export.
        takes_a_pipe: Whether its `input` may be `-`, for standard input.
        example: The flags of a typical call, for `--help`.
        usual: The optional flags that `--help` shows first.
        patterns: The flags that take globs, and lists of paths.
        show: Prints the result on the command line.
        early: What the subcommand starts before TensorFlow loads.
        uses_gpu: If not, the subcommand hides any GPU from its process.
    """

    name: str
    summary: str
    settings: type
    workflow: str
    makes_a_model: bool = False
    takes_an_export: bool = False
    takes_a_pipe: bool = False
    example: str = ""
    usual: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    show: Callable[[Any], None] = show
    early: Callable[[Any], None] = lambda settings: None
    uses_gpu: bool = True

    def check(self, values: Mapping[str, Any]) -> Any:
        """The settings for these flags or keywords, after every check that needs no TensorFlow."""
        settings: Any = schema.resolve(self.settings, values)
        if hasattr(settings, "encoder") and (settings.encoder or not settings.model):
            encoder_settings.precheck(settings.encoder, settings.set, widths_from_model=bool(settings.model))
        return settings

    def names_output(self, values: Mapping[str, Any]) -> bool:
        """Whether these keywords, or their `config` file, give an `output`."""
        return bool(values.get("output") or schema.read_recipe(self.settings, values.get("config")).get("output"))

    def check_paths(self, settings: Any) -> None:
        """Refuses a mistyped name of a local input. Reading it would tell too, but only once TensorFlow has loaded."""
        for name in (*_FILES, *_MODELS):
            source = getattr(settings, name, None)
            if not isinstance(source, str) or "://" in source or (name == "input" and self._reads_pipe(settings)):
                continue
            if name in _MODELS and not self.takes_an_export and export_folder.named_by(source):
                raise export_folder.has_no_weights(source, f"`{self.name}`")
            if locate(source).exists():
                continue
            if name in _MODELS:
                if not locate(f"{source}.index").exists() and not source.endswith(".meta"):  # both name a checkpoint
                    raise files.no_such_model(source)
            elif name in self.patterns:
                files.expand(source)
            else:
                files.existing_file(source)

    def with_input(self, settings: Any) -> contextlib.AbstractContextManager[Any]:
        """Gives the settings to run with. During the block, standard input is a file that their `input` names."""
        return standard_input.as_file(settings) if self._reads_pipe(settings) else contextlib.nullcontext(settings)

    def _reads_pipe(self, settings: Any) -> bool:
        return self.takes_a_pipe and settings.input == standard_input.DASH

    def load(self) -> Callable[[Any], Any]:
        module, _, function = self.workflow.partition(":")
        return getattr(importlib.import_module(module), function)
