"""Builds the parts of a model that its card describes."""

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.models.classifier import Classifier
from bert_zoo.models.demonstrations import FilteringFormatter
from bert_zoo.models.embedder import SentenceEmbedder
from bert_zoo.models.prompt import PromptModel
from bert_zoo.store.stored import ModelCard, StoredModel
from bert_zoo.text.template import Formatter

Head = Classifier | PromptModel


def sentence_embedder(stored: StoredModel) -> SentenceEmbedder:
    backbone = Backbone(stored.card.encoder)
    stored.load_into(backbone, "encoder/", stored.lacks_pooler)
    return SentenceEmbedder(backbone, stored.card.tokenizer)


def formatter(card: ModelCard, max_length: int) -> Formatter:
    assert card.template is not None
    own = Formatter(card.tokenizer, card.template, max_length)
    return FilteringFormatter(own, sentence_embedder(card.embedder)) if card.embedder else own


def head(card: ModelCard, backbone: Backbone, formatter: Formatter) -> Head:
    return PromptModel(backbone, card.prompt, formatter) if card.prompt else Classifier(backbone, len(card.labels))
