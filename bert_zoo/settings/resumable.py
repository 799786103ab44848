"""Settings that know where each value came from: a flag, the run that is resumed, or today's default."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from bert_zoo.console import log
from bert_zoo.settings.schema import REQUIRED, free

OVERWRITE = "Start afresh, and remove the files that an earlier run wrote in --output. All other files stay."


class Default(NamedTuple):
    """A value that is chosen for the user. Its reason follows the word "as" in the log; with none, it is not logged."""

    value: Any
    reason: str = ""


def _origin(default: Any) -> Any:
    return dataclasses.field(default=default, compare=False, repr=False, metadata={"is_origin": True})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resumable:
    """The settings of a command whose output folder stores them.

    Attributes:
        given: The names of those that a flag or a recipe has set to anything but `auto`.
        inherited: The names of those that come from the run that is resumed.
        reasons: Why each was chosen, for those that a default has filled in, now or when that run began.
    """

    output: str = free(REQUIRED)
    overwrite: bool = free(False, OVERWRITE)

    given: frozenset[str] = _origin(frozenset())
    inherited: frozenset[str] = _origin(frozenset())
    reasons: tuple[tuple[str, str], ...] = _origin(())

    def is_open(self, name: str) -> bool:
        """Whether neither a flag, nor the stored run, nor a default has decided a setting."""
        return name not in self.inherited and getattr(self, name) in (None, "auto")

    def was_chosen(self, name: str) -> bool:
        """Whether a default has filled in a setting."""
        return name in dict(self.reasons)

    def with_defaults(self, **defaults: Default) -> Self:
        """Fills in those of the settings that are still open, and logs each with its reason."""
        chosen = {name: default for name, default in defaults.items() if self.is_open(name)}
        for name, (value, reason) in chosen.items():
            log_choice(name, value, reason)
        reasons = (*self.reasons, *((name, default.reason) for name, default in chosen.items()))
        return dataclasses.replace(self, reasons=reasons, **{name: default.value for name, default in chosen.items()})

    def as_json(self, *roles: str) -> dict[str, Any]:
        """The settings that have one of the `roles` of `schema`, or all of them, in plain JSON values."""
        fields = [field for field in dataclasses.fields(self) if "role" in field.metadata]
        names = [field.name for field in fields if not roles or field.metadata["role"] in roles]
        return json.loads(json.dumps({name: getattr(self, name) for name in names}, default=_plain))


def log_choice(name: str, value: Any, reason: str) -> None:
    """Logs a value in the form that its flag takes."""
    if not reason:
        return
    if isinstance(value, bool):
        log.info("Using --%s%s, as %s.", "" if value else "no", name, reason)
    else:
        log.info("Using --%s=%s, as %s.", name, _spelled(value), reason)


def _spelled(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_spelled, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return dict(value) if isinstance(value, Mapping) else str(value)
