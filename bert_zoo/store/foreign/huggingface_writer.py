"""Writes a model as a folder that `transformers` and sentence-transformers open."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.formatting.template import text_count
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import weight_names
from bert_zoo.store.families import registry
from bert_zoo.store.families.base import Family, Head
from bert_zoo.store.foreign import hf_tokenizer, huggingface, linear_head, sentence_transformers_writer, task_cards
from bert_zoo.store.stored_model import POSITIONS, ModelCard, StoredModel


def check(stored: StoredModel) -> None:
    """Refuses a model that no class of `transformers` computes."""
    card, head = stored.card, _head_of(stored)
    family = _family_of(stored)
    if card.reads_second_segment() and not family.uses_segments:
        raise UserError(
            f"{stored.source}: the hf format cannot hold segment embeddings in a {family.title} model. "
            "Keep it in our format."
        )
    # Whatever the family's config has no key for comes back changed.
    read_back = huggingface.parse_config(family, _config(stored), head, stored.source)
    ours = _encoder_choices(card.encoder) | _head_choices(card.encoder, stored, family)
    theirs = _encoder_choices(read_back) | _head_choices(read_back, stored, family)
    if not card.encoder.use_token_type:  # a table of zeros stands in for the one that we do not have
        del ours["use_token_type"]
    for key, value in ours.items():
        if theirs[key] != value:
            remedy = (
                "Keep it in our format." if key in _encoder_choices(read_back) else "--noheads converts the encoder."
            )
            raise UserError(
                f"{stored.source}: the hf format cannot hold {key}={value} in a {family.title} model. {remedy}"
            )


def _encoder_choices(encoder: EncoderConfig) -> dict[str, Any]:
    """The values of our config that change the encoder's outputs, and that some family has no key for."""
    return {
        "layer_norm_eps": encoder.layer_norm_eps,
        "embedding_size": encoder.embedding_width,
        "use_bias": encoder.use_bias,
        "use_token_type": encoder.use_token_type,
    }


def _head_choices(encoder: EncoderConfig, stored: StoredModel, family: Family) -> dict[str, Any]:
    """The same for the outputs of the heads that `stored` has."""
    head = _head_of(stored)
    choices: dict[str, Any] = {}
    if stored.has("masked_lm"):
        choices["masked_lm_act"] = encoder.masked_lm_act or encoder.hidden_act
    if head in family.heads_behind_pooler or stored.has("next_sentence"):
        choices["use_pooler"] = encoder.use_pooler
        choices["pooler_act"] = encoder.pooler_act
    if head in ("classifier", "choice"):
        choices["classifier_pooling"] = encoder.classifier_pooling
        choices["classifier_normalize"] = encoder.classifier_normalize
    return choices


def _family_of(stored: StoredModel) -> Family:
    """The model's own family, unless it was given another architecture or was trained from scratch."""
    card = stored.card
    if card.family.variant == card.encoder.variant:
        return card.family
    family = registry.of_variant(card.encoder.variant)
    if family is None:
        raise UserError(
            f"{stored.source}: the hf format cannot hold the {card.encoder.variant} encoder. "
            "Only origin, bort, convbert and modern have a class in transformers."
        )
    return family


def _head_of(stored: StoredModel) -> Head:
    """The head of the model's class in `transformers`."""
    if stored.has("span"):
        return "span"
    if stored.has("tagging"):
        return "tagger"
    if stored.has("classifier") and not linear_head.is_head_of(stored):
        return "choice" if stored.card.reading else "classifier"
    return "pretraining"


def holds_next_sentence(stored: StoredModel) -> bool:
    """Whether the class that the model becomes has a next-sentence head."""
    return "next_sentence/bias" in _family_of(stored).head_table(stored.card.encoder, _head_of(stored))


def write(folder: Path, stored: StoredModel) -> None:
    """Writes a model that has passed `check`."""
    card, family = stored.card, _family_of(stored)
    encoder = card.encoder
    table = family.weight_table(encoder, _head_of(stored))
    arrays = stored.arrays_with_segments()
    if POSITIONS in arrays:
        unused_rows = family.first_position(_pad_token_id(card))
        arrays[POSITIONS] = np.pad(arrays[POSITIONS], [(unused_rows, 0), (0, 0)])
    # Where two of our tensors have one place, the head's is written, as it comes later in the table.
    owners = {place: ours for ours, place in table.items() if ours in arrays}
    tensors = weight_names.foreign({ours: arrays[ours] for ours in owners.values()}, table)
    (folder / huggingface.WEIGHTS).write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))
    files.write_json(folder / huggingface.CONFIG, _config(stored))
    # A classifier gives the same probabilities only if its texts are cut and joined as they were in training.
    is_classifier = stored.has("classifier")
    max_length = (card.max_length if is_classifier else None) or encoder.max_position_embeddings
    own_pair_template = card.template if is_classifier and _takes_pairs(card) else None
    hf_tokenizer.write(
        folder,
        card.tokenizer,
        max_length=max_length,
        pair_template=own_pair_template or card.plain_template(True),
        segment_ids=family.uses_segments,
        keeps_end=card.long_text == "end",
    )
    if linear_head.is_head_of(stored):
        linear_head.write(folder, card, arrays, max_length)
    elif card.sentence:
        sentence_transformers_writer.write_pipeline(folder, card, arrays)
    elif card.named_prompts:
        sentence_transformers_writer.write_cross_encoder(folder, card.named_prompts)


def _config(stored: StoredModel) -> dict[str, Any]:
    card, family, head = stored.card, _family_of(stored), _head_of(stored)
    config = {
        "model_type": family.name,
        "architectures": [family.class_prefix + _class_suffix(stored, head)],
        **family.required_config,
        **family.write_config(card.encoder, head),
        **_token_ids(card),
    }
    config["max_position_embeddings"] += family.first_position(_pad_token_id(card))
    if head == "tagger":
        config |= _label_config(stored, "tagging")
    if head == "classifier" or linear_head.is_head_of(stored):
        config |= _label_config(stored, "classifier")
        config["problem_type"] = huggingface.PROBLEM_TYPES[_problem(card)]
    if head == "classifier" and not card.labels and (card.score_activation or _takes_pairs(card)):
        config |= sentence_transformers_writer.cross_encoder_config(card.score_activation)
    return config


def _takes_pairs(card: ModelCard) -> bool:
    return card.template is not None and text_count(card.template) == 2


def _class_suffix(stored: StoredModel, head: Head) -> str:
    if head != "pretraining":
        return huggingface.CLASS_SUFFIXES[head]
    if stored.has("next_sentence"):
        return "ForPreTraining"
    return "ForMaskedLM" if stored.has("masked_lm") else "Model"


def _pad_token_id(card: ModelCard) -> int:
    return card.tokenizer.special.get("pad", 0)


def _token_ids(card: ModelCard) -> dict[str, int]:
    """A family's defaults for these are ids in its published vocabulary, which may lie outside this one."""
    first, last = card.tokenizer.special["cls"], card.tokenizer.special["sep"]
    return {
        "pad_token_id": _pad_token_id(card),
        "bos_token_id": first,
        "cls_token_id": first,
        "eos_token_id": last,
        "sep_token_id": last,
    }


def _label_config(stored: StoredModel, head: str) -> dict[str, Any]:
    names = stored.card.labels
    if not names:
        count = stored.output_count(head)
        names = ("score",) if count == 1 else task_cards.numbered(count)
    return {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}


def _problem(card: ModelCard) -> task_cards.Problem:
    if card.separator:
        return "multi_label"
    if card.kind == "scores" or not card.labels:
        return "scores"
    return "classes"
