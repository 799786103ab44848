"""An encoder's sizes and options, from its YAML file, a loaded model and `--set`."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import yaml

from bert_zoo.errors import UserError, suggest
from bert_zoo.settings import config_files, schema
from bert_zoo.settings.schema import setting

# `gelu` is Google's tanh form. Hugging Face's "gelu" is `gelu_exact`.
Activation = Literal["gelu", "gelu_exact", "relu", "tanh", "linear"]

# The encoders that arXiv 2106.11483 compares, which are what `--encoders=all` means.
PAPER_ENCODERS = ("bort", "convbert", "dense", "ngram", "origin", "relative", "rnn", "rnn_in", "textcnn")
# These exist to open published weights. They have no file in configs/encoders/, so their options are declared here.
UNLISTED_VARIANTS: dict[str, dict[str, Any]] = {
    "mpnet": {},
    "deberta": {"position_buckets": 256, "max_relative_positions": 512},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """An encoder's architecture. docs/encoders.md explains each key.

    It holds the keys of Google's `bert_config.json`, those that other families of checkpoints need, the variant, and
    the options that the variant's YAML file declares.

    Attributes:
        warm_start_from: The variant of the trained model that this one adds parts to, if any. Those parts then begin
            by changing nothing. Like a seed it decides only initial values, so it is neither stored nor compared.
    """

    variant: str = "origin"
    vocab_size: int = setting(21128, least=1)
    hidden_size: int = setting(768, least=1)
    num_hidden_layers: int = setting(12, least=0)
    num_attention_heads: int = setting(12, least=1)
    intermediate_size: int = setting(3072, least=1)
    hidden_act: Activation = "gelu"
    hidden_dropout_prob: float = setting(0.1, least=0, below=1)
    attention_probs_dropout_prob: float = setting(0.1, least=0, below=1)
    max_position_embeddings: int = setting(512, least=1)
    type_vocab_size: int = setting(2, least=1)
    initializer_range: float = setting(0.02, above=0)
    layer_norm_eps: float = setting(1e-12, above=0)
    use_token_type: bool = True
    embedding_size: int | None = setting(None, least=1)  # None means hidden_size
    use_bias: bool = True
    use_pooler: bool = True
    pooler_act: Activation = "tanh"
    masked_lm_act: Activation | None = None  # None means hidden_act
    classifier_pooling: Literal["cls", "mean"] = "cls"
    classifier_normalize: bool = False
    classifier_dropout: float | None = setting(None, least=0, below=1)  # None means hidden_dropout_prob
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    warm_start_from: str | None = dataclasses.field(default=None, compare=False, repr=False)

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads

    @property
    def embedding_width(self) -> int:
        """The width of the embedding tables, E."""
        return self.embedding_size or self.hidden_size

    @property
    def classifier_dropout_prob(self) -> float:
        """The rate of the dropout before a classifier or a tagger."""
        return self.hidden_dropout_prob if self.classifier_dropout is None else self.classifier_dropout

    @property
    def is_warm_start(self) -> bool:
        return self.warm_start_from is not None

    def to_dict(self) -> dict[str, Any]:
        """The config as it is stored, which `parse` reads back."""
        return {key: value for key, value in dataclasses.asdict(self).items() if key in KEYS}


KEYS = tuple(field.name for field in dataclasses.fields(EncoderConfig) if field.compare)
GOOGLE_KEYS = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "hidden_act",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "max_position_embeddings",
    "type_vocab_size",
    "initializer_range",
)
# Weights trained at one of these sizes mean nothing at another.
WIDTHS = (
    "vocab_size",
    "hidden_size",
    "embedding_size",
    "num_attention_heads",
    "intermediate_size",
    "max_position_embeddings",
    "type_vocab_size",
)
# What `--encoder` sets when `--model` gives the widths.
_KEYS_OF_AN_ENCODER = ("variant", "options", "num_hidden_layers")
# What a shipped YAML file says about its one encoder. Its other keys are defaults for the variant at any size.
_KEYS_OF_ONE_SIZE = ("description", "num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size")

# The largest value of each key and option. A larger one is a slip or a damaged file, and would hang or exhaust memory.
LIMITS = {
    "vocab_size": 5_000_000,
    "hidden_size": 16_384,
    "embedding_size": 16_384,
    "num_hidden_layers": 256,
    "num_attention_heads": 1_024,
    "intermediate_size": 131_072,
    "max_position_embeddings": 1_048_576,
    "type_vocab_size": 1_024,
    "initializer_range": 10,
    "layer_norm_eps": 1,
    "textcnn_kernel_size": 64,
    "conv_kernel_size": 255,
    "linear_groups": 64,
    "max_relative_position": 4_096,
    "position_buckets": 4_096,
    "max_relative_positions": 65_536,
    "global_attn_every_n_layers": 256,
    "local_attention": 65_536,
    "global_rope_theta": 10**12,
    "local_rope_theta": 10**12,
}
MAX_PARAMETERS = 4_000_000_000


def parse(values: Mapping[str, Any], source: str) -> EncoderConfig:
    """Checks the values of an encoder's config, and fills in the rest.

    Args:
        values: Keys of `EncoderConfig`. A variant's options may stand under `options` or beside the other keys.
        source: The file or flag that they come from, for messages.
    """
    variant = schema.convert(values.get("variant", "origin"), str, f"{source}: variant")
    defaults = _variant_defaults(variant, source)
    options = _parse_options(values, defaults.get("options", {}), source)
    given = {key: value for key, value in values.items() if key in KEYS}
    encoder = schema.build(EncoderConfig, defaults | given | {"options": options}, source)
    _check_limits(encoder, source)
    if encoder.hidden_size % encoder.num_attention_heads:
        raise UserError(
            f"{source}: hidden_size ({encoder.hidden_size}) must be a multiple of "
            f"num_attention_heads ({encoder.num_attention_heads}). Set both."
        )
    if not encoder.num_hidden_layers and variant != "origin":
        raise UserError(f"{source}: num_hidden_layers must be at least 1 for the {variant} encoder.")
    return encoder


def _variant_defaults(variant: str, source: str) -> dict[str, Any]:
    """The `options` that a variant's shipped file declares, and any keys that it sets beside the sizes."""
    if variant in UNLISTED_VARIANTS:
        return {"options": UNLISTED_VARIANTS[variant]}
    files = config_files.shipped("encoders")
    if variant not in files:
        raise UserError(f"{source}: unknown variant '{variant}'. {suggest(variant, files)}")
    declared = yaml.safe_load(files[variant].read_bytes())
    if declared["variant"] != variant:
        raise UserError(f"{source}: '{variant}' is a size of the variant '{declared['variant']}'; name that.")
    return {key: value for key, value in declared.items() if key not in _KEYS_OF_ONE_SIZE}


