"""The settings of `quickstart` and `list`."""

from dataclasses import dataclass

from bert_zoo.settings.commands.shared import OVERWRITE, PathName
from bert_zoo.settings.schema import setting


@dataclass(frozen=True, kw_only=True)
class QuickstartSettings:
    output: PathName = setting("runs/quickstart", "The folder for the sample, the models and the export.")
    overwrite: bool = setting(False, OVERWRITE)


@dataclass(frozen=True, kw_only=True)
class ListSettings:
    pass
