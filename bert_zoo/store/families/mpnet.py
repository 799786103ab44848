"""MPNet."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Head
from bert_zoo.store.families.roberta import Roberta
from bert_zoo.store.weight_names import Foreign, WeightTable, layer_norm, linear


class MPNet(Roberta):
    """MPNet (Song et al. 2020): RoBERTa's heads, on blocks that share a learned bias for relative positions."""

    name = prefix = variant = "mpnet"
    title = class_prefix = "MPNet"
    keras_backbone = None
    required_config = MappingProxyType({"relative_attention_num_buckets": 32})
    tied_weights = MappingProxyType(
        {
            "lm_head.decoder.weight": "mpnet.embeddings.word_embeddings.weight",
            "lm_head.decoder.bias": "lm_head.bias",
        }
    )

    def read_config(self, config: Mapping[str, Any], head: Head, source: str) -> dict[str, Any]:
        values = super().read_config({"vocab_size": 30527, **config}, head, source)
        return values | {"use_token_type": False, "masked_lm_act": "gelu_exact"}

    def write_config(self, encoder: EncoderConfig, head: Head) -> dict[str, Any]:
        values = super().write_config(encoder, head)
        del values["type_vocab_size"]
        return values

    def first_position(self, pad_token_id: int | None) -> int:
        """`transformers` takes MPNet's padding id to be 1, whatever the config says."""
        return 2

    def encoder_table(self, encoder: EncoderConfig) -> WeightTable:
        table = super().encoder_table(encoder)
        del table["encoder/embeddings/segments"]
        table["encoder/variant/relative_bias"] = Foreign("mpnet.encoder.relative_attention_bias.weight")
        return table

    def block_table(self, encoder: EncoderConfig, ours: str, theirs: str) -> WeightTable:
        return {
            **linear(f"{ours}/attention/query", f"{theirs}.attention.attn.q"),
            **linear(f"{ours}/attention/key", f"{theirs}.attention.attn.k"),
            **linear(f"{ours}/attention/value", f"{theirs}.attention.attn.v"),
            **linear(f"{ours}/attention_output", f"{theirs}.attention.attn.o"),
            **layer_norm(f"{ours}/attention_norm", f"{theirs}.attention.LayerNorm"),
            **linear(f"{ours}/expand", f"{theirs}.intermediate.dense"),
            **linear(f"{ours}/contract", f"{theirs}.output.dense"),
            **layer_norm(f"{ours}/output_norm", f"{theirs}.output.LayerNorm"),
        }
