"""The model from which a student starts."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.settings import config_files, defaults
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.commands import DistillSettings, StartSettings
from bert_zoo.settings.resumable import Default
from bert_zoo.store.stored_model import StoredModel
from bert_zoo.tokenization import language
from bert_zoo.training.starting_point import StartingPoint, open_start

_USUAL_SHARE = 1 / 3  # of the teacher's parameters
_LARGEST_SHARE = 0.4  # for a published model, which learns better than the teacher's own first layers


def default(teacher: StoredModel, texts: Sequence[str]) -> Default:
    """The student of a teacher that reads `texts`: the first `layers` of a `model`, which is None for the teacher."""
    encoder = teacher.card.encoder
    teacher_size = encoder_settings.estimate_parameters(encoder)
    published = defaults.models_for(language.of(texts))
    if published.student_parameters <= _LARGEST_SHARE * teacher_size:
        return Default({"model": published.student, "layers": defaults.STUDENT_LAYERS})

    def is_small_enough(layers: int) -> bool:
        size = encoder_settings.estimate_parameters(dataclasses.replace(encoder, num_hidden_layers=layers))
        return size <= _USUAL_SHARE * teacher_size

    layers = max(filter(is_small_enough, range(1, encoder.num_hidden_layers)), default=1)
    return Default({"model": None, "layers": layers})


def open_default(settings: DistillSettings, teacher: StoredModel) -> StartingPoint:
    assert settings.default_student is not None
    changes = {"num_hidden_layers": settings.default_student["layers"]} | (settings.set or {})
    source = settings.default_student["model"] or settings.model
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
