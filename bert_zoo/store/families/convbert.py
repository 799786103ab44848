"""ConvBERT."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from bert_zoo.settings import schema
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Head, our_activation
from bert_zoo.store.families.electra import Electra
from bert_zoo.store.weight_names import Foreign, WeightTable, linear


class ConvBert(Electra):
    """ConvBERT (Jiang et al. 2020): ELECTRA's embeddings and heads, on blocks that mix attention and convolution."""

    name = prefix = variant = "convbert"
    title = "ConvBERT"
    class_prefix = "ConvBert"
    keras_backbone = None
    required_config = MappingProxyType({"is_decoder": False})
    tied_weights = MappingProxyType({"generator_lm_head.weight": "convbert.embeddings.word_embeddings.weight"})
    defaults = MappingProxyType(
        {"embedding_size": 768, "summary_type": "last", "summary_use_proj": False, "summary_activation": None}
    )

    def read_config(self, config: Mapping[str, Any], head: Head, source: str) -> dict[str, Any]:
        values = super().read_config(config, head, source)
        heads = schema.convert(values["num_attention_heads"], int, f"{source}: num_attention_heads")
        head_ratio = schema.convert(config.get("head_ratio", 2), int, f"{source}: head_ratio")
        if head_ratio < 1:
            raise self.unsupported(source, f"a head_ratio of {head_ratio}")
        # It has this many heads of attention and as many of convolution. Our count is of both.
        attention_heads = max(1, heads // head_ratio)
        values["num_attention_heads"] = 2 * attention_heads
        values["options"] = {
            "conv_kernel_size": config.get("conv_kernel_size", 9),
            "linear_groups": config.get("num_groups", 1),
        }
        return values

    def classifier_activation(self, config: Mapping[str, Any]) -> str:
        return our_activation(config.get("hidden_act", "gelu"))

    def write_config(self, encoder: EncoderConfig, head: Head) -> dict[str, Any]:
        return super().write_config(encoder, head) | {
            "head_ratio": 2,
            "conv_kernel_size": encoder.options["conv_kernel_size"],
            "num_groups": encoder.options["linear_groups"],
        }

    def block_table(self, encoder: EncoderConfig, ours: str, theirs: str) -> WeightTable:
        separable = f"{theirs}.attention.self.key_conv_attn_layer"
        table = super().block_table(encoder, ours, theirs) | {
            f"{ours}/attention/span_depthwise": Foreign(f"{separable}.depthwise.weight", transposed=True, unit_axis=1),
            f"{ours}/attention/span_key/kernel": Foreign(f"{separable}.pointwise.weight", transposed=True, unit_axis=2),
            f"{ours}/attention/span_key/bias": Foreign(f"{separable}.bias", unit_axis=1),
            **linear(f"{ours}/attention/taps", f"{theirs}.attention.self.conv_kernel_layer"),
            **linear(f"{ours}/attention/span_value", f"{theirs}.attention.self.conv_out_layer"),
        }
        if encoder.options["linear_groups"] > 1:  # grouped kernels are [groups, inputs, outputs] on both sides
            table[f"{ours}/expand/kernel"] = Foreign(f"{theirs}.intermediate.dense.weight")
            table[f"{ours}/contract/kernel"] = Foreign(f"{theirs}.output.dense.weight")
        return table
