"""The model from which a student starts."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.runs import output_folder
from bert_zoo.settings import config_files
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.commands import DistillSettings, StartSettings
from bert_zoo.store.stored_model import StoredModel
from bert_zoo.tokenization import language
from bert_zoo.training.starting_point import StartingPoint, open_start

COMMAND = "distill"

_USUAL_SHARE = 1 / 3  # of the teacher's parameters
_LARGEST_SHARE = 0.4  # for a published model, which learns better than the teacher's own first layers


class Choice(NamedTuple):
    """A default student: the first `layers` blocks of `model`, or of the teacher if that is None."""

    model: str | None
    layers: int


class _Published(NamedTuple):
    choice: Choice
    parameters: int


_ENGLISH = _Published(Choice("hf://sentence-transformers/all-MiniLM-L6-v2", 6), 22_700_000)
_MULTILINGUAL = _Published(Choice("hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 6), 107_000_000)


def choose(settings: DistillSettings, teacher: StoredModel, texts: Sequence[str]) -> Choice:
    """The default student for a teacher that reads `texts`. A run that resumes keeps the one that it began with."""
    earlier = None if settings.overwrite else output_folder.earlier_identity(settings.output, COMMAND)
    if earlier and earlier["default_student"]:
        return Choice(*earlier["default_student"])

    encoder = teacher.card.encoder
    teacher_size = encoder_settings.estimate_parameters(encoder)
    published = _ENGLISH if language.of(texts) == "en" else _MULTILINGUAL
    if published.parameters <= _LARGEST_SHARE * teacher_size:
        return published.choice

    def is_small_enough(layers: int) -> bool:
        size = encoder_settings.estimate_parameters(dataclasses.replace(encoder, num_hidden_layers=layers))
        return size <= _USUAL_SHARE * teacher_size

    return Choice(None, max(filter(is_small_enough, range(1, encoder.num_hidden_layers)), default=1))


def open_default(settings: DistillSettings, teacher: StoredModel, choice: Choice) -> StartingPoint:
    changes = {"num_hidden_layers": choice.layers} | (settings.set or {})
    source = choice.model or settings.model
    log.info("The student starts from the first %s layers of %s.", changes["num_hidden_layers"], source)
    return _open(teacher, model=source, set=changes, output=settings.output)


def open_named(settings: DistillSettings, teacher: StoredModel) -> StartingPoint:
    """Opens `--student`. An encoder gets the teacher's vocabulary, and its weights too unless `--set` has a width."""
    name, changes = str(settings.student), settings.set or {}
    is_encoder = name in config_files.shipped("encoders") or name.endswith((".yaml", ".yml"))
    if not is_encoder:
        source = {"model": name}
    elif changes.keys() & set(encoder_settings.WIDTHS):
        log.info("--set gives the student widths of its own, so it starts from random weights.")
        source = {"encoder": name}
    else:
        source = {"encoder": name, "model": settings.model}
    return _open(teacher, **source, set=changes, output=settings.output)


def _open(teacher: StoredModel, **fields: Any) -> StartingPoint:
    # The teacher's casing is the one that it answers with, whatever a run that trained it further would choose.
    tokenizer = teacher.card.tokenizer
    offered = tokenizer if fields.get("model") == teacher.source else None
    try:
        return open_start(StartSettings(**fields), lambda: tokenizer, offered)
    except UserError as error:
        raise UserError(f"The student cannot be built. {error}") from None
