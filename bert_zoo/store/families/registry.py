"""Every family that this release knows, and how a model's is found."""

from bert_zoo.errors import UserError, shorten
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Family
from bert_zoo.store.families.bert import Bert
from bert_zoo.store.families.convbert import ConvBert
from bert_zoo.store.families.deberta import Deberta
from bert_zoo.store.families.distilbert import DistilBert
from bert_zoo.store.families.electra import Electra
from bert_zoo.store.families.modernbert import ModernBert
from bert_zoo.store.families.mpnet import MPNet
from bert_zoo.store.families.roberta import Roberta
from bert_zoo.store.families.xlm_roberta import XlmRoberta
from bert_zoo.tokenization.tokenizer import Tokenizer

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Bert(),
        Roberta(),
        XlmRoberta(),
        DistilBert(),
        MPNet(),
        ModernBert(),
        Electra(),
        ConvBert(),
        Deberta(),
    )
}


def infer(encoder: EncoderConfig, tokenizer: Tokenizer) -> Family:
    """The family of a model that names none: one of format version 1, or one that was trained from scratch."""
    if encoder.variant == ModernBert.variant:
        return FAMILIES["modernbert"]
    if tokenizer.settings()["type"] == "bpe":
        return FAMILIES["roberta"]
    return FAMILIES["bert"]


def of_checkpoint(model_type: object, source: str) -> Family:
    """The family of a `config.json` with this `model_type`."""
    if isinstance(model_type, str) and model_type in FAMILIES:
        return FAMILIES[model_type]
    titles = [family.title for family in FAMILIES.values()]
    raise UserError(
        f"{source}: it is a '{shorten(model_type)}' model, which cannot be read. "
        f"Choose one of these families: {', '.join(titles)}."
    )


def of_variant(variant: str) -> Family | None:
    """The plainest family whose architecture is this variant of our encoder, if there is one."""
    return next((family for family in FAMILIES.values() if family.variant == variant), None)
