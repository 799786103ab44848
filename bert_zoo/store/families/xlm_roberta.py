"""XLM-RoBERTa."""

from bert_zoo.store.families.base import KerasBackbone
from bert_zoo.store.families.roberta import KERAS_CONFIG, Roberta


class XlmRoberta(Roberta):
    """XLM-RoBERTa (Conneau et al. 2020): RoBERTa, weight names included, with a SentencePiece tokenizer."""

    name = "xlm-roberta"
    title = "XLM-RoBERTa"
    class_prefix = "XLMRoberta"
    keras_backbone = KerasBackbone("XLMRoberta", KERAS_CONFIG)
