"""RoBERTa."""

from types import MappingProxyType

from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.foreign.families.base import Head
from bert_zoo.store.foreign.families.bert import Bert
from bert_zoo.store.foreign.weight_names import Foreign, WeightTable, layer_norm, linear

_USUAL_PAD_TOKEN_ID = 1


class Roberta(Bert):
    """RoBERTa (Liu et al. 2019): BERT's encoder with no segments, and with heads of its own."""

    name = prefix = "roberta"
    title = "RoBERTa"
    class_prefix = "Roberta"
    pair_separators = 2
    uses_segments = False
    classifier_has_own_pooler = True
    drops_before_pooler = True
    tied_weights = MappingProxyType(
        {
            "lm_head.decoder.weight": "roberta.embeddings.word_embeddings.weight",
            "lm_head.decoder.bias": "lm_head.bias",
        }
    )

    def first_position(self, pad_token_id: int | None) -> int:
        """RoBERTa numbers positions from its padding id plus one."""
        return (_USUAL_PAD_TOKEN_ID if pad_token_id is None else pad_token_id) + 1

    def head_table(self, encoder: EncoderConfig, head: Head) -> WeightTable:
        tables = {
            "pretraining": {
                **linear("masked_lm/transform", "lm_head.dense"),
                **layer_norm("masked_lm/norm", "lm_head.layer_norm"),
                "masked_lm/bias": Foreign("lm_head.bias"),
            },
            "classifier": {
                **linear("encoder/pooler", "classifier.dense"),
                **linear("classifier", "classifier.out_proj"),
            },
            "choice": linear("classifier", "classifier"),
            "span": linear("span", "qa_outputs"),
            "tagger": linear("tagging", "classifier"),
        }
        return tables[head]
