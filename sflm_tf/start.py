"""What a few-shot run starts from: stored weights, and the card of the model that it is to train."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.formatting.template import Piece, Template
from bert_zoo.runs import output_folder
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.store import loading
from bert_zoo.store.stored_model import ModelCard, StoredModel
from bert_zoo.training import dev_rows, lengths
from bert_zoo.training.starting_point import StartingPoint, recorded_casing
from sflm_tf.data import Data
from sflm_tf.prompts import choose as prompt_choice
from sflm_tf.settings import TrainSettings

COMMAND = "sflm train"

_MAX_LENGTH_WITH_DEMONSTRATIONS = 256
_MEASURED_POOL_ROWS = 1000
_PROMPT_TOKENS = 16  # room for a template's own words


class RunStart(NamedTuple):
    """A starting point with its identity, which takes a pass over the weights. All rounds of PET share one."""

    start: StartingPoint
    identity: dict[str, Any]  # what must be the same about the model and the prompt for a run to resume
    row_lengths: np.ndarray  # how many tokens the model reads of some rows, if the defaults follow that
    follows_tokens: bool  # see `dev_rows.FOLLOWS_TOKENS`


def open_model(settings: TrainSettings) -> StoredModel:
    """Opens `--model`. A run that resumes keeps the casing that it began with."""
    lower_case = settings.lower_case
    if lower_case is None and not settings.overwrite:
        lower_case = recorded_casing(settings.output, COMMAND)
    return loading.open_model(settings.model, lower_case, for_training=True)


def earlier_identity(settings: TrainSettings) -> dict[str, Any] | None:
    """The identity of the run that these settings would resume, if there is one."""
    return None if settings.overwrite else output_folder.earlier_identity(settings.output, COMMAND)


def open_start(settings: TrainSettings, data: Data, follows_tokens: bool = True) -> RunStart:
    """Opens `--model`, and settles the length, the template and the label words.

    `follows_tokens` is false for a model that only helps a run which lacks `dev_rows.FOLLOWS_TOKENS`.
    """
    stored = open_model(settings)
    encoder = encoder_settings.resolve(None, settings.set, stored.card.encoder)
    follows_tokens = follows_tokens and dev_rows.follows_tokens(earlier_identity(settings))
    row_lengths = _row_lengths(settings, data, stored) if follows_tokens else lengths.UNMEASURED
    limit = encoder.max_position_embeddings
    if settings.method == "embedding" and stored.card.sentence and row_lengths.any():
        limit = min(limit, max(lengths.USUAL, stored.card.sentence.max_length))  # it was trained on no more
    max_length = settings.max_length or lengths.to_hold(row_lengths, _usual_length(settings, data), limit)
    card = dataclasses.replace(
        stored.card.bare(),
        encoder=encoder,
        max_length=max_length,
        labels=data.labels,
        columns=data.columns,
        metrics=data.metrics,
        origin=settings.model,
    )
    if settings.method == "ft":
        start = _with_classifier(card, stored, data)
    elif settings.method == "embedding":
        start = _with_linear_head(card, stored, data, settings)
    else:
        start = with_prompt(StartingPoint(card, stored), data, settings)
    return RunStart(start, _identity(start), row_lengths.clip(max=max_length), follows_tokens)


def _row_lengths(settings: TrainSettings, data: Data, stored: StoredModel) -> np.ndarray:
    """The lengths of a user's rows, [rows]. A task has its own length, and demonstrations fill whatever there is."""
    if data.task or data.train is None or prompt_choice.uses_demonstrations(settings, data):
        return lengths.UNMEASURED
    rows = [*data.train.examples, *data.pool_sample(_MEASURED_POOL_ROWS)]
    has_template = settings.method not in ("ft", "embedding")
    return lengths.of_rows(stored.card.tokenizer, rows) + has_template * _PROMPT_TOKENS


def _usual_length(settings: TrainSettings, data: Data) -> int:
    if prompt_choice.uses_demonstrations(settings, data):
        return _MAX_LENGTH_WITH_DEMONSTRATIONS
    return data.task.max_length if data.task else lengths.USUAL


def _with_classifier(card: ModelCard, stored: StoredModel, data: Data) -> StartingPoint:
    """The paper's plain fine-tuning. Where the family's own classifier brings a fresh pooler, so does this one."""
    card = dataclasses.replace(card, kind="classifier", template=_classifier_template(data.text_count or 1))
    if card.family.classifier_has_own_pooler:
        stored = stored.without("encoder/pooler")
    return StartingPoint(card, stored).for_head(card, "classifier")


def _with_linear_head(card: ModelCard, stored: StoredModel, data: Data, settings: TrainSettings) -> StartingPoint:
    """A classifier whose one dense layer reads the text's vector, pooled as a sentence encoder was trained to."""
    if not data.labels:
        raise UserError(f"{settings.task}: a linear head needs classes, and this task has scores. Use --method=sflm.")
    prompt_choice.check_classes(data)
    pipeline = loading.open_model(settings.model).card.sentence
    pools_first_token = pipeline is not None and pipeline.pooling == ("cls",)
    encoder = dataclasses.replace(
        card.encoder,
        use_pooler=False,
        classifier_pooling="cls" if pools_first_token else "mean",
        classifier_normalize=True,
    )
    template = card.plain_template(pair=data.text_count == 2)
    card = dataclasses.replace(card, kind="classifier", encoder=encoder, template=template)
    return StartingPoint(card, stored.without("classifier"))


def _classifier_template(text_count: int) -> Template:
    """`[CLS] A [SEP]` or `[CLS] A [SEP] B [SEP]`. As in the paper, a pair has one separator between, in any family."""
    pieces = [Piece("cls")]
    for index in range(text_count):
        pieces += [Piece("text", index, segment=index, edits=("strip",)), Piece("sep", segment=index)]
    return tuple(pieces)


def with_prompt(start: StartingPoint, data: Data, settings: TrainSettings) -> StartingPoint:
    """The start with the template, the label words and any demonstrations that the flags and these rows give."""
    card, stored = start.card, start.stored
    assert stored is not None
    assert card.max_length is not None
    describes_demonstrations = settings.similarity_filter or settings.draws
    if describes_demonstrations and not prompt_choice.uses_demonstrations(settings, data):
        raise UserError("--similarity_filter and --draws are about demonstrations, so they need --demonstrations.")
    if not stored.has("masked_lm"):
        raise UserError(
            f"{settings.model}: it has no masked-LM head, which a prompt needs. "
            "Start from a pre-trained model, or use --method=embedding."
        )
    embedder = None
    if settings.similarity_filter:
        embedder = loading.open_model(settings.similarity_filter, with_pipeline=False)
    template, prompt = prompt_choice.choose(settings, data, start, card.max_length)
    return StartingPoint(
        dataclasses.replace(card, kind="prompt", template=template, prompt=prompt, embedder=embedder), stored
    )


def _identity(start: StartingPoint) -> dict[str, Any]:
    card = start.card
    prompt = dataclasses.asdict(card.prompt) if card.prompt else None
    return start.identity() | {
        "max_length": card.max_length,
        "template_sha256": files.digest_json([piece.to_json() for piece in card.template or ()]),
        "label words or demonstrations_sha256": files.digest_json(prompt),
        "similarity_filter_sha256": files.digest(card.embedder.weight_files) if card.embedder else None,
    }
