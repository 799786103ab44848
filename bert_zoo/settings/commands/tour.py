"""The settings of `quickstart` and `list`."""

from dataclasses import dataclass

from bert_zoo.settings.commands.shared import PathName
from bert_zoo.settings.resumable import Resumable
from bert_zoo.settings.schema import free


@dataclass(frozen=True, kw_only=True)
class QuickstartSettings(Resumable):
    output: PathName = free("runs/quickstart", "The folder for the sample, the models and the export.")


@dataclass(frozen=True, kw_only=True)
class ListSettings:
    pass
