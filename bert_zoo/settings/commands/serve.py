"""The settings of `serve`."""

from dataclasses import dataclass

from bert_zoo.settings.commands.shared import ModelName
from bert_zoo.settings.schema import REQUIRED, setting


@dataclass(frozen=True, kw_only=True)
class ServeSettings:
    model: ModelName = setting(
        REQUIRED, "An export, or one numbered version of it. Any other model is first exported to a temporary folder."
    )
    port: int = setting(8501, "The port to listen on. 0 takes any free one.", least=0, most=65535)
    host: str = setting("127.0.0.1", "The address to listen on. 0.0.0.0 lets other machines in, with no password.")
    name: str | None = setting(None, "The NAME in /v1/models/NAME. Default: that of the model's folder.")
