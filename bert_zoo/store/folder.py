"""The only reader and writer of our model folders. docs/model-folder.md gives the format."""

import dataclasses
from pathlib import Path

import keras
import numpy as np
import safetensors.numpy

from bert_zoo import architecture, config, files
from bert_zoo.errors import UserError
from bert_zoo.layers.parts import stored_weights
from bert_zoo.store.stored import ModelCard, StoredModel, open_safetensors
from bert_zoo.text import storage
from bert_zoo.text.cloze import Prompt
from bert_zoo.text.template import Piece

FORMAT_VERSION = 1
CARD = "zoo.json"
WEIGHTS = "model.safetensors"
EMBEDDER = "embedder"
FILE_NAMES = (CARD, WEIGHTS, EMBEDDER, *storage.FILE_NAMES)

_KINDS = ("pretrained", "classifier", "prompt")


def write(folder: Path, card: ModelCard, model: keras.Model) -> None:
    _write(folder, card, {name: weight.numpy() for name, weight in stored_weights(model).items()})


def copy(folder: Path, model: StoredModel) -> None:
    _write(folder, model.card, {name: np.ascontiguousarray(read()) for name, read in model.tensors.items()})


def _write(folder: Path, card: ModelCard, tensors: dict[str, np.ndarray]) -> None:
    """Each file is staged and renamed. zoo.json goes last, so a folder that has it is whole."""
    with files.staged(folder / WEIGHTS) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors))
    if card.embedder:
        copy(folder / EMBEDDER, card.embedder)
    stored = {field.name: getattr(card, field.name) for field in dataclasses.fields(card)}
    stored["encoder"] = dataclasses.asdict(card.encoder)
    stored["tokenizer"] = storage.write(card.tokenizer, folder)
    stored["template"] = card.template and [piece.to_json() for piece in card.template]
    stored["prompt"] = card.prompt and dataclasses.asdict(card.prompt)
    stored["embedder"] = card.embedder is not None
    files.write_json(folder / CARD, {"format_version": FORMAT_VERSION, **stored})


def read(folder: Path) -> StoredModel:
    source = str(folder / CARD)
    with files.versioned_json(folder / CARD, FORMAT_VERSION) as stored:
        if stored["kind"] not in _KINDS:
            raise UserError(f"{source}: this release knows no model of kind '{stored['kind']}'. Upgrade bert-zoo.")
        card = ModelCard(
            kind=stored["kind"],
            encoder=architecture.parse(stored["encoder"], source),
            tokenizer=storage.read(folder, stored["tokenizer"]),
            template=config.convert(stored["template"], tuple[Piece, ...] | None, source),
            max_length=config.convert(stored["max_length"], int | None, source),
            labels=tuple(stored["labels"]),
            prompt=config.convert(stored.get("prompt"), Prompt | None, source),
            embedder=read(folder / EMBEDDER) if stored.get("embedder") else None,
            columns=tuple(stored["columns"]),
            metrics=tuple(stored["metrics"]),
            settings=stored["settings"],
            origin=stored["origin"],
        )
    return StoredModel(str(folder), card, open_safetensors(folder / WEIGHTS), (folder / WEIGHTS,))
