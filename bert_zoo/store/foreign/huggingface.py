"""Reads Hugging Face models of every family, heads included. `huggingface_writer.py` writes them."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bert_zoo.console import log
from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import files
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings import schema
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import safetensors_file, size_check, weight_names
from bert_zoo.store.families import registry
from bert_zoo.store.families.base import Family, Head
from bert_zoo.store.foreign import hf_tokenizer, linear_head, sentence_transformers, task_cards
from bert_zoo.store.foreign.hf_tokenizer_json import PairFormat
from bert_zoo.store.foreign.hub import ModelFiles
from bert_zoo.store.stored_model import POSITIONS, ModelCard, StoredModel
from bert_zoo.store.weight_names import ReadTensor
from bert_zoo.tokenization.wordpiece import WordPiece

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
# All that is needed to tell whether a model can be read.
SMALL_FILES = (CONFIG, *hf_tokenizer.FILE_NAMES, *sentence_transformers.FILE_NAMES)

# How the name of a class in `transformers` ends, for each task head.
CLASS_SUFFIXES: dict[Head, str] = {
    "classifier": "ForSequenceClassification",
    "choice": "ForMultipleChoice",
    "span": "ForQuestionAnswering",
    "tagger": "ForTokenClassification",
}
PROBLEM_TYPES: dict[task_cards.Problem, str] = {
    "classes": "single_label_classification",
    "multi_label": "multi_label_classification",
    "scores": "regression",
}

_INDEX = "model.safetensors.index.json"
_ROBERTA_PAIRS = PairFormat(separators=2, second_segment=0)
_BUFFERS = (".position_ids", ".token_type_ids")  # constants that older files hold among the weights


def _read_card(model: ModelFiles) -> ModelCard:
    """The card of a model's encoder and tokenizer, for which no weights are needed."""
    config = _read_config(model)
    family = registry.of_checkpoint(config.get("model_type", "bert"), model.source)
    encoder = parse_config(family, config, _declared_head(config), model.source)
    tokenizer = hf_tokenizer.read(model.folder, model.source)
    card = ModelCard(encoder=encoder, tokenizer=tokenizer, family_name=family.name)
    return dataclasses.replace(card, pair_format=_unusual_pair_format(model, card))


def _unusual_pair_format(model: ModelFiles, card: ModelCard) -> PairFormat | None:
    """How `transformers` joins two texts for this model, or None if that is as its family does."""
    family = card.family
    usual = PairFormat(family.pair_separators, second_segment=1)
    stated = hf_tokenizer.pair_format(model.folder, model.source)
    if stated is None and family.pair_separators == 1 and not isinstance(card.tokenizer, WordPiece):
        stated = _ROBERTA_PAIRS  # with no tokenizer.json, the tokenizer's class decides
    separators, second_segment = stated or usual
    if not card.reads_second_segment():  # the number makes no difference
        second_segment = usual.second_segment
    elif not family.uses_segments:  # the table has a second row, but it was never trained
        second_segment = 0
    actual = PairFormat(separators, second_segment)
    return None if actual == usual else actual


def read(model: ModelFiles, with_pipeline: bool = True) -> StoredModel:
    """A whole model. Its weights are fetched only once all else is known to be readable.

    Args:
        model: Its files, with `SMALL_FILES` fetched.
        with_pipeline: Whether to read what sentence-transformers does around the encoder, if anything.
    """
    config = _read_config(model)
    card = _read_card(model)
    encoder = card.encoder
    length = _usual_length(model, encoder, with_pipeline)
    if linear_head.is_in(model, config):
        return _read_with_linear_head(model, config, card, length)
    cross_encoder = None
    if with_pipeline:
        pipeline = sentence_transformers.read_pipeline(model, encoder.hidden_size, length)
        card = dataclasses.replace(card, sentence=pipeline, named_prompts=sentence_transformers.read_prompts(model))
        cross_encoder = sentence_transformers.read_cross_encoder(model, config)

    stored, head = _read_weights(model, config, card)
    # A class of the user's own may do anything before its last layer, so `convert` must vouch for that one.
    if head == "pretraining" or head != _declared_head(config):
        return dataclasses.replace(stored, unread_head=sentence_transformers.unread_head(model))
    card = _with_task(stored, head, config, cross_encoder)
    return dataclasses.replace(stored, card=dataclasses.replace(card, max_length=length))


