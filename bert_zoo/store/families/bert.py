"""BERT, whose config keys and weight names most other families borrow."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Family, Head, KerasBackbone, our_activation, their_activation
from bert_zoo.store.weight_names import Foreign, WeightTable, layer_norm, linear

# The keys that `config.json` shares with our config, and their values where the file leaves them out.
_DEFAULTS = {
    "vocab_size": 30522,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
    "initializer_range": 0.02,
    "layer_norm_eps": 1e-12,
}


class Bert(Family):
    """BERT (Devlin et al. 2019), and what shares its architecture, such as MiniLM and E5."""

    name = prefix = "bert"
    title = "BERT"
    class_prefix = "Bert"
    keras_backbone: KerasBackbone | None = KerasBackbone(
        "Bert", {"hidden_act": "gelu", "layer_norm_eps": 1e-12}, {"type_vocab_size": "num_segments"}
    )
    required_config = MappingProxyType({"position_embedding_type": "absolute", "is_decoder": False})
    tied_weights = MappingProxyType(
        {
            "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
            "cls.predictions.decoder.bias": "cls.predictions.bias",
        }
    )

    def read_config(self, config: Mapping[str, Any], head: Head, source: str) -> dict[str, Any]:
        values = {key: config.get(key, default) for key, default in _DEFAULTS.items()}
        return values | {"hidden_act": our_activation(values["hidden_act"])}

    def write_config(self, encoder: EncoderConfig, head: Head) -> dict[str, Any]:
        values = {key: getattr(encoder, key) for key in _DEFAULTS}
        return values | {"hidden_act": their_activation(encoder.hidden_act)}

    def encoder_table(self, encoder: EncoderConfig) -> WeightTable:
        table = {
            "encoder/embeddings/words": Foreign(f"{self.prefix}.embeddings.word_embeddings.weight"),
            "encoder/embeddings/segments": Foreign(f"{self.prefix}.embeddings.token_type_embeddings.weight"),
            "encoder/embeddings/positions": Foreign(f"{self.prefix}.embeddings.position_embeddings.weight"),
            **layer_norm("encoder/embeddings/norm", f"{self.prefix}.embeddings.LayerNorm"),
            **linear("encoder/pooler", f"{self.prefix}.pooler.dense"),
        }
        for index in range(encoder.num_hidden_layers):
            table |= self.block_table(encoder, f"encoder/block_{index}", f"{self.prefix}.encoder.layer.{index}")
        return table

    def block_table(self, encoder: EncoderConfig, ours: str, theirs: str) -> WeightTable:
        """The entries for one block, given our name and theirs for it."""
        return {
            **linear(f"{ours}/attention/query", f"{theirs}.attention.self.query"),
            **linear(f"{ours}/attention/key", f"{theirs}.attention.self.key"),
            **linear(f"{ours}/attention/value", f"{theirs}.attention.self.value"),
            **linear(f"{ours}/attention_output", f"{theirs}.attention.output.dense"),
            **layer_norm(f"{ours}/attention_norm", f"{theirs}.attention.output.LayerNorm"),
            **linear(f"{ours}/expand", f"{theirs}.intermediate.dense"),
            **linear(f"{ours}/contract", f"{theirs}.output.dense"),
            **layer_norm(f"{ours}/output_norm", f"{theirs}.output.LayerNorm"),
        }

    def head_tables(self, encoder: EncoderConfig) -> dict[Head, WeightTable]:
        return {
            "pretraining": {
                **linear("masked_lm/transform", "cls.predictions.transform.dense"),
                **layer_norm("masked_lm/norm", "cls.predictions.transform.LayerNorm"),
                "masked_lm/bias": Foreign("cls.predictions.bias"),
                **linear("next_sentence", "cls.seq_relationship"),
            },
        }
