"""XLM-RoBERTa."""

from bert_zoo.store.foreign.families.roberta import Roberta


class XlmRoberta(Roberta):
    """XLM-RoBERTa (Conneau et al. 2020): RoBERTa, weight names included, with a SentencePiece tokenizer."""

    name = "xlm-roberta"
    title = "XLM-RoBERTa"
    class_prefix = "XLMRoberta"
