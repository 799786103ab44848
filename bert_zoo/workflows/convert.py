"""`convert`: a model in another library's format, or in ours."""

import dataclasses
from pathlib import Path

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError, some
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter
from bert_zoo.layers.base import stored_weights
from bert_zoo.models.pretrainer import MaskedWordHead
from bert_zoo.runs import output_folder
from bert_zoo.settings.commands import ConvertSettings
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import load_report, loading, model_folder, temperature
from bert_zoo.store.foreign import garden, huggingface_writer, keras_preset, linear_head, task_cards, tf1
from bert_zoo.store.stored_model import POOLER, StoredModel

# Each has `check(stored)`, which refuses what the format cannot hold, and `write(folder, stored)`.
_FOREIGN_FORMATS = {"hf": huggingface_writer, "tf1": tf1, "keras_hub": keras_preset, "garden": garden}
_HEADS = ("masked_lm", "next_sentence", "classifier", "span", "tagging", "sentence")
_SAMPLE_TEXTS = ("It was not a bad film, but I would not see it again.", "Prices rose 3% in May.", "今天天气很好。")


def run(settings: ConvertSettings) -> Path:
    """Writes the model in the format `settings.to`, and returns the folder."""
    output = output_folder.claim_afresh(settings.output, "convert", settings.overwrite, [settings.model])
    stored = loading.open_model(settings.model, settings.lower_case, with_pipeline=settings.heads)
    stored = _with_metrics(_with_heads_as_asked(stored, settings))
    if settings.heads and stored.unread_head:
        log.warning("%s: %s Only the model under it is converted.", stored.source, stored.unread_head)
    if settings.to != "zoo":
        stored = temperature.in_weights(_without_what_has_no_place(stored, settings.to))
        _FOREIGN_FORMATS[settings.to].check(stored)
    backbone = Backbone(stored.card.encoder, will_be_loaded=True)
    stored.load_into(backbone, "encoder/", stored.lacks_pooler, quiet=True)  # refuses a tensor that does not fit
    stored = _without_unknown_tensors(stored, backbone)
    with output.staged() as folder:
        if settings.to == "zoo":
            model_folder.copy(folder, stored)
        else:
            _warn_of_differences(stored, backbone, settings.to)
            _FOREIGN_FORMATS[settings.to].write(folder, stored)
            model_folder.write_card(folder / model_folder.SIDE_CARD, stored.card, stored.has(POOLER))
    log.info("Wrote %s to %s.", load_report.whole_parts(stored.tensors), settings.output)
    return output.path


def _with_heads_as_asked(stored: StoredModel, settings: ConvertSettings) -> StoredModel:
    """Applies --noheads, --labels and --pair."""
    card = stored.card
    is_described = bool(settings.labels) or settings.pair is not None
    lacks_card = stored.has("classifier") and not kinds.has_task_head(card)
    is_from_elsewhere = stored.is_foreign or card.takes_any_text_count or lacks_card
    if settings.heads and is_from_elsewhere:
        if stored.has("classifier") and (is_described or lacks_card):
            return _with_classifier_described(stored, settings)
        if stored.has("tagging") and settings.labels and settings.pair is None:
            labels = _checked_labels(stored, "tagging", settings.labels)
            return dataclasses.replace(stored, card=dataclasses.replace(card, labels=labels))
    if is_described:
        raise UserError("--labels and --pair describe a classifier that was trained elsewhere, and there is none here.")
    if settings.heads:
        return stored
    for head in _HEADS:
        stored = stored.without(head)
    return dataclasses.replace(stored, card=card.bare())


def _with_classifier_described(stored: StoredModel, settings: ConvertSettings) -> StoredModel:
    """A foreign classifier does not say what it takes, nor always what its classes are. The flags do."""
    card = stored.card
    if not card.takes_any_text_count:  # its format says nothing about it
        card = task_cards.classifier(card.bare(), task_cards.numbered(stored.output_count("classifier")), "classes")
    if settings.labels:
        card = dataclasses.replace(card, labels=_checked_labels(stored, "classifier", settings.labels))
    takes = "single texts or pairs"
    if settings.pair is not None:
        card = dataclasses.replace(card, template=card.plain_template(settings.pair), takes_any_text_count=False)
        takes = "pairs" if settings.pair else "single texts"
    log.info("It is stored as taking %s and giving %s.", takes, some(card.labels) or "a score")
    return dataclasses.replace(stored.without("masked_lm").without("next_sentence"), card=card)


def _checked_labels(stored: StoredModel, head: str, labels: tuple[str, ...]) -> tuple[str, ...]:
    count = stored.output_count(head)
    if count == 1:
        raise UserError(f"--labels: the classifier of {stored.source} has one score and no classes.")
    if not count == len(labels) == len(set(labels)):
        raise UserError(
            f"--labels: the classifier of {stored.source} has {count} classes, which need as many different names."
        )
    return labels


def _with_metrics(stored: StoredModel) -> StoredModel:
    """A foreign model does not say what it is scored by, and a stored card must."""
    card = stored.card
    if card.metrics or not kinds.has_task_head(card):
        return stored
    return dataclasses.replace(stored, card=dataclasses.replace(card, metrics=kinds.of(card).reported_metrics))