def _read_with_linear_head(model: ModelFiles, config: Mapping[str, Any], card: ModelCard, length: int) -> StoredModel:
    pipeline = sentence_transformers.read_pipeline(model, card.encoder.hidden_size, length, linear_head.ORDER)
    stored, _ = _read_weights(model, config, dataclasses.replace(card, sentence=pipeline))
    stored = linear_head.from_pipeline(stored, model)
    card = _with_task(stored, "classifier", config, None)
    return dataclasses.replace(stored, card=dataclasses.replace(card, max_length=length))


def _read_weights(model: ModelFiles, config: Mapping[str, Any], card: ModelCard) -> tuple[StoredModel, Head]:
    """The model with its tensors under our names, and the head that they include."""
    encoder, family = card.encoder, card.family
    weight_files = _fetch_weights(model)
    their_tensors = _open_tensors(weight_files, card)
    head = _stored_head(card, _declared_head(config), their_tensors)
    table = family.weight_table(encoder, head)
    size_check.check(encoder, f"{model.source}: {CONFIG}", weight_files, has_positions=POSITIONS in table)
    size_check.check_vocabulary(encoder, card.tokenizer.size, model.source)

    tensors = weight_names.rename(their_tensors, table)
    if POSITIONS in tensors:
        read_whole_table = tensors[POSITIONS]
        first = _first_position(family, config, model.source)
        tensors[POSITIONS] = lambda: np.atleast_1d(read_whole_table())[first:]
    if "masked_lm/transform/kernel" in tensors:
        tensors |= family.implied_tensors(config, encoder)
    if card.sentence:
        tensors |= sentence_transformers.read_tensors(model)
    foreign_names = {ours: place.name for ours, place in table.items()}
    stored = StoredModel(
        model.source, card, tensors, weight_files, foreign_names, pooler_is_optional=True, is_foreign=True
    )
    if stored.has("masked_lm") and not config.get("tie_word_embeddings", True):
        log.warning(
            "%s: its masked-LM head is not tied to the embeddings, so it is left out. "
            "For prompts, choose another model, or give it a new head with `pretrain`.",
            model.source,
        )
        stored = stored.without("masked_lm")
    return stored, head


def _read_config(model: ModelFiles) -> dict[str, Any]:
    if not (model.folder / CONFIG).is_file():
        raise UserError(f"{model.source}: it has no {CONFIG}, so it is not a model that can be read.")
    return files.read_json(model.folder / CONFIG)


def parse_config(family: Family, config: Mapping[str, Any], head: Head, source: str) -> EncoderConfig:
    """Our config for a `config.json`, which is refused if it asks for anything that we do not compute."""
    for key, required in family.required_config.items():
        if config.get(key) not in (None, required):
            raise family.unsupported(source, f"{key}={shorten(config[key])}")
    where = f"{source}: {CONFIG}"
    values = family.read_config(config, head, source)
    rows = schema.convert(values["max_position_embeddings"], int, f"{where}: max_position_embeddings")
    values["max_position_embeddings"] = rows - _first_position(family, config, source)
    return encoder_settings.parse(values | {"variant": family.variant}, where)


def _first_position(family: Family, config: Mapping[str, Any], source: str) -> int:
    pad_token_id = schema.convert(config.get("pad_token_id"), int | None, f"{source}: {CONFIG}: pad_token_id")
    first = family.first_position(pad_token_id)
    if first < 0:
        raise family.unsupported(source, f"pad_token_id={pad_token_id}")
    return first


def _usual_length(model: ModelFiles, encoder: EncoderConfig, with_pipeline: bool) -> int:
    """The length at which the model's own library cuts a text. A tokenizer with no limit states a huge one."""
    limit = sentence_transformers.stated_length(model) if with_pipeline else None
    limit = limit or model.optional_json("tokenizer_config.json").get("model_max_length")
    if isinstance(limit, int) and 0 < limit < encoder.max_position_embeddings:
        return limit
    return encoder.max_position_embeddings


