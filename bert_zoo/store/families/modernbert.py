"""ModernBERT."""

import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from bert_zoo.settings import schema
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Family, Head, our_activation, their_activation
from bert_zoo.store.weight_names import Foreign, ReadTensor, WeightTable, layer_norm, linear

# For each key of our config: its key in `config.json`, and its value where the file leaves it out.
_KEYS = {
    "vocab_size": ("vocab_size", 50368),
    "hidden_size": ("hidden_size", 768),
    "num_hidden_layers": ("num_hidden_layers", 22),
    "num_attention_heads": ("num_attention_heads", 12),
    "intermediate_size": ("intermediate_size", 1152),
    "hidden_act": ("hidden_activation", "gelu"),
    "hidden_dropout_prob": ("mlp_dropout", 0.0),
    "attention_probs_dropout_prob": ("attention_dropout", 0.0),
    "max_position_embeddings": ("max_position_embeddings", 8192),
    "initializer_range": ("initializer_range", 0.02),
    "layer_norm_eps": ("norm_eps", 1e-5),
    "pooler_act": ("classifier_activation", "gelu"),
    "classifier_pooling": ("classifier_pooling", "cls"),
    "classifier_dropout": ("classifier_dropout", 0.0),
}
_BIAS_KEYS = ("attention_bias", "mlp_bias", "norm_bias", "classifier_bias")
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


class ModernBert(Family):
    """ModernBERT (Warner et al. 2024), which is our `modern` encoder.

    Each of its heads starts with the same dense layer and norm, which `transformers` calls `head`. Our masked-LM
    head has its own copy of them, and the other heads read them as the pooler.
    """

    name = "modernbert"
    prefix = "model"
    title = "ModernBERT"
    class_prefix = "ModernBert"
    variant = "modern"
    uses_segments = False
    heads_behind_pooler = ("classifier", "choice", "span", "tagger")
    tied_weights = MappingProxyType({"decoder.weight": "model.embeddings.tok_embeddings.weight"})

    def read_config(self, config: Mapping[str, Any], head: Head, source: str) -> dict[str, Any]:
        biases = {bool(config.get(key)) for key in _BIAS_KEYS}
        if len(biases) > 1:
            raise self.unsupported(source, f"only some of {', '.join(_BIAS_KEYS)} set")
        values = {ours: config.get(theirs, default) for ours, (theirs, default) in _KEYS.items()}
        values["hidden_act"] = our_activation(values["hidden_act"])
        values["pooler_act"] = values["masked_lm_act"] = our_activation(values["pooler_act"])
        values["use_token_type"] = False
        values["use_bias"] = biases.pop()
        values["options"] = {
            "global_attn_every_n_layers": self._global_period(config, source),
            "local_attention": config.get("local_attention", 128),
            "global_rope_theta": self._rope_theta(config, _GLOBAL, config.get("global_rope_theta", 160_000), source),
            "local_rope_theta": self._rope_theta(config, _LOCAL, config.get("local_rope_theta", 10_000), source),
        }
        return values

    def _global_period(self, config: Mapping[str, Any], source: str) -> Any:
        """Newer files list each layer's kind of attention, and older ones give the period of the global ones."""
        if config.get("layer_types") is None:
            return config.get("global_attn_every_n_layers", 3)
        layer_types = schema.convert(config["layer_types"], tuple[str, ...], f"{source}: layer_types")
        later_global = [index for index, kind in enumerate(layer_types) if kind == _GLOBAL and index > 0]
        period = later_global[0] if later_global else max(len(layer_types), 1)
        if list(layer_types) != _layer_types(len(layer_types), period):
            raise self.unsupported(source, "global attention in other layers than every nth from the first")
        return period

    def _rope_theta(self, config: Mapping[str, Any], layer_type: str, older_value: Any, source: str) -> Any:
        where = f"{source}: rope_parameters"
        by_layer_type = schema.convert(config.get("rope_parameters") or {}, dict[str, Any], where)
        parameters = schema.convert(by_layer_type.get(layer_type) or {}, dict[str, Any], where)
        if config.get("rope_scaling") or parameters.get("rope_type", "default") != "default":
            raise self.unsupported(source, "scaled rotary positions")
        return parameters.get("rope_theta", older_value)

    def write_config(self, encoder: EncoderConfig, head: Head) -> dict[str, Any]:
        values = {theirs: getattr(encoder, ours) for ours, (theirs, _) in _KEYS.items()}
        values["hidden_activation"] = their_activation(encoder.hidden_act)
        if head == "pretraining":
            values["classifier_activation"] = their_activation(encoder.masked_lm_act or encoder.hidden_act)
        else:
            values["classifier_activation"] = their_activation(encoder.pooler_act)
        values["embedding_dropout"] = encoder.hidden_dropout_prob
        if encoder.classifier_dropout is None:
            values["classifier_dropout"] = encoder.hidden_dropout_prob
        # The options have the names of the older files, which every release of `transformers` reads.
        return values | dict.fromkeys(_BIAS_KEYS, encoder.use_bias) | encoder.options

    def implied_tensors(self, config: Mapping[str, Any], encoder: EncoderConfig) -> dict[str, ReadTensor]:
        if config.get("decoder_bias", True):
            return {}
        return {"masked_lm/bias": functools.partial(np.zeros, encoder.vocab_size, np.float32)}

    def encoder_table(self, encoder: EncoderConfig) -> WeightTable:
        bias = encoder.use_bias
        table = {
            "encoder/embeddings/words": Foreign("model.embeddings.tok_embeddings.weight"),
            **layer_norm("encoder/embeddings/norm", "model.embeddings.norm", bias),
            **layer_norm("encoder/variant/final_norm", "model.final_norm", bias),
            **linear("encoder/pooler", "head.dense", bias),
            **layer_norm("encoder/pooler/norm", "head.norm", bias),
        }
        for index in range(encoder.num_hidden_layers):
            ours, theirs = f"encoder/block_{index}", f"model.layers.{index}"
            projections = [f"{ours}/attention/{name}" for name in ("query", "key", "value")]
            table |= {
                **_stacked_linear(projections, f"{theirs}.attn.Wqkv", bias),
                **linear(f"{ours}/attention_output", f"{theirs}.attn.Wo", bias),
                **layer_norm(f"{ours}/feed_forward_norm", f"{theirs}.mlp_norm", bias),
                **_stacked_linear([f"{ours}/expand", f"{ours}/gate"], f"{theirs}.mlp.Wi", bias),
                **linear(f"{ours}/contract", f"{theirs}.mlp.Wo", bias),
            }
            if index > 0:  # the first block reads the embeddings, which have just been normalised
                table |= layer_norm(f"{ours}/attention_norm", f"{theirs}.attn_norm", bias)
        return table

    def head_tables(self, encoder: EncoderConfig) -> dict[Head, WeightTable]:
        return {
            "pretraining": {
                **linear("masked_lm/transform", "head.dense", encoder.use_bias),
                **layer_norm("masked_lm/norm", "head.norm", encoder.use_bias),
                "masked_lm/bias": Foreign("decoder.bias"),
            },
            "span": linear("span", "classifier"),
        }


def _layer_types(layers: int, period: int) -> list[str]:
    return [_LOCAL if index % period else _GLOBAL for index in range(layers)]


def _stacked_linear(our_layers: Sequence[str], theirs: str, bias: bool) -> WeightTable:
    """The entries for several of our dense layers whose outputs are side by side in one of theirs."""
    table = {}
    for part, ours in enumerate(our_layers):
        for name, place in linear(ours, theirs, bias).items():
            table[name] = place._replace(part=part, parts=len(our_layers))
    return table
