"""RoBERTa."""

from types import MappingProxyType

from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Head, KerasBackbone
from bert_zoo.store.families.bert import Bert
from bert_zoo.store.weight_names import Foreign, WeightTable, layer_norm, linear

_USUAL_PAD_TOKEN_ID = 1
# What KerasHub has no argument for.
KERAS_CONFIG = {"hidden_act": "gelu_exact", "layer_norm_eps": 1e-5, "use_token_type": False, "type_vocab_size": 1}


class Roberta(Bert):
    """RoBERTa (Liu et al. 2019): BERT's encoder with no segments, and with heads of its own."""

    name = prefix = "roberta"
    title = "RoBERTa"
    class_prefix = "Roberta"
    keras_backbone: KerasBackbone | None = KerasBackbone("Roberta", KERAS_CONFIG)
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

    def head_tables(self, encoder: EncoderConfig) -> dict[Head, WeightTable]:
        return {
            "pretraining": {
                **linear("masked_lm/transform", "lm_head.dense"),
                **layer_norm("masked_lm/norm", "lm_head.layer_norm"),
                "masked_lm/bias": Foreign("lm_head.bias"),
            },
            "classifier": {
                **linear("encoder/pooler", "classifier.dense"),
                **linear("classifier", "classifier.out_proj"),
            },
        }
