"""The only reader and writer of our model folders. docs/model-folder.md gives the format."""

import dataclasses
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors.numpy

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import files
from bert_zoo.formatting.template import Piece, Template
from bert_zoo.layers.base import stored_weights
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings import schema
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import safetensors_file, size_check
from bert_zoo.store.families import registry
from bert_zoo.store.foreign.hf_tokenizer_json import PairFormat
from bert_zoo.store.stored_model import POSITIONS, ModelCard, StoredModel
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.tokenization.tokenizer import Tokenizer

FORMAT_VERSION = 3
CARD = "zoo.json"
SIDE_CARD = "zoo_card.json"  # the same, beside weights in another format
WEIGHTS = "model.safetensors"
EMBEDDER = "embedder"
SCORES = "dev_scores.json"
_SCORES_VERSION = 1

# The card's fields that zoo.json holds as plain JSON. The others have code of their own.
_PLAIN_FIELDS = [
    field
    for field in dataclasses.fields(ModelCard)
    if field.name not in ("encoder", "tokenizer", "family_name", "pair_format", "template", "embedder", "settings")
]


def file_names(card: ModelCard) -> list[str]:
    """The paths, within its folder, of the files that `write` makes for this model."""
    names = [CARD, WEIGHTS, *card.tokenizer.files()]
    if card.embedder:
        names += [f"{EMBEDDER}/{name}" for name in file_names(card.embedder.card)]
    return names


def write(folder: Path, card: ModelCard, model: keras.Model) -> None:
    """Stores a model that has been built, with the card that describes it."""
    _write(folder, card, {name: weight.numpy() for name, weight in stored_weights(model).items()})


def copy(folder: Path, model: StoredModel) -> None:
    """Stores a model that was opened from any format."""
    _write(folder, model.card, model.arrays())


def _write(folder: Path, card: ModelCard, tensors: dict[str, np.ndarray]) -> None:
    """Each file is staged and renamed. zoo.json goes last, so a folder that has it is whole."""
    with files.staged(folder / WEIGHTS) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors))
    tokenizer_files.write(card.tokenizer, folder)
    write_card(folder / CARD, card, pooler="encoder/pooler/kernel" in tensors)


def write_card(path: Path, card: ModelCard, pooler: bool) -> None:
    """Writes zoo.json or zoo_card.json, and the folder of its embedder. `pooler` says if the weights have one."""
    if card.embedder:
        copy(path.parent / EMBEDDER, card.embedder)
    pieces = None if card.template is None else [piece.to_json() for piece in card.template]
    values = {
        "format_version": FORMAT_VERSION,
        **{field.name: _as_json(getattr(card, field.name)) for field in _PLAIN_FIELDS},
        "family": card.family.name,
        "pair_format": None if card.pair_format is None else card.pair_format._asdict(),
        "encoder": card.encoder.to_dict(),
        "tokenizer": tokenizer_files.describe(card.tokenizer),
        "template": pieces,
        "embedder": card.embedder is not None,
        "pooler": pooler,
        "settings": card.settings,
    }
    files.write_json(path, values)


def write_scores(folder: Path, scores: Mapping[str, Any]) -> None:
    """Stores how the model that a run keeps scored on its dev rows."""
    files.write_json(folder / SCORES, {"format_version": _SCORES_VERSION, **scores})


def _as_json(value: Any) -> Any:
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) and not isinstance(value, type) else value


def read(folder: Path) -> StoredModel:
    """Opens a model folder. Its tensors are read only when they are asked for."""
    return _read(folder, may_have_embedder=True)


def _read(folder: Path, may_have_embedder: bool) -> StoredModel:
    path = folder / CARD
    with files.versioned_json(path, FORMAT_VERSION) as values:
        if not may_have_embedder:
            values["embedder"] = False  # an embedder only embeds, so it has no use for one of its own
        encoder = encoder_settings.parse(values["encoder"], str(path))
        card = _parse_card(path, values, encoder, tokenizer_files.read(folder, values["tokenizer"]))
    weights = folder / WEIGHTS
    tensors = safetensors_file.open_tensors(weights)
    size_check.check(encoder, str(path), [weights], has_positions=POSITIONS in tensors)
    return StoredModel(str(folder), card, tensors, (weights,), pooler_is_optional=not values.get("pooler", True))


