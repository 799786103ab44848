"""Refusals shared by the formats whose architecture is fixed: TF1, the Model Garden's and KerasHub's."""

from bert_zoo.errors import UserError
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.foreign import linear_head
from bert_zoo.store.stored_model import StoredModel


def cannot_hold(stored: StoredModel, format_name: str, what: str, remedy: str = "Try --to=hf.") -> UserError:
    """The error for something in a model that a format has no place for."""
    return UserError(f"{stored.source}: the {format_name} format cannot hold {what}. {remedy}")


def check_architecture(stored: StoredModel, format_name: str, theirs: EncoderConfig) -> None:
    """Refuses a model whose layers are not those of `theirs`, which is what the format builds."""
    ours = stored.card.encoder
    if ours.variant != theirs.variant:
        raise cannot_hold(stored, format_name, f"the {ours.variant} encoder", "Only origin and bort convert to it.")
    if ours.embedding_width != theirs.embedding_width:
        raise cannot_hold(stored, format_name, f"embedding_size={ours.embedding_size}")
    if not ours.use_bias:
        raise cannot_hold(stored, format_name, "layers with no bias", "Keep the model in our format.")
    if stored.card.default_prompt:
        raise cannot_hold(stored, format_name, "a prompt before the first text")
    if linear_head.is_head_of(stored):
        raise cannot_hold(stored, format_name, "a linear head on a normalised vector")
    if stored.has("classifier") or stored.has("next_sentence"):
        for key in ("use_pooler", "pooler_act", "classifier_pooling", "classifier_normalize"):
            if getattr(ours, key) != getattr(theirs, key):
                what = f"a head with {key}={getattr(ours, key)}"
                raise cannot_hold(stored, format_name, what, "--noheads converts the encoder.")