def _without_what_has_no_place(stored: StoredModel, to: str) -> StoredModel:
    """Leaves out, with a warning, the heads that the format lacks and that the model is of use without."""
    left_out = []
    if to != "hf" and stored.has("tagging"):
        left_out.append("tagging head")
        stored = dataclasses.replace(stored.without("tagging"), card=stored.card.bare())
    if to != "hf" and stored.card.sentence:
        left_out.append("sentence-transformers pipeline")
        card = dataclasses.replace(stored.card, sentence=None, named_prompts=None)
        stored = dataclasses.replace(stored.without("sentence"), card=card)
    holds_next_sentence = to in ("tf1", "garden") or (to == "hf" and huggingface_writer.holds_next_sentence(stored))
    if stored.has("next_sentence") and not holds_next_sentence:
        left_out.append("next-sentence head")
        stored = stored.without("next_sentence")
    for part in left_out:
        log.warning("The %s format has no place for its %s, so that is left out. --to=zoo keeps it.", to, part)
    return stored


def _without_unknown_tensors(stored: StoredModel, backbone: Backbone) -> StoredModel:
    """A foreign file may hold tensors that are no part of any model of ours."""
    encoder_names = {f"encoder/{name}" for name in stored_weights(backbone)}
    head_prefixes = tuple(f"{head}/" for head in _HEADS)
    known = {
        name: read for name, read in stored.tensors.items() if name in encoder_names or name.startswith(head_prefixes)
    }
    unknown = [name for name in stored.tensors if name not in known]
    if unknown:
        log.info("Left out, as none of our models uses them: %s.", load_report.parts(unknown, known))
    return dataclasses.replace(stored, tensors=known)


def _warn_of_differences(stored: StoredModel, backbone: Backbone, to: str) -> None:
    """Says how the model will behave otherwise in the other library."""
    card = stored.card
    has_linear_head = linear_head.is_head_of(stored)
    if has_linear_head:
        log.info("There it is a SentenceTransformer, whose `encode` gives the logits in the order of its id2label.")
    reads_no_pooler = has_linear_head or stored.has("span") or stored.has("tagging")
    if not (stored.has(POOLER) or reads_no_pooler or card.family.classifier_has_own_pooler):
        log.warning(
            "%s has no pooler, so a library that adds one leaves it untrained. Fine-tune it before using that output.",
            stored.source,
        )
    if card.long_text not in (None, "start") and (card.long_text, to) != ("end", "hf"):
        log.warning("It was trained with --long_text=%s, but there it reads only the start of a text.", card.long_text)
    if card.background_logit is not None:
        log.warning("There it gives the same labels, but its confidence does not fall for a text of no class.")
    if card.prompt:
        log.warning(
            "There it is a masked language model. To classify with it, take its %s from %s.",
            "template, label words and temperature" if card.temperature else "template and label words",
            model_folder.SIDE_CARD,
        )
    if to == "hf":
        return
    if to == "keras_hub":
        computed = keras_preset.computed_config(card)
        their_encoder = dataclasses.replace(
            card.encoder, hidden_act=computed.hidden_act, layer_norm_eps=computed.layer_norm_eps
        )
        their_head = dataclasses.replace(their_encoder, **keras_preset.MASKED_LM_CONFIG)
    else:
        their_encoder = their_head = tf1.computed_config(card.encoder)
    _warn_of_other_arithmetic(stored, backbone, their_encoder, their_head, to)


def _warn_of_other_arithmetic(
    stored: StoredModel, backbone: Backbone, their_encoder: EncoderConfig, their_head: EncoderConfig, to: str
) -> None:
    """Measures what a format's own form of GELU and its own epsilon do to the outputs.

    Args:
        stored: The model.
        backbone: Its encoder, loaded.
        their_encoder: What the format computes in the encoder.
        their_head: What it computes in the masked-LM head.
        to: The format's name.
    """
    ours = stored.card.encoder
    changes = _changes(ours.hidden_act, their_encoder.hidden_act, ours, their_encoder)
    where = "" if changes else " in its masked-LM head"
    if stored.has("masked_lm"):
        our_activation = ours.masked_lm_act or ours.hidden_act
        changes += _changes(our_activation, their_head.masked_lm_act or their_head.hidden_act, ours, their_head)
    if not changes:
        return
    their_backbone = Backbone(their_encoder)
    their_backbone.set_weights(backbone.get_weights())
    our_outputs = _sample_outputs(stored, backbone, ours)
    their_outputs = _sample_outputs(stored, their_backbone, their_head)
    gaps = [f"{name} move by up to {np.abs(our_outputs[name] - their_outputs[name]).max():.1e}" for name in our_outputs]
    log.warning(
        "The %s format has another %s%s. On three sample texts, %s. --to=hf changes nothing.",
        to,
        " and ".join(dict.fromkeys(changes)),
        where,
        " and ".join(gaps),
    )


def _changes(our_activation: str, their_activation: str, ours: EncoderConfig, theirs: EncoderConfig) -> list[str]:
    changes = []
    if our_activation != their_activation:
        changes.append("form of GELU")
    if ours.layer_norm_eps != theirs.layer_norm_eps:
        changes.append("norm epsilon")
    return changes


def _sample_outputs(stored: StoredModel, backbone: Backbone, head_config: EncoderConfig) -> dict[str, tf.Tensor]:
    """The last hidden states [T, N] of the sample texts' tokens, and their masked-LM logits [T, V] if it has those."""
    card = stored.card
    formatter = Formatter(card.tokenizer, card.plain_template(False), card.encoder.max_position_embeddings)
    batch = batching.pad(formatter([tf.constant(_SAMPLE_TEXTS)]))
    sequences = backbone({key: batch[key] for key in batching.INPUTS})["sequence_output"]
    states = sequences[batch["padding_mask"]]
    if not stored.has("masked_lm"):
        return {"hidden states": states}
    head = MaskedWordHead(head_config)
    stored.load_into(head, "masked_lm/", quiet=True)
    return {"hidden states": states, "masked-LM logits": head(states, backbone.embeddings.words)}
