"""What a family of checkpoints must say about itself."""

import abc
import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal

from bert_zoo.errors import UserError
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store.weight_names import ReadTensor, WeightTable, linear

# The heads that one class of `transformers` has. "pretraining" is the masked-LM head, and BERT's next-sentence head.
Head = Literal["pretraining", "classifier", "choice", "span", "tagger"]

# The argument of every KerasHub backbone for each key of our config.
_KERAS_SIZES = {
    "vocab_size": "vocabulary_size",
    "num_hidden_layers": "num_layers",
    "num_attention_heads": "num_heads",
    "hidden_size": "hidden_dim",
    "intermediate_size": "intermediate_dim",
    "max_position_embeddings": "max_sequence_length",
    "hidden_dropout_prob": "dropout",
}
_USUAL_HEADS: dict[Head, WeightTable] = {
    "classifier": linear("classifier", "classifier"),
    "choice": linear("classifier", "classifier"),
    "span": linear("span", "qa_outputs"),
    "tagger": linear("tagging", "classifier"),
}
# Hugging Face's "gelu" is the exact form, and ours is Google's approximation by tanh.
_OUR_ACTIVATIONS = {
    "gelu": "gelu_exact",
    "gelu_python": "gelu_exact",
    "gelu_new": "gelu",
    "gelu_fast": "gelu",
    "gelu_pytorch_tanh": "gelu",
}
_THEIR_ACTIVATIONS = {"gelu_exact": "gelu", "gelu": "gelu_new"}


@dataclasses.dataclass(frozen=True)
class KerasBackbone:
    """How KerasHub builds a family.

    Attributes:
        class_prefix: What the names of its classes start with.
        fixed: The values of our config that it has no argument for.
        own_sizes: Its arguments for keys of our config, where they are more or other than every backbone's.
        has_tasks: Whether it has classes with a classifier and with a masked-LM head.
    """

    class_prefix: str
    fixed: Mapping[str, Any]
    own_sizes: dict[str, str] = dataclasses.field(default_factory=dict)
    has_tasks: bool = True

    @property
    def sizes(self) -> dict[str, str]:
        """Its argument for each key of our config that is not `fixed`."""
        return _KERAS_SIZES | self.own_sizes


class Family(abc.ABC):
    """A kind of published checkpoint, such as RoBERTa, and how it maps to our encoder and heads.

    Attributes:
        name: Its name in `zoo.json`, which is the `model_type` of its `config.json`.
        title: Its name in messages.
        class_prefix: What the names of its classes in `transformers` start with.
        prefix: What the names of its encoder's weights start with, in a model that has a head.
        variant: The variant of our encoder that computes it.
        pair_separators: How many separator tokens stand between the two texts of a pair.
        uses_segments: Whether its model in `transformers` is told which text of a pair each token is from.
        classifier_has_own_pooler: Whether the dense layer before the classifier belongs to that head, so that
            fine-tuning starts it afresh. BERT's belongs to the encoder and is pre-trained.
        drops_before_pooler: Whether its classifier applies dropout before that layer as well as after it.
        heads_behind_pooler: The heads that read the encoder's states through that layer.
        required_config: Keys of `config.json` whose other values we cannot compute. They may be left out.
        tied_weights: For each weight that is a copy of another, the original. A file may hold either or both.
        keras_backbone: Its backbone in KerasHub, if we read and write that.
    """

    name: str
    title: str
    class_prefix: str
    prefix: str
    variant = "origin"
    pair_separators = 1
    uses_segments = True
    classifier_has_own_pooler = False
    drops_before_pooler = False
    heads_behind_pooler: tuple[Head, ...] = ("classifier", "choice")
    required_config: Mapping[str, Any] = MappingProxyType({})
    tied_weights: Mapping[str, str] = MappingProxyType({})
    keras_backbone: KerasBackbone | None = None

    @abc.abstractmethod
    def read_config(self, config: Mapping[str, Any], head: Head, source: str) -> dict[str, Any]:
        """The keys of our `EncoderConfig` for a `config.json`, with its table of positions at full length."""

    @abc.abstractmethod
    def write_config(self, encoder: EncoderConfig, head: Head) -> dict[str, Any]:
        """The inverse of `read_config`."""

    @abc.abstractmethod
    def encoder_table(self, encoder: EncoderConfig) -> WeightTable:
        """Where `transformers` keeps each tensor of the encoder."""

    @abc.abstractmethod
    def head_tables(self, encoder: EncoderConfig) -> dict[Head, WeightTable]:
        """Where `transformers` keeps the tensors of the masked-LM head, and of any head that is not as BERT's."""

    def head_table(self, encoder: EncoderConfig, head: Head) -> WeightTable:
        """Where `transformers` keeps each tensor of a head. An entry here replaces the encoder's."""
        return (_USUAL_HEADS | self.head_tables(encoder))[head]

    def weight_table(self, encoder: EncoderConfig, head: Head) -> WeightTable:
        """Where `transformers` keeps each tensor of a whole model."""
        return self.encoder_table(encoder) | self.head_table(encoder, head)

    def first_position(self, pad_token_id: int | None) -> int:
        """The row of its table of positions that a text's first token reads. The rows before it are unused."""
        return 0

    def implied_tensors(self, config: Mapping[str, Any], encoder: EncoderConfig) -> dict[str, ReadTensor]:
        """Tensors of our masked-LM head that a checkpoint with this `config.json` does without."""
        return {}

    def unsupported(self, source: str, what: str) -> UserError:
        """The error for a checkpoint of this family with a setting that we cannot compute."""
        return UserError(f"{source}: {self.title} models with {what} are not supported. Choose another checkpoint.")


def our_activation(theirs: object) -> str:
    """Our name for one of Hugging Face's activations. An unknown one is passed on, for the config's check to refuse."""
    return _OUR_ACTIVATIONS.get(str(theirs), str(theirs))


def their_activation(ours: str) -> str:
    """Hugging Face's name for one of our activations."""
    return _THEIR_ACTIVATIONS.get(ours, ours)