def _fetch_weights(model: ModelFiles) -> tuple[Path, ...]:
    """The files that hold the weights: one, or the shards that an index lists."""
    model.fetch([WEIGHTS, _INDEX], show_progress=True)
    if (model.folder / _INDEX).is_file():
        shards = _shard_names(model)
        model.fetch(shards, show_progress=True)
        return tuple(model.folder / name for name in shards)
    if not (model.folder / WEIGHTS).is_file():
        raise UserError(
            f"{model.source}: it has no {WEIGHTS}. Pickled weights are not read, as loading them can run code; "
            "`save_pretrained` in transformers converts them."
        )
    return (model.folder / WEIGHTS,)


def _shard_names(model: ModelFiles) -> list[str]:
    weight_map = files.read_json(model.folder / _INDEX).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise UserError(f"{model.source}: {_INDEX} has no weight_map. Copy or download the model again.")
    names = sorted({str(name) for name in weight_map.values()})
    for name in names:
        if not re.fullmatch(r"\w[\w .-]*", name):
            raise UserError(
                f"{model.source}: {_INDEX} names '{shorten(name)}', which is not a file in the model's own folder. "
                "Put every shard beside the index."
            )
    return names


def _open_tensors(weight_files: tuple[Path, ...], card: ModelCard) -> dict[str, ReadTensor]:
    """The weights under the names that today's `transformers` gives them in a model with a head."""
    family = card.family
    encoder_names = {place.name for place in family.encoder_table(card.encoder).values()}
    tensors = {}
    for path in weight_files:
        for name, read in safetensors_file.open_tensors(path).items():
            name = re.sub(r"\.gamma$", ".weight", name)
            name = re.sub(r"\.beta$", ".bias", name)
            if f"{family.prefix}.{name}" in encoder_names:  # a model that was saved with no head has no prefix
                name = f"{family.prefix}.{name}"
            if not name.endswith(_BUFFERS):
                tensors[name] = read
    for copy, original in family.tied_weights.items():
        if copy in tensors:
            tensors.setdefault(original, tensors.pop(copy))
    return tensors


def _declared_head(config: Mapping[str, Any]) -> Head:
    """The head of the class that the model was saved from."""
    classes = config.get("architectures")
    name = classes[0] if isinstance(classes, list) and classes else None
    for family in registry.FAMILIES.values():
        for head, suffix in CLASS_SUFFIXES.items():
            if name == family.class_prefix + suffix:
                return head
    return "pretraining"


def _stored_head(card: ModelCard, declared: Head, tensors: Mapping[str, ReadTensor]) -> Head:
    """The head whose weights are there. A config may name a class that its weights were not saved from."""
    candidates: tuple[Head, ...] = (declared, "pretraining", "classifier", "span")
    for head in candidates:
        table = card.family.head_table(card.encoder, head)
        if any(place.name in tensors for place in table.values()):
            return head
    return "pretraining"


def _with_task(
    stored: StoredModel,
    head: Head,
    config: Mapping[str, Any],
    cross_encoder: sentence_transformers.CrossEncoder | None,
) -> ModelCard:
    """The complete card of a fine-tuned model."""
    if head == "span":
        return task_cards.reader(stored.card, "span")
    if head == "choice":
        return task_cards.reader(stored.card, "question")
    if head == "tagger":
        return task_cards.tagger(stored.card, _output_names(stored, "tagging", config))
    names = _output_names(stored, "classifier", config)
    problems = [problem for problem, name in PROBLEM_TYPES.items() if name == config.get("problem_type")]
    problem = problems[0] if problems else "classes"
    card = task_cards.classifier(stored.card, names, problem, pair=cross_encoder is not None)
    if cross_encoder and len(names) == 1:
        return dataclasses.replace(card, score_activation=cross_encoder.score_activation)
    return card


def _output_names(stored: StoredModel, head: str, config: Mapping[str, Any]) -> tuple[str, ...]:
    numbers = task_cards.numbered(stored.output_count(head))
    id2label = config.get("id2label")
    if not id2label:
        return numbers
    if isinstance(id2label, dict) and id2label.keys() == set(numbers):
        names = tuple(str(id2label[number]) for number in numbers)
        if len(set(names)) == len(names):
            return names
    log.warning(
        "%s: id2label does not give each of its %d outputs a name of its own, so they are numbered. "
        "`bert-zoo convert --to=zoo --labels=...` names them.",
        stored.source,
        len(numbers),
    )
    return numbers
