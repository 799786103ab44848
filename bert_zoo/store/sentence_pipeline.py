"""What a sentence-transformers model does around its encoder."""

import dataclasses
from typing import Literal, get_args

from bert_zoo.errors import UserError, shorten
from bert_zoo.settings.schema import REQUIRED, setting

Pooling = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Activation = Literal["linear", "tanh", "relu", "gelu_exact", "sigmoid"]

_TOO_WIDE = 2**16

Similarity = Literal["cosine", "dot"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DenseLayer:
    """A dense layer after the pooling. Layer N has the tensors `sentence/dense_N/kernel` and, perhaps, `bias`."""

    inputs: int = setting(REQUIRED, least=1, below=_TOO_WIDE)
    units: int = setting(REQUIRED, least=1, below=_TOO_WIDE)
    bias: bool = True
    activation: Activation = "tanh"


@dataclasses.dataclass(frozen=True, kw_only=True)
class NamedPrompts:
    """The texts that sentence-transformers can put before an input, such as "query: ".

    Attributes:
        texts: Each prompt, by its name.
        default: The name of the one that is used when none is asked for.
        pooled: Whether a prompt's own tokens take part in the pooling.
    """

    texts: dict[str, str] = setting(REQUIRED)
    default: str | None = None
    pooled: bool = True

    @property
    def default_text(self) -> str:
        return "" if self.default is None else self.texts[self.default]

    def check_default(self, source: str) -> None:
        """Refuses a default that names none of the prompts."""
        if self.default is not None and self.default not in self.texts:
            raise UserError(f"{source}: it has no prompt named '{shorten(self.default)}', which is its default.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentencePipeline:
    """The steps from a text to its vector, in order.

    Attributes:
        prefix: What is put before each text: the default prompt.
        lower_case: Whether the text is then lower-cased, whatever the tokenizer does.
        max_length: The most tokens that are read, special ones included.
        pooling: The ways of pooling the last layer's states, by sentence-transformers' names. The results are joined.
        dense: The dense layers that follow.
        normalize: Whether the vector is scaled to length 1 at the end.
        similarity: How a query's vector is compared with a passage's.
    """

    prefix: str = ""
    lower_case: bool = False
    max_length: int = setting(REQUIRED, least=1)
    pooling: tuple[Pooling, ...] = ("mean",)
    dense: tuple[DenseLayer, ...] = ()
    normalize: bool = False
    similarity: Similarity = "cosine"

    def width(self, hidden_size: int) -> int:
        """The length of a text's vector."""
        if self.dense:
            return self.dense[-1].units
        return hidden_size * len(self.pooling)

    def check_widths(self, hidden_size: int, source: str) -> None:
        """Refuses a pipeline that pools nothing, or whose dense layers do not fit one another."""
        if not 1 <= len(self.pooling) <= len(get_args(Pooling)):
            raise UserError(f"{source}: its pipeline pools in {len(self.pooling)} ways. Restore its config.")
        width = hidden_size * len(self.pooling)
        for layer in self.dense:
            if layer.inputs != width:
                raise UserError(
                    f"{source}: a dense layer after its pooling takes {layer.inputs} values, but is given {width}. "
                    "Restore its config."
                )
            width = layer.units
