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
from bert_zoo.workflows.distill import word_vectors

FASTEST = "fastest"  # a value of --student

_LAYERS_FOR_CONTEXT = 2  # a classifier's last block is computed at one token only, so the words meet in the first
_FRAGMENTS_OF_A_TEXT = 3  # together they cost the teacher about as much as the text itself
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


def fastest(teacher: StoredModel, texts: Sequence[str], needs_context: bool) -> dict[str, Any]:
    """As `default`, for the quickest student that can learn the task, and with the `fragments` to cut from each text.

    Args:
        teacher: The teacher.
        texts: What it reads.
        needs_context: Whether the task sets words against each other, which a mean of word vectors cannot do.
    """
    teacher_size = encoder_settings.estimate_parameters(teacher.card.encoder)
    if not needs_context:
        model, layers = None, 0
    elif language.of(texts) == "en" and _LARGEST_SHARE * teacher_size >= defaults.TINY_STUDENT_PARAMETERS:
        model, layers = defaults.TINY_STUDENT, _LAYERS_FOR_CONTEXT
    else:
        usual = default(teacher, texts).value
        model, layers = usual["model"], min(usual["layers"], _LAYERS_FOR_CONTEXT)
    return {"model": model, "layers": layers, "fragments": _FRAGMENTS_OF_A_TEXT}


def open_for(settings: DistillSettings, teacher: StoredModel) -> StartingPoint:
    """Opens the student that the settings name, or that has been chosen for them."""
    if settings.student and not settings.fastest_student:
        return _open_named(settings, teacher)
    chosen = settings.fastest_student or settings.default_student
    assert chosen is not None
    if not chosen["layers"]:
        log.info("The student starts from the word vectors of %s.", settings.model)
        return word_vectors.start(teacher, settings.set or {})
    changes = {"num_hidden_layers": chosen["layers"]} | (settings.set or {})
    source = chosen["model"] or settings.model
    log.info("The student starts from the first %s layers of %s.", changes["num_hidden_layers"], source)
    return _open(teacher, model=source, set=changes, output=settings.output)


def _open_named(settings: DistillSettings, teacher: StoredModel) -> StartingPoint:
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
