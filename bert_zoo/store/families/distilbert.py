"""DistilBERT."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Family, Head, KerasBackbone, our_activation, their_activation
from bert_zoo.store.families.roberta import KERAS_CONFIG
from bert_zoo.store.weight_names import Foreign, WeightTable, layer_norm, linear

# For each key of our config: its key in `config.json`, and its value where the file leaves it out.
_KEYS = {
    "vocab_size": ("vocab_size", 30522),
    "hidden_size": ("dim", 768),
    "num_hidden_layers": ("n_layers", 6),
    "num_attention_heads": ("n_heads", 12),
    "intermediate_size": ("hidden_dim", 3072),
    "hidden_act": ("activation", "gelu"),
    "hidden_dropout_prob": ("dropout", 0.1),
    "attention_probs_dropout_prob": ("attention_dropout", 0.1),
    "classifier_dropout": ("seq_classif_dropout", 0.2),
    "max_position_embeddings": ("max_position_embeddings", 512),
    "initializer_range": ("initializer_range", 0.02),
}


class DistilBert(Family):
    """DistilBERT (Sanh et al. 2019): BERT's blocks with no segments, and a ReLU layer before the classifier."""

    name = prefix = "distilbert"
    title = "DistilBERT"
    class_prefix = "DistilBert"
    keras_backbone = KerasBackbone("DistilBert", KERAS_CONFIG | {"layer_norm_eps": 1e-12, "pooler_act": "relu"})
    uses_segments = False
    classifier_has_own_pooler = True
    tied_weights = MappingProxyType({"vocab_projector.weight": "distilbert.embeddings.word_embeddings.weight"})

    def read_config(self, config: Mapping[str, Any], head: Head, source: str) -> dict[str, Any]:
        values = {ours: config.get(theirs, default) for ours, (theirs, default) in _KEYS.items()}
        values["hidden_act"] = our_activation(values["hidden_act"])
        return values | {"use_token_type": False, "pooler_act": "relu"}

    def write_config(self, encoder: EncoderConfig, head: Head) -> dict[str, Any]:
        values = {theirs: getattr(encoder, ours) for ours, (theirs, _) in _KEYS.items()}
        values["activation"] = their_activation(encoder.hidden_act)
        if encoder.classifier_dropout is None:
            values["seq_classif_dropout"] = encoder.hidden_dropout_prob
        return values

    def encoder_table(self, encoder: EncoderConfig) -> WeightTable:
        table = {
            "encoder/embeddings/words": Foreign("distilbert.embeddings.word_embeddings.weight"),
            "encoder/embeddings/positions": Foreign("distilbert.embeddings.position_embeddings.weight"),
            **layer_norm("encoder/embeddings/norm", "distilbert.embeddings.LayerNorm"),
        }
        for index in range(encoder.num_hidden_layers):
            ours, theirs = f"encoder/block_{index}", f"distilbert.transformer.layer.{index}"
            table |= {
                **linear(f"{ours}/attention/query", f"{theirs}.attention.q_lin"),
                **linear(f"{ours}/attention/key", f"{theirs}.attention.k_lin"),
                **linear(f"{ours}/attention/value", f"{theirs}.attention.v_lin"),
                **linear(f"{ours}/attention_output", f"{theirs}.attention.out_lin"),
                **layer_norm(f"{ours}/attention_norm", f"{theirs}.sa_layer_norm"),
                **linear(f"{ours}/expand", f"{theirs}.ffn.lin1"),
                **linear(f"{ours}/contract", f"{theirs}.ffn.lin2"),
                **layer_norm(f"{ours}/output_norm", f"{theirs}.output_layer_norm"),
            }
        return table

    def head_tables(self, encoder: EncoderConfig) -> dict[Head, WeightTable]:
        classifier = {**linear("encoder/pooler", "pre_classifier"), **linear("classifier", "classifier")}
        return {
            "pretraining": {
                **linear("masked_lm/transform", "vocab_transform"),
                **layer_norm("masked_lm/norm", "vocab_layer_norm"),
                "masked_lm/bias": Foreign("vocab_projector.bias"),
            },
            "classifier": classifier,
            "choice": classifier,
        }
