"""The encoders or the models of a comparison, at the sizes that it asks for."""

import bisect
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bert_zoo.console import log
from bert_zoo.encoders.backbone import count_parameters
from bert_zoo.errors import UserError, suggest
from bert_zoo.runs import study
from bert_zoo.settings import config_files
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.commands import CompareSettings
from bert_zoo.settings.encoder import EncoderConfig

_FEED_FORWARD_STEP = 8  # a matched feed-forward size is a multiple of this
_MOST_WIDENING = 16  # a matched hidden size is less than so many times the encoder's own
_PARAMETER_TOLERANCE = 0.05


@dataclasses.dataclass(frozen=True)
class Entrant:
    """One encoder of a comparison: a new one, or that of a model."""

    name: str  # as the results show it
    encoder: str | None  # a shipped encoder's name, or a YAML file
    changes: dict[str, Any]  # to its settings, as `--set` gives them
    model: str | None = None  # one of `--models`, in place of `encoder`
    learning_rate: float | None = None  # its own, if the comparison has none for all

    def start(self) -> dict[str, Any]:
        """The settings that make a run start from it."""
        return {"set": self.changes} | ({"model": self.model} if self.model else {"encoder": self.encoder})


def listed(settings: CompareSettings) -> list[Entrant]:
    """What is to be compared, with the baseline first."""
    return _models(settings) if settings.models else _encoders(settings)


def _models(settings: CompareSettings) -> list[Entrant]:
    names = _model_names(settings.models)
    changes_by_name = settings.set_for or {}
    for name in changes_by_name:
        if name not in names:
            raise UserError(f"--set_for: there is no model '{name}'. {suggest(name, names)}")
    return [
        Entrant(name, None, (settings.set or {}) | changes_by_name.get(name, {}), model=source)
        for name, source in zip(names, settings.models, strict=True)
    ]


def _model_names(sources: Sequence[str]) -> list[str]:
    """The last part of each path, with as many more as set it apart from those before. Adding one renames none."""
    if not all(sources):
        raise UserError("--models: one of the names is empty. Remove the spare comma.")
    paths = [source.rstrip("/") if "://" in source else Path(os.path.abspath(source)).as_posix() for source in sources]
    names: dict[str, str] = {}  # by the name of their files, on a file system that ignores case too
    for number, path in enumerate(paths):
        parts = path.split("/")
        endings = ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
        name = next((ending for ending in endings if study.safe_name(ending).lower() not in names), None)
        if name is None or path in paths[:number]:
            raise UserError(f"--models: {sources[number]} is given twice.")
        names[study.safe_name(name).lower()] = name
    return list(names.values())


def _encoders(settings: CompareSettings) -> list[Entrant]:
    """The encoders that `--encoders` names. The baseline comes first: Origin, or else the first one listed."""
    sources: list[str] = []
    for source in settings.encoders:
        sources += encoder_settings.PAPER_ENCODERS if source == "all" else [source]
    names = [Path(source).stem for source in sources]
    if not names or len(set(names)) < len(names):
        raise UserError("--encoders: give at least one, and no name twice. A file is named by its stem.")
    changes_for_all = settings.set or {}
    changes_by_name = settings.set_for or {}
    known_names = [*names, *config_files.shipped("encoders")]
    for name in changes_by_name:
        if name not in known_names:
            raise UserError(f"--set_for: there is no encoder '{name}'. {suggest(name, known_names)}")

    entrants = []
    for name, source in zip(names, sources, strict=True):
        changes = changes_for_all | changes_by_name.get(name, {})
        try:
            encoder_settings.precheck(source, changes, widths_from_model=bool(settings.model))
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        entrants.append(Entrant(name, source, changes))
    return sorted(entrants, key=lambda entrant: entrant.name != "origin")


def matched(entrant: Entrant, encoder: EncoderConfig, target: int) -> Entrant:
    """Resizes an entrant to about `target` parameters.

    Only the feed-forward size changes, if halving or doubling it is enough. Otherwise the hidden size changes first.

    Args:
        entrant: The entrant to resize.
        encoder: Its settings as they stand, with the size of the comparison's vocabulary.
        target: The number of parameters to come near.
    """

    def count(hidden_size: int, feed_forward_size: float) -> int:
        resized = dataclasses.replace(encoder, hidden_size=hidden_size, intermediate_size=_rounded(feed_forward_size))
        return count_parameters(resized)

    hidden_size, feed_forward_size = encoder.hidden_size, encoder.intermediate_size
    if not count(hidden_size, feed_forward_size / 2) <= target <= count(hidden_size, feed_forward_size * 2):
        # The widest that stays within the target, in the encoder's own proportions and with heads of an even size.
        ratio = feed_forward_size / hidden_size
        width_step = 2 * encoder.num_attention_heads
        widths = range(width_step, _MOST_WIDENING * hidden_size, width_step)
        widths_within_target = bisect.bisect(widths, target, key=lambda width: count(width, width * ratio))
        hidden_size = widths[max(0, widths_within_target - 1)]

    # The count is linear in the feed-forward size, so two points give the size that is needed.
    smallest_count = count(hidden_size, _FEED_FORWARD_STEP)
    count_per_step = count(hidden_size, 2 * _FEED_FORWARD_STEP) - smallest_count
    feed_forward_size = _rounded(_FEED_FORWARD_STEP + _FEED_FORWARD_STEP * (target - smallest_count) / count_per_step)
    reached = count(hidden_size, feed_forward_size)
    if abs(reached - target) > _PARAMETER_TOLERANCE * target:
        raise UserError(f"--parameters={target}: the nearest that {entrant.name} can come is {reached:,}.")
    log.info(
        "%s has %s parameters at hidden size %d, feed-forward %d.",
        entrant.name,
        f"{reached:,}",
        hidden_size,
        feed_forward_size,
    )
    sizes = {"hidden_size": hidden_size, "intermediate_size": feed_forward_size}
    return dataclasses.replace(entrant, changes=entrant.changes | sizes)


def _rounded(feed_forward_size: float) -> int:
    return _FEED_FORWARD_STEP * max(1, round(feed_forward_size / _FEED_FORWARD_STEP))