def with_side_card(model: StoredModel, folder: Path) -> StoredModel:
    """Adds what `convert` noted because a foreign format has no place for it: labels, template, prompt and casing."""
    path = folder / SIDE_CARD
    if not path.is_file():
        return model
    with files.versioned_json(path, FORMAT_VERSION) as values:
        tokenizer = model.card.tokenizer
        if not _is_described_by(tokenizer, values["tokenizer"]):
            tokenizer = tokenizer_files.read(folder, values["tokenizer"])
        card = _parse_card(path, values, model.card.encoder, tokenizer)
        pooler_is_optional = model.pooler_is_optional or not values["pooler"]
    card = dataclasses.replace(card, family_name=model.card.family_name)
    return dataclasses.replace(model, card=card, pooler_is_optional=pooler_is_optional, is_foreign=False)


def _is_described_by(tokenizer: Tokenizer, description: Mapping[str, Any]) -> bool:
    return all(description.get(key) == value for key, value in tokenizer.settings().items())


def _parse_card(path: Path, values: Mapping[str, Any], encoder: EncoderConfig, tokenizer: Tokenizer) -> ModelCard:
    """A key that is absent or null has its field's default, but every card says what its kind and labels are."""

    def parsed(key: str, expected_type: Any) -> Any:
        is_absent = values.get(key) is None and key not in ("kind", "labels")
        return None if is_absent else schema.convert(values[key], expected_type, f"{path}: {key}")

    plain = {field.name: parsed(field.name, field.type) for field in _PLAIN_FIELDS}
    pair_format = parsed("pair_format", dict[str, int])
    card = ModelCard(
        **{name: value for name, value in plain.items() if value is not None},
        encoder=encoder,
        tokenizer=tokenizer,
        family_name=parsed("family", str),
        pair_format=PairFormat(**pair_format) if pair_format else None,
        template=parsed("template", tuple[Piece, ...]),
        embedder=_read(path.parent / EMBEDDER, may_have_embedder=False) if values.get("embedder") else None,
        settings=values["settings"],
    )
    _check_card(card, path)
    return card


def _check_card(card: ModelCard, path: Path) -> None:
    """Refuses values that have the right types, but that no model can have."""
    if card.family_name is not None and card.family_name not in registry.FAMILIES:
        raise UserError(f"{path}: this release knows no family '{shorten(card.family_name)}'. Upgrade bert-zoo.")
    if card.max_length is not None and not 1 <= card.max_length <= encoder_settings.LIMITS["max_position_embeddings"]:
        raise UserError(f"{path}: no model has the max_length {shorten(card.max_length)}. Restore the file.")
    if card.temperature is not None and not card.temperature > 0:
        raise UserError(f"{path}: its temperature must be above 0, not {card.temperature}. Restore the file.")
    if card.pair_format not in (None, *itertools.product((1, 2), (0, 1))):
        raise UserError(f"{path}: its pair_format is damaged. Restore the file.")
    if card.kind != "pretrained" and not _is_usable(card.template, card.encoder.vocab_size):
        raise UserError(f"{path}: its template is damaged. Restore the file.")
    if card.sentence:
        card.sentence.check_widths(card.encoder.hidden_size, str(path))
    if card.named_prompts:
        card.named_prompts.check_default(str(path))


def _is_usable(pieces: Template | None, vocab_size: int) -> bool:
    """Whether a template has one text or two, at most two segments, and only ids that the model has."""
    if not pieces:
        return False
    text_indices = {piece.index for piece in pieces if piece.kind == "text"}
    segments_exist = all(piece.segment in (0, 1) for piece in pieces)
    ids_exist = all(0 <= token_id < vocab_size for piece in pieces for token_id in piece.ids)
    return text_indices in ({0}, {0, 1}) and segments_exist and ids_exist
