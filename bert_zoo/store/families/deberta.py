"""DeBERTa-v3, which `transformers` files under DeBERTa-v2."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from bert_zoo.errors import shorten
from bert_zoo.settings import schema
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Head, our_activation, their_activation
from bert_zoo.store.families.bert import Bert
from bert_zoo.store.weight_names import Foreign, WeightTable, layer_norm, linear

# The values of the keys that `config.json` leaves out, where they are not BERT's.
_DEFAULTS = {
    "vocab_size": 128100,
    "hidden_size": 1536,
    "num_hidden_layers": 24,
    "num_attention_heads": 24,
    "intermediate_size": 6144,
    "type_vocab_size": 0,
    "layer_norm_eps": 1e-7,
    "pooler_hidden_act": "gelu",
    "relative_attention": False,
    "position_biased_input": True,
    "share_att_key": False,
    "norm_rel_ebd": "none",
    "pos_att_type": None,
    "position_buckets": -1,
    "max_relative_positions": -1,
}
# What makes it version 3. A file must state these, since their defaults are other values.
_ARCHITECTURE = {
    "relative_attention": True,
    "position_biased_input": False,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "pos_att_type": ["c2p", "p2c"],
}


class Deberta(Bert):
    """DeBERTa-v3 (He et al. 2023): BERT's blocks with disentangled attention, and no absolute positions.

    The published encoders are discriminators, as ELECTRA's are, so they have no masked-LM head that we read.
    """

    name = "deberta-v2"
    prefix = variant = "deberta"
    title = "DeBERTa-v3"
    class_prefix = "DebertaV2"
    keras_backbone = None
    classifier_has_own_pooler = True
    required_config = MappingProxyType({"conv_kernel_size": 0})
    tied_weights = MappingProxyType(
        {
            "cls.predictions.decoder.weight": "deberta.embeddings.word_embeddings.weight",
            "cls.predictions.decoder.bias": "cls.predictions.bias",
        }
    )

    def read_config(self, config: Mapping[str, Any], head: Head, source: str) -> dict[str, Any]:
        config = {**_DEFAULTS, **config}
        self._check_architecture(config, source)
        values = super().read_config(config, head, source)
        if values["type_vocab_size"] == 0:
            values |= {"use_token_type": False, "type_vocab_size": 1}
        values["pooler_act"] = our_activation(config["pooler_hidden_act"])
        values["classifier_dropout"] = config.get("cls_dropout")
        reach = _whole_number(config, "max_relative_positions", source)
        values["options"] = {
            "position_buckets": config["position_buckets"],
            "max_relative_positions": reach if reach > 0 else values["max_position_embeddings"],
        }
        return values

    def _check_architecture(self, config: Mapping[str, Any], source: str) -> None:
        stated = {**config, "pos_att_type": _position_terms(config["pos_att_type"])}
        for key, required in _ARCHITECTURE.items():
            if stated[key] != required:
                raise self.unsupported(source, f"{key}={shorten(config[key])}")
        if _whole_number(config, "position_buckets", source) < 1:
            raise self.unsupported(source, f"position_buckets={config['position_buckets']}")
        width = _whole_number(config, "hidden_size", source)
        heads = _whole_number(config, "num_attention_heads", source)
        for key, usual in {"embedding_size": width, "attention_head_size": width / max(heads, 1)}.items():
            if config.get(key, usual) != usual:
                raise self.unsupported(source, f"{key}={shorten(config[key])} at hidden_size={width}")

    def write_config(self, encoder: EncoderConfig, head: Head) -> dict[str, Any]:
        values = super().write_config(encoder, head) | _ARCHITECTURE | encoder.options
        if not encoder.use_token_type:
            values["type_vocab_size"] = 0
        values["pooler_hidden_act"] = their_activation(encoder.pooler_act)
        values["cls_dropout"] = encoder.classifier_dropout
        return values

    def encoder_table(self, encoder: EncoderConfig) -> WeightTable:
        table = super().encoder_table(encoder)
        del table["encoder/embeddings/positions"], table["encoder/pooler/kernel"], table["encoder/pooler/bias"]
        if not encoder.use_token_type:
            del table["encoder/embeddings/segments"]
        table["encoder/variant/relative_positions"] = Foreign("deberta.encoder.rel_embeddings.weight")
        return table | layer_norm("encoder/variant/relative_norm", "deberta.encoder.LayerNorm")

    def block_table(self, encoder: EncoderConfig, ours: str, theirs: str) -> WeightTable:
        table = super().block_table(encoder, ours, theirs)
        for name in ("query", "key", "value"):
            table |= linear(f"{ours}/attention/{name}", f"{theirs}.attention.self.{name}_proj")
        return table

    def head_tables(self, encoder: EncoderConfig) -> dict[Head, WeightTable]:
        berts = super().head_tables(encoder)["pretraining"]
        masked_lm = {ours: place for ours, place in berts.items() if ours.startswith("masked_lm/")}
        pooled = linear("encoder/pooler", "pooler.dense") | linear("classifier", "classifier")
        return {"pretraining": masked_lm, "classifier": pooled, "choice": pooled}


def _position_terms(stated: object) -> object:
    """`pos_att_type` as a sorted list. Older files join its items with bars, as in "p2c|c2p"."""
    if isinstance(stated, str):
        stated = [term.strip() for term in stated.lower().split("|")]
    return sorted(stated, key=str) if isinstance(stated, list) else stated


def _whole_number(config: Mapping[str, Any], key: str, source: str) -> int:
    return schema.convert(config[key], int, f"{source}: config.json: {key}")