def _parse_options(values: Mapping[str, Any], defaults: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Each option takes the type of its default. One whose default is None is an optional number."""
    given = schema.convert(values.get("options") or {}, dict[str, Any], f"{source}: options")
    given |= {key: value for key, value in values.items() if key not in (*KEYS, "description")}
    options = dict(defaults)
    for key, value in given.items():
        if key not in defaults:
            known = [name for name in (*KEYS, *defaults) if name not in ("variant", "options")]
            raise UserError(f"{source}: unknown key '{key}'. {suggest(key, known)}")
        kind: Any = float | None if defaults[key] is None else type(defaults[key])
        options[key] = schema.convert(value, kind, f"{source}: {key}")
    return options


def _check_limits(encoder: EncoderConfig, source: str) -> None:
    values = dataclasses.asdict(encoder) | encoder.options
    for key, limit in LIMITS.items():
        if values.get(key) is not None and values[key] > limit:
            raise UserError(f"{source}: {key} is {values[key]:,}, past the limit of {limit:,}. Give a smaller value.")
    parameters = estimate_parameters(encoder)
    if parameters > MAX_PARAMETERS:
        raise UserError(
            f"{source}: these sizes make about {parameters / 1e9:,.1f} billion parameters, past the limit of "
            f"{MAX_PARAMETERS / 1e9:g} billion. Lower hidden_size, intermediate_size, num_hidden_layers or vocab_size."
        )


def estimate_parameters(encoder: EncoderConfig) -> int:
    """A rough count of the weights, from the sizes alone. It needs no TensorFlow, so it is instant.

    It counts BERT's tables and kernels, and TextCNN's convolution, the one part of a variant that can dwarf them.
    """
    table_rows = encoder.vocab_size + encoder.max_position_embeddings + encoder.type_vocab_size
    block = 4 * encoder.hidden_size**2 + 2 * encoder.hidden_size * encoder.intermediate_size
    convolution = max(0, encoder.options.get("textcnn_kernel_size", 0)) * encoder.hidden_size**2
    return table_rows * encoder.embedding_width + encoder.num_hidden_layers * block + convolution


def precheck(encoder: str | None, changes: Mapping[str, Any] | None, widths_from_model: bool) -> None:
    """Finds the mistakes in `--encoder` and `--set` that can be found without opening `--model`."""
    changes = changes or {}
    if widths_from_model:
        changes = {key: value for key, value in changes.items() if key not in WIDTHS}
    resolve(encoder, changes)


def resolve(
    encoder: str | None, changes: Mapping[str, Any] | None = None, model: EncoderConfig | None = None
) -> EncoderConfig:
    """The architecture to train.

    Args:
        encoder: `--encoder`, a shipped encoder's name or a YAML file.
        changes: `--set`.
        model: The architecture of `--model`. If both are given, `encoder` sets the variant and the depth, and
            `model` sets the rest.
    """
    changes = dict(changes or {})
    if encoder is not None:
        path = config_files.find("encoders", encoder)
        chosen = parse(config_files.read_yaml(path), str(path))
        if model is not None:
            chosen = _at_widths_of(model, chosen)
    elif model is not None:
        chosen = model
    else:
        raise UserError("Give --model to start from, --encoder to build, or both.")
    if "variant" in changes:
        raise UserError("--set: choose the variant with --encoder.")
    result = parse(chosen.to_dict() | changes, "--set")
    if not result.num_hidden_layers and result.classifier_pooling == "cls":
        raise UserError(
            "With num_hidden_layers=0, the first token knows nothing of its text. "
            "Give at least 1, or add classifier_pooling=mean to --set."
        )
    if model is None:
        return result
    _check_widths_are_kept(result, model)
    if all(getattr(result, key) == getattr(model, key) for key in _KEYS_OF_AN_ENCODER):
        return result
    return dataclasses.replace(result, warm_start_from=model.variant)


def _at_widths_of(model: EncoderConfig, chosen: EncoderConfig) -> EncoderConfig:
    """The model's architecture with the variant, the options and the depth of `chosen`."""
    keys = set(_KEYS_OF_AN_ENCODER)
    if chosen.variant != model.variant:
        keys |= _variant_defaults(chosen.variant, "--encoder").keys()
    return dataclasses.replace(model, **{key: getattr(chosen, key) for key in keys})


def _check_widths_are_kept(result: EncoderConfig, model: EncoderConfig) -> None:
    for key in WIDTHS:
        if getattr(result, key) != getattr(model, key):
            stored = getattr(model, key) or model.embedding_width
            raise UserError(
                f"--set: {key} is {stored} in the weights of --model and cannot change. "
                "Leave out --model to train at another size."
            )
