"""ELECTRA."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.families.base import Head, KerasBackbone, our_activation, their_activation
from bert_zoo.store.families.bert import Bert
from bert_zoo.store.weight_names import Foreign, WeightTable, layer_norm, linear


class Electra(Bert):
    """ELECTRA (Clark et al. 2020): BERT's blocks, behind embeddings that may be narrower than they are.

    Only its generator has a masked-LM head. Its discriminator's own head is of no use after pre-training.
    """

    name = prefix = "electra"
    title = "ELECTRA"
    class_prefix = "Electra"
    keras_backbone: KerasBackbone | None = KerasBackbone(
        "Electra",
        {"hidden_act": "gelu", "layer_norm_eps": 1e-12, "pooler_act": "gelu_exact"},
        {"type_vocab_size": "num_segments", "vocab_size": "vocab_size", "embedding_size": "embedding_dim"},
        has_tasks=False,
    )
    classifier_has_own_pooler = True
    drops_before_pooler = True
    tied_weights = MappingProxyType({"generator_lm_head.weight": "electra.embeddings.word_embeddings.weight"})
    # The values of the keys that `config.json` leaves out, where they are not BERT's.
    defaults: Mapping[str, Any] = MappingProxyType(
        {
            "embedding_size": 128,
            "hidden_size": 256,
            "num_attention_heads": 4,
            "intermediate_size": 1024,
            "summary_type": "first",
            "summary_use_proj": True,
            "summary_activation": "gelu",
        }
    )

    def read_config(self, config: Mapping[str, Any], head: Head, source: str) -> dict[str, Any]:
        config = {**self.defaults, **config}
        values = super().read_config(config, head, source)
        values["embedding_size"] = config["embedding_size"]
        values["classifier_dropout"] = config.get("classifier_dropout")
        values["masked_lm_act"] = "gelu_exact"
        if head == "choice":
            values["pooler_act"] = self._summary_activation(config, source)
        else:
            values["pooler_act"] = self.classifier_activation(config)
        return values

    def classifier_activation(self, config: Mapping[str, Any]) -> str:
        """The activation of the dense layer before its classifier."""
        return "gelu_exact"

    def _summary_activation(self, config: Mapping[str, Any], source: str) -> str:
        """Its multiple-choice head reads a "summary", which we compute if it is a dense layer on the first token."""
        if config["summary_type"] != "first":
            raise self.unsupported(source, f"a multiple-choice head whose summary_type is '{config['summary_type']}'")
        if not config["summary_use_proj"] or config.get("summary_proj_to_labels"):
            raise self.unsupported(source, "a multiple-choice head that has no dense layer of the encoder's width")
        return our_activation(config["summary_activation"] or "linear")

    def write_config(self, encoder: EncoderConfig, head: Head) -> dict[str, Any]:
        values = super().write_config(encoder, head)
        values["embedding_size"] = encoder.embedding_size or encoder.hidden_size
        values["classifier_dropout"] = encoder.classifier_dropout
        if head == "choice":
            values["summary_type"] = "first"
            values["summary_use_proj"] = True
            values["summary_activation"] = their_activation(encoder.pooler_act)
        return values

    def encoder_table(self, encoder: EncoderConfig) -> WeightTable:
        table = super().encoder_table(encoder)
        del table["encoder/pooler/kernel"], table["encoder/pooler/bias"]
        return table | linear("encoder/embeddings/projection", f"{self.prefix}.embeddings_project")

    def head_tables(self, encoder: EncoderConfig) -> dict[Head, WeightTable]:
        return {
            "pretraining": {
                **linear("masked_lm/transform", "generator_predictions.dense"),
                **layer_norm("masked_lm/norm", "generator_predictions.LayerNorm"),
                "masked_lm/bias": Foreign("generator_lm_head.bias"),
            },
            "classifier": {
                **linear("encoder/pooler", "classifier.dense"),
                **linear("classifier", "classifier.out_proj"),
            },
            "choice": {
                **linear("encoder/pooler", "sequence_summary.summary"),
                **linear("classifier", "classifier"),
            },
        }
